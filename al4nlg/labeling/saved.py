"""A model folder: what Transformers reads, and beside it all that `predict` needs."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from al4nlg.labeling.keys import text_key
from al4nlg.labeling.model import SessionModel
from data_prep.examples import Example
from data_prep.tables.columns import TARGET_ROLES, Names
from repro.errors import SettingsError
from repro.models.learner import Learner
from repro.store.local_paths import last_name

RECIPE = "al4nlg.json"
_UNFINISHED = ".unfinished"  # while this folder exists, whatever stands beside it is from a save that failed
_ORIGIN_KEYS = ("name_or_path", "_file", "_spm", "vocab")
_RELEASED_SCRATCH = "." + "[a-z0-9_]" * 8  # what an interrupted save of release 9228b25 left behind


class Recipe(BaseModel):
    format: Literal[1] = 1
    task: str
    prompt: str
    metric: str
    language: str | None
    clean_up_spaces: bool
    table_version: int = 2  # by which cells filled the prompt; the first recipes do not say
    columns: dict[str, list[str]]
    max_input_tokens: int
    max_new_tokens: int
    trained: dict[str, Any]  # for the record: the base model, the number of labels and the training settings
    trained_on: list[str] = []  # the `text_key` of each row, which is then refused as a test row


def recipe_of(model: SessionModel, names: Names, labeled: Sequence[Example], metric: str) -> Recipe:
    task, study, settings = model.task, model.study, model.codec.settings
    base = {"model": last_name(model.name), "revision": model.checkpoint.revision, "labels": len(labeled)}
    return Recipe(
        task=task.name,
        prompt=task.template,
        metric=last_name(metric),
        language=task.language,
        clean_up_spaces=settings.clean_up_spaces,
        table_version=task.table_version,
        columns={ours: list(theirs) for ours, theirs in names.items() if ours not in TARGET_ROLES},
        max_input_tokens=study.max_input_tokens,
        max_new_tokens=settings.max_new_tokens,
        trained=base | {"seed": study.seed} | asdict(settings.training),
        trained_on=sorted(_trained_on(model) | set(map(text_key, labeled))),
    )


def is_saved(model: SessionModel) -> bool:
    """Whether the base model is one that `train` saved."""
    return _recipe_of_base(model) is not None


def refuse_trained_on(model: SessionModel, test: Sequence[Example]) -> None:
    known = _trained_on(model)
    if seen := [example for example in test if text_key(example) in known]:
        raise SettingsError(
            f"{model.name} was trained on {len(seen)} of the {len(test)} test rows, such as the id "
            f"{seen[0].id!r}. Test it on other rows"
        )


def _trained_on(model: SessionModel) -> set[str]:
    recipe = _recipe_of_base(model)
    return set(recipe.trained_on if recipe else ())


def _recipe_of_base(model: SessionModel) -> Recipe | None:
    return read_recipe(Path(model.study.locate(model.name)))


def check_model_folder(folder: Path) -> None:
    leftovers = set(filter(Path.is_dir, folder.glob(_RELEASED_SCRATCH)))
    is_free = not folder.exists() or (folder.is_dir() and set(folder.iterdir()) <= leftovers)
    if not (is_free or (folder / _UNFINISHED).is_dir()):
        raise SettingsError(f"{folder} already exists: give the model a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)


def save_model(learner: Learner, recipe: Recipe, folder: Path) -> None:
    """Files are moved in one by one, because the folder may be a mount point, which cannot be replaced."""
    scratch = folder / _UNFINISHED
    check_model_folder(folder)
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir()
        learner.save(scratch)
        for path in scratch.glob("*config.json"):
            path.write_text(
                json.dumps(json.loads(path.read_bytes(), object_hook=_without_origin), indent=2) + "\n"
            )
        (scratch / RECIPE).write_text(recipe.model_dump_json(indent=2) + "\n", "utf-8")
    except BaseException as error:
        shutil.rmtree(scratch, ignore_errors=True)
        if any(folder.glob("[!.]*")):  # of an earlier save that failed
            scratch.mkdir(exist_ok=True)
        if isinstance(error, OSError) and error.errno:
            error.filename = str(folder)
        raise
    for path in list(scratch.iterdir()):
        path.replace(folder / path.name)
    scratch.rmdir()


def _without_origin(config: dict[str, Any]) -> dict[str, Any]:
    """Transformers notes where each part was loaded from. It finds them in the new folder by their names."""
    return {
        key: value
        for key, value in config.items()
        if not (isinstance(value, str) and key.endswith(_ORIGIN_KEYS))
    }


def read_recipe(folder: Path) -> Recipe | None:
    if (folder / _UNFINISHED).exists():
        raise SettingsError(f"{folder} was not saved completely: run the command that saved it again")
    try:
        return Recipe.model_validate_json((folder / RECIPE).read_text("utf-8-sig", "replace"))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["loc"] == ("format",):
            raise SettingsError(f"{folder} was saved by a newer al4nlg: upgrade to use it") from None
        where = "".join(f"{part}: " for part in fault["loc"][:1])
        raise SettingsError(
            f"{folder / RECIPE} is damaged ({where}{fault['msg']}): restore it, or delete it and pass --task"
        ) from None
