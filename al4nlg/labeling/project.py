"""A folder of sheets as a project: `al4nlg.toml` holds all else that the commands need."""

import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from al4nlg.labeling.files import write_cells
from al4nlg.labeling.folders import POOL_COPY
from al4nlg.labeling.ledger import Ledger
from data_prep.atomic import creating_folder, write_text
from data_prep.files import home_expanded
from data_prep.hashing import sha256_of, short_hash
from data_prep.tables.columns import TARGET_ROLES
from data_prep.tables.locations import local_files, tables_in
from data_prep.tasks import TABLE_VERSION, TASKS
from repro.errors import SettingsError
from repro.metrics import METRICS
from repro.settings import Count, Natural, Positive
from repro.study import read_toml, suggestion

log = logging.getLogger(__name__)

PROJECT = "al4nlg.toml"
_COMMENT = "# The settings of this labeling project. Relative paths start from this folder."
_OF_THE_FOLDER = {"format", "pool", "labeled", "sheet_suffix"}  # the other keys are a Session's arguments


class Project(BaseModel):
    """It names no code and no device, since it may be opened by someone else on another machine."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    pool: list[str] = []
    labeled: list[str] = []  # labels that are not among the folder's own files
    sheet_suffix: str = ".xlsx"
    task: str | None = None
    prompt: str | None = None
    model: str | None = None  # the default depends on the device
    revision: str | None = None
    metric: str | None = None
    language: str | None = None
    seed: Natural | None = None
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Positive | None = None
    max_grad_norm: Positive | None = None
    average_weights: bool | None = None
    max_input_tokens: Count | None = None
    max_new_tokens: Count | None = None
    clean_up_spaces: bool | None = None
    table_version: Count = TABLE_VERSION
    columns: dict[str, str | list[str]] = {}

    def as_toml(self) -> str:
        def line(key: str, value: object) -> str:
            return f"{key} = {text(value)}"

        def text(value: object) -> str:
            return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")  # which is TOML too

        keys = self.model_dump(exclude_none=True)
        columns = [line(text(ours), theirs) for ours, theirs in keys.pop("columns").items()]
        return "\n".join([_COMMENT, *map(line, keys, keys.values()), "", "[columns]", *columns, ""])


def is_project(folder: Path) -> bool:
    return os.path.isfile(folder / PROJECT)  # noqa: PTH113 (a Path raises if the name is too long)


def settings_of(folder: Path) -> dict[str, Any]:
    """As a Session takes them."""
    project = _read(folder)
    settings = project.model_dump(exclude=_OF_THE_FOLDER, exclude_none=True)
    if project.model and (model := folder / home_expanded(project.model)).is_dir():
        settings["model"] = str(model)
    return settings


def files_of(folder: Path, key: str) -> list[Path]:
    """The `pool`, or what is `labeled`, which includes the folder even if that is no project yet.

    A pool that was left behind when the folder was moved may have been put into it since. Labels are not
    sought by their name, which a sheet of the folder may have too.
    """
    files = (
        [folder / home_expanded(name) for name in getattr(_read(folder), key)] if is_project(folder) else []
    )
    if key == "labeled":
        return [folder, *files]
    return [path if path.exists() else folder / path.name for path in files]


def arguments_of(folder: Path, changes: Mapping[str, Any]) -> tuple[dict[str, Any], list[Path]]:
    """A Session's arguments and the files of labels. `changes` replace the stored settings."""
    stored = settings_of(folder)
    if changes.get("model", stored.get("model")) != stored.get("model"):
        stored.pop("revision", None)
    if changes.get("task") in TASKS or changes.get("prompt"):  # another prompt may show other columns
        template = changes.get("prompt") or TASKS[changes["task"]].template
        stored.pop("prompt", None)
        stored["columns"] = {
            ours: theirs
            for ours, theirs in stored["columns"].items()
            if ours in ("id", *TARGET_ROLES) or f"{{{ours}}}" in template
        }
    if "pool" not in changes:
        stored["pool"] = _existing(folder, "pool") or None
    columns = stored["columns"] | dict(changes.get("columns") or {})
    return {**stored, **changes, "columns": columns}, _existing(folder, "labeled")


def next_sheet(folder: Path) -> Path:
    numbers = (re.match(r"\d{1,3}(?!\d)", path.name) for path in folder.iterdir())  # a year is none
    number = 1 + max((int(found[0]) for found in numbers if found), default=0)
    return folder / f"{number}{_read(folder).sheet_suffix}"


@contextmanager
def recording(sheet: Path, ledger: Ledger, settings: Mapping[str, Any]) -> Iterator[None]:
    """Once the block has written the sheet, the project beside it holds the pool and these settings.

    The pool is copied only into a folder that the project has had to itself from its first sheet on.
    """
    folder = sheet.parent
    earlier = _read(folder) if is_project(folder) else None
    has_copies = earlier is not None and any(POOL_COPY.fullmatch(Path(n).parent.name) for n in earlier.pool)
    takes_copies = has_copies or not (ledger.label_paths or any(folder.glob("[!.]*")))
    yield
    if not sheet.exists():
        return
    pool = _copied_pool(folder, ledger) if takes_copies else ledger.pool_paths
    project = _updated(earlier or Project(), sheet, pool, ledger.label_paths, settings)
    if project != earlier:
        write_text(folder / PROJECT, project.as_toml().encode(errors="replace").decode())
        _announce(folder, project, earlier)


