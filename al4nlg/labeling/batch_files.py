"""Writing the next batch as a sheet, or as tasks for Label Studio."""

import logging
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from al4nlg.labeling import label_studio
from al4nlg.labeling.keys import (
    DRAFT,
    DRAFT_BESIDE_THE_POOLS,
    DRAFT_CHECK,
    HOLDOUT,
    SELECTED_BY,
    UNIFORM,
    draft_check,
)
from al4nlg.labeling.ledger import LabelingState
from al4nlg.labeling.picking import Batch
from al4nlg.labeling.writing import (
    Recognizer,
    check_writable,
    is_replaceable,
    not_overwritten,
    write_cells,
    write_json,
    write_workbook,
    writing,
)
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.tables.cells import EXCEL_CELL_LIMIT, as_text, excel_length
from data_prep.tables.columns import DISPLACED, TARGETS, Columns, present
from data_prep.tables.reading import read_table
from data_prep.tables.table import SCORE, name_key
from data_prep.tables.workbook import read_worksheets
from data_prep.tasks import Task

log = logging.getLogger(__name__)

LABEL_STUDIO = ".json"
SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", LABEL_STUDIO)


def check_output(
    path: Path, inputs: Sequence[Path], columns: Columns | None = None, recognize: Recognizer | None = None
) -> None:
    """Refuse a path that we cannot or must not write. `columns` tells where else labels may stand."""
    if path.suffix.lower() not in SUFFIXES:
        raise DataError(f"{path}: a sheet's name must end in one of {', '.join(SUFFIXES)}")
    check_writable(path, inputs)
    if not is_replaceable(path, recognize):
        raise not_overwritten(path, _contents(path, columns or {}))


def check_sheet(path: Path, state: LabelingState) -> None:
    check_output(path, state.files, state.columns, partial(_is_untouched, state))


def write_batch(path: Path, task: Task, state: LabelingState, batch: Batch) -> None:
    if path.suffix.lower() == LABEL_STUDIO:
        _write_tasks(path, task, batch)
        return
    picks, rows = zip(*batch, strict=True)
    scores, ways = [row.selection_score for row in rows], [row.selected_by for row in rows]
    drafts = [row.draft for row in rows] if any(row.draft is not None for row in rows) else []
    # Scores already show that a strategy picked the rows. The column is for what they do not show.
    is_shown = HOLDOUT not in ways and (ways[0] in UNIFORM or any(score is not None for score in scores))
    write_sheet(path, state, picks, scores, () if is_shown else ways, drafts)


def write_sheet(
    path: Path,
    state: LabelingState,
    picks: Sequence[Example],
    scores: Sequence[float | None],
    selected_by: Sequence[str] = (),
    drafts: Sequence[str | None] = (),
) -> None:
    """Write `picks`, which come from `state.unlabeled`, in the order given."""
    suffix = path.suffix.lower()
    header, rows = _sheet(state, picks, _own_columns(picks, scores, selected_by, drafts), suffix == ".jsonl")
    check_sheet(path, state)  # somebody may have begun to label while the model ran
    with writing(path, partial(_is_untouched, state)) as scratch:
        _render(scratch, header, rows)
    if suffix != ".jsonl" and any(excel_length(as_text(v)) > EXCEL_CELL_LIMIT for row in rows for v in row):
        remedy = "they are cut there, and training uses the pool's full text"
        if suffix != ".xlsx":
            remedy = "write an .xlsx sheet instead if you label in a spreadsheet"
        log.warning("%s: some cells are longer than Excel allows; %s", path, remedy)


def _write_tasks(path: Path, task: Task, batch: Batch) -> None:
    """The labeling config goes beside the tasks, unless the user has edited the one that is there."""
    tasks = (label_studio.task_of(task, example, row.selected_by, row.draft) for example, row in batch)
    with writing(path) as scratch:
        write_json(scratch, tasks, as_list=True)
    if is_replaceable(config := path.with_suffix(".xml")):
        with writing(config) as scratch:
            scratch.write_text(label_studio.labeling_config(task), "utf-8")


def _render(path: Path, header: list[str], rows: list[list[object]]) -> None:
    if path.suffix.lower() == ".xlsx":
        write_workbook(path, [header, *rows], [*map(name_key, header)].index("target"))
    else:
        write_cells(path, path.suffix.lower(), header, rows)


def _is_untouched(state: LabelingState, path: Path) -> bool:
    """Whether writing a sheet of the same rows of the pool gives the same file."""
    try:
        table = read_table(path, [SCORE, "id", "target"])

        def column(*titles: str) -> list[Any]:
            return next(([row.cells.get(x) for row in table.rows] for x in present(table, titles)), [])

        known = {e.id: e for e in (*state.unusable, *state.held_out, *state.labeled, *state.unlabeled)}
        ids = column("id" if state.layout.id is None else state.layout.header[state.layout.id])
        picks = [known[as_text(identifier).strip()] for identifier in ids]
        scores = [float(score) if as_text(score) else None for score in column(SCORE)]
        ways = [*map(as_text, column(SELECTED_BY))]
        drafts = column(DRAFT_BESIDE_THE_POOLS, DRAFT) if column(DRAFT_CHECK) else []
        if not picks or len(scores) != len(picks) or len(set(ways) - {HOLDOUT}) > 1:
            return False
        sheet = _sheet(
            state, picks, _own_columns(picks, scores, ways, drafts), path.suffix.lower() == ".jsonl"
        )
    except (DataError, KeyError, TypeError, ValueError):  # a cell is not of the kind that we write there
        return False
    with tempfile.TemporaryDirectory() as folder:
        _render(again := Path(folder, path.name), *sheet)
        return _without_times(again) == _without_times(path)


def _without_times(path: Path) -> object:
    if path.suffix.lower() != ".xlsx":
        return path.read_bytes()
    with ZipFile(path) as parts:
        return {name: parts.read(name) for name in parts.namelist() if name != "docProps/core.xml"}


def _contents(path: Path, columns: Columns) -> str:
    """What a file holds that is not as we wrote it, in words."""
    renamed = [columns.get(ours, ()) for ours in TARGETS]
    labels = [
        *TARGETS,
        *(name for names in renamed for name in ([names] if isinstance(names, str) else names)),
    ]
    sought = [SCORE, "id", *labels]
    try:
        tables = (
            read_worksheets(path, sought) if path.suffix.lower() == ".xlsx" else [read_table(path, sought)]
        )
    except DataError as error:
        return f"it may hold labels ({error})"
    for table in filter(lambda table: table.header, tables):
        keys = [name_key(title) for title in table.header]
        if SCORE not in keys or "target" not in keys:
            return "it is not an empty sheet of ours, and may hold labels"
        named = {keys.index(key) for key in map(name_key, labels) if key in keys}
        for row in table.rows:
            if any(as_text(value).strip() for x, value in row.cells.items() if x in named or x >= len(keys)):
                return f"it holds labels ({row.place.rpartition(', ')[2]})"
    return "it has changed since it was written (or was written elsewhere), and may hold labels"


def _own_columns(
    picks: Sequence[Example],
    scores: Sequence[float | None],
    selected_by: Sequence[str],
    drafts: Sequence[str | None],
) -> dict[str, Sequence[object]]:
    ours: dict[str, Sequence[object]] = {"id": [pick.id for pick in picks], SCORE: [*map(_rounded, scores)]}
    if selected_by:
        ours[SELECTED_BY] = selected_by
    if drafts:
        ours |= {DRAFT_CHECK: [draft_check(draft) if draft else "" for draft in drafts], DRAFT: drafts}
    return ours | {"target": [""] * len(picks)}


def _sheet(
    state: LabelingState, picks: Sequence[Example], ours: dict[str, Sequence[object]], typed: bool
) -> tuple[list[str], list[list[object]]]:
    """The pool's columns, and then those of `ours` that it lacks. Values become text unless `typed`."""
    layout, titles = state.layout, dict(enumerate(state.layout.header))
    for x in sorted({x for pick in picks for x in state.rows[pick.id].cells}):
        titles.setdefault(x, "")  # a worksheet's cells to the right of its header
    titles = {x: title for x, title in titles.items() if x not in state.own_columns}
    for x, title in titles.items():
        if name_key(title) == "target" and x not in layout.targets:  # would be read back as labels
            titles[x] = DISPLACED
        elif name_key(title) in (SELECTED_BY, DRAFT_CHECK):
            titles[x] = f"{title} (pool)"
    keys = {name_key(title) for title in titles.values()}
    ours = {DRAFT_BESIDE_THE_POOLS if name == DRAFT and name in keys else name: v for name, v in ours.items()}
    added = [name for name in ours if name not in keys]

    rows = []
    for y, pick in enumerate(picks):
        row = state.rows[pick.id]
        cells = dict(row.cells) if typed else {x: as_text(value) for x, value in row.cells.items()}
        for x, text in zip(layout.fields, pick.content, strict=False):
            if not typed and isinstance(row.cells[x], list | dict):  # a list of sentences is hard to read
                cells[x] = text
        if layout.id is not None and layout.text(row, layout.id) != pick.id:
            cells[layout.id] = pick.id
        rows.append([cells.get(x) for x in titles] + [ours[name][y] for name in added])
    return [*titles.values(), *added], rows


def _rounded(score: float | None) -> float | None:
    return float(f"{score:.6g}") if score is not None else None