def _updated(
    project: Project, sheet: Path, pool: Sequence[Path], labels: Sequence[Path], settings: Mapping[str, Any]
) -> Project:
    folder = sheet.parent.resolve()
    names = (*project.pool, *project.labeled, *filter(None, [project.model]))
    known = {(folder / home_expanded(name)).resolve(): name for name in names}

    def name_of(path: Path) -> str:
        """An absolute path outside the folder stays one, so that the folder can be moved without it."""
        is_fixed = path.is_absolute() and folder not in path.resolve().parents
        return known.get(path.resolve(), str(path) if is_fixed else os.path.relpath(path.resolve(), folder))

    keys = project.model_dump(exclude={"task", "prompt"})
    keys |= {key: value for key, value in settings.items() if key in Project.model_fields}
    if keys["metric"] not in METRICS:
        keys["metric"] = project.metric
    if "model" in settings and (model := home_expanded(settings["model"])).is_dir():
        keys["model"] = name_of(model)
    if keys["model"] != project.model:
        keys["revision"] = settings.get("revision")
    elsewhere = [path for path in labels if (path if path.is_dir() else path.parent).resolve() != folder]
    labeled = [*dict.fromkeys([*project.labeled, *map(name_of, elsewhere)])]
    keys["pool"] = [*map(name_of, pool)] or project.pool  # rows from Python have no file
    return Project.model_validate(keys | {"labeled": labeled, "sheet_suffix": sheet.suffix.lower()})


def _read(folder: Path) -> Project:
    path = folder / PROJECT
    if not path.is_file():
        raise SettingsError(
            f"{folder} is no project, because it has no {PROJECT}. `select POOL --task TASK --output "
            f"{folder / '1.xlsx'}` makes it one. Until then, pass --labeled, and --task or --prompt"
        )
    try:
        project = Project.model_validate(read_toml(path))
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        if key == "format":
            raise SettingsError(f"{path} was written by a newer al4nlg: upgrade to use it") from None
        if key not in Project.model_fields:
            raise SettingsError(
                f"{path}: unknown key {key!r}{suggestion(key, Project.model_fields)}"
            ) from None
        raise SettingsError(f"{path}: {key}: {fault['msg']}, not {fault['input']!r}") from None
    if project.metric and project.metric not in METRICS:
        raise SettingsError(
            f"{path}: metric must be one of {', '.join(METRICS)}. Pass your own with --metric"
        )
    return project


def _existing(folder: Path, key: str) -> list[Path]:
    files = files_of(folder, key)
    if missing := next((path for path in files if not path.exists()), None):
        how = " under a name that is free and take it off that line" * (key == "labeled")
        raise SettingsError(
            f"{folder / PROJECT} names a file as `{key}` that is not there. "
            f"Put {missing.name} into {folder}{how}, or correct the line"
        )
    return files


def _copy_name(table: Path) -> str:
    return "pool-" + short_hash(ascii(table.name), *map(sha256_of, local_files(table)))[:8]


def _copied_pool(folder: Path, ledger: Ledger) -> list[Path]:
    if ledger.pool_paths:
        return [_copied(folder, path) for path in tables_in(ledger.pool_paths) if isinstance(path, Path)]
    assert ledger.pool.sheet is not None
    table = ledger.pool.sheet.table  # of rows from Python
    rows = ([*map(row.cells.get, range(len(table.header)))] for row in table.rows)
    with tempfile.TemporaryDirectory() as scratch:
        write_cells(path := Path(scratch, "pool.jsonl"), ".jsonl", table.header, rows)
        return [_copied(folder, path)]


def _copied(folder: Path, table: Path) -> Path:
    """No copy is ever changed or deleted: it may be the last one, or hold somebody's edits."""
    if folder.resolve() in table.resolve().parents:
        return table
    copy = folder / (name := _copy_name(table))
    while (copy / table.name).exists() and _copy_name(copy / table.name) != name:
        copy = folder / f"pool-{short_hash(copy.name)[:8]}"
    if not (copy / table.name).exists():
        with creating_folder(copy) as scratch:
            for file in local_files(table):
                shutil.copy(file, scratch / file.name)
        log.info(
            "%s holds a copy of the whole pool, so pass on only a sheet to those who may not see it.", copy
        )
    return copy / table.name


def _announce(folder: Path, project: Project, earlier: Project | None) -> None:
    if earlier is None:
        log.info("The settings are in %s, for commands that name its folder.", folder / PROJECT)
        return
    for key, value in project:
        if key != "sheet_suffix" and value != (before := getattr(earlier, key)):
            log.info("In %s, %s is now %r. It was %r.", folder / PROJECT, key, value, before)
