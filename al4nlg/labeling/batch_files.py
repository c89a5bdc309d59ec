"""Writing the next batch as a sheet, or as tasks for Label Studio."""

import json
import logging
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from al4nlg.labeling import label_studio
from al4nlg.labeling.files import (
    check_replaceable,
    check_writable,
    is_replaceable,
    write_cells,
    write_json,
    writing,
)
from al4nlg.labeling.keys import (
    A_STRATEGY,
    DRAFT,
    DRAFT_BESIDE_THE_POOLS,
    DRAFT_CHECK,
    DRAFT_NOTE,
    HISTORY,
    HOLDOUT,
    KEY,
    ROW_ID,
    SELECTED_BY,
    UNIFORM,
    RowKey,
    draft_check,
    key_column,
    key_title,
    set_apart,
    text_key,
)
from al4nlg.labeling.ledger import Ledger
from al4nlg.labeling.picking import BatchRow
from al4nlg.labeling.pool import Pool
from data_prep.errors import DataError
from data_prep.tables.cells import EXCEL_CELL_LIMIT, as_text, excel_length
from data_prep.tables.columns import DISPLACED, present
from data_prep.tables.reading import read_table
from data_prep.tables.table import SCORE, name_key
from data_prep.xlsx_writing import write_workbook

log = logging.getLogger(__name__)

LABEL_STUDIO = ".json"
SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", LABEL_STUDIO)


def check_sheet(path: Path, ledger: Ledger) -> None:
    """Refuse a path that we cannot or must not write."""
    if path.suffix.lower() not in SUFFIXES:
        raise DataError(f"{path}: a sheet's name must end in one of {', '.join(SUFFIXES)}")
    check_writable(path, ledger.files)
    check_replaceable(path, partial(_is_untouched, ledger))


def write_batch(path: Path, ledger: Ledger, batch: Sequence[BatchRow]) -> None:
    suffix = path.suffix.lower()
    if suffix == LABEL_STUDIO:
        _write_tasks(path, ledger, batch)
        return
    header, rows = _sheet(ledger.pool, batch, suffix)
    with writing(path, partial(_is_untouched, ledger)) as scratch:
        _render(scratch, header, rows)
    if suffix != ".jsonl" and any(excel_length(as_text(v)) > EXCEL_CELL_LIMIT for row in rows for v in row):
        remedy = "they are cut there, and training uses the pool's full text"
        if suffix != ".xlsx":
            remedy = "write an .xlsx sheet instead if you label in a spreadsheet"
        log.warning("%s: some cells are longer than Excel allows; %s", path, remedy)


def _write_tasks(path: Path, ledger: Ledger, batch: Sequence[BatchRow]) -> None:
    """The labeling config goes beside the tasks, unless the user has edited the one that is there."""
    with writing(path, partial(_is_untouched, ledger)) as scratch:
        write_json(scratch, _tasks(ledger, batch), as_list=True)
    if is_replaceable(config := path.with_suffix(".xml")):
        with writing(config) as scratch:
            scratch.write_text(label_studio.labeling_config(ledger.task), "utf-8")


def _tasks(ledger: Ledger, batch: Sequence[BatchRow]) -> list[dict[str, Any]]:
    return [label_studio.task_of(ledger.task, ledger.pool.by_id[row.id], row) for row in batch]


def _are_untouched_tasks(ledger: Ledger, path: Path) -> bool:
    try:
        tasks, batch = json.loads(path.read_bytes()), []
        for task in tasks:
            data = task["data"]
            draft = task["predictions"][0]["result"][0]["value"]["text"][0] if DRAFT_CHECK in data else None
            example = ledger.pool.by_id[data[ROW_ID]]
            batch.append(BatchRow.of(example, None, data[SELECTED_BY], draft, data[DRAFT_NOTE]))
        return bool(tasks == _tasks(ledger, batch))
    except (LookupError, TypeError, ValueError):  # it is not of the form that we write
        return False


def _render(path: Path, header: list[str], rows: list[list[object]]) -> None:
    if path.suffix.lower() == ".xlsx":
        write_workbook(path, [header, *rows], [*map(name_key, header)].index("target"))
    else:
        write_cells(path, path.suffix.lower(), header, rows)


def _is_untouched(ledger: Ledger, path: Path) -> bool:
    """Whether writing a sheet of the same rows of the pool gives the same file."""
    if path.suffix.lower() == LABEL_STUDIO:
        return _are_untouched_tasks(ledger, path)
    try:
        table = read_table(path, [SCORE, "id", "target"])

        def column(*titles: str) -> list[Any]:
            return next(([row.cells.get(x) for row in table.rows] for x in present(table, titles)), [])

        ids = [as_text(identifier).strip() for identifier in column(*ledger.names.get("id", ["id"]))]
        picks = [*filter(None, map(ledger.pool.by_id.get, ids))]
        scores = [float(score) if as_text(score) else None for score in column(SCORE)]
        unnamed = A_STRATEGY if any(score is not None for score in scores) else ""
        ways = [*map(as_text, column(SELECTED_BY))] or [unnamed] * len(ids)
        written = column(DRAFT_BESIDE_THE_POOLS, DRAFT) if column(DRAFT_CHECK) else []
        drafts = [
            None if way == HOLDOUT else as_text(draft) for way, draft in zip(ways, written, strict=False)
        ]
        if not picks or len(set(ways) - {HOLDOUT}) > 1:
            return False
        notes = [*map(as_text, column(DRAFT_NOTE))] or [""] * len(ids)
        rows = zip(picks, scores, ways, drafts or [None] * len(ids), notes, strict=True)
        batch = [BatchRow.of(*row) for row in rows]
        has_keys = key_column(table, ()) is not None  # older sheets have none
        sheet = _sheet(ledger.pool, batch, path.suffix.lower(), with_keys=has_keys)
    except (DataError, TypeError, ValueError):  # a cell is not of the kind that we write there
        return False
    with tempfile.TemporaryDirectory() as folder:
        _render(again := Path(folder, path.name), *sheet)
        return _without_times(again) == _without_times(path)


def _without_times(path: Path) -> object:
    if path.suffix.lower() != ".xlsx":
        return path.read_bytes()
    with ZipFile(path) as parts:
        return {name: parts.read(name) for name in parts.namelist() if name != "docProps/core.xml"}


def _own_columns(pool: Pool, rows: Sequence[BatchRow]) -> dict[str, Sequence[object]]:
    scores, ways = [_rounded(row.selection_score) for row in rows], [row.selected_by for row in rows]
    keys = [
        str(RowKey.of(text_key(pool.by_id[row.id]), row.id, row.selected_by, had_draft=bool(row.draft)))
        for row in rows
    ]
    ours: dict[str, Sequence[object]] = {"id": [row.id for row in rows], KEY: keys, SCORE: scores}
    # Scores already show that a strategy picked the rows. The column is for what they do not show.
    if HOLDOUT in ways or (ways[0] not in UNIFORM and all(score is None for score in scores)):
        ours[SELECTED_BY] = ways
    if any(row.draft is not None for row in rows):
        ours[DRAFT_CHECK] = [draft_check(row.draft) if row.draft else "" for row in rows]
        ours[DRAFT] = [row.draft for row in rows]
    if any(row.draft_note for row in rows):
        ours[DRAFT_NOTE] = [row.draft_note for row in rows]
    return ours | {"target": [""] * len(rows)}


def _sheet(
    pool: Pool, batch: Sequence[BatchRow], suffix: str, *, with_keys: bool = True
) -> tuple[list[str], list[list[object]]]:
    """The pool's columns, and then those of ours that it lacks. Only JSON keeps the types of values."""
    assert pool.sheet is not None
    layout, typed = pool.sheet.layout, suffix == ".jsonl"
    picks, ours = [pool.by_id[row.id] for row in batch], _own_columns(pool, batch)
    if not with_keys:
        del ours[KEY]
    titles = dict(enumerate(layout.header))
    for x in sorted({x for pick in picks for x in pool.rows[pick.id].cells}):
        titles.setdefault(x, "")  # a worksheet's cells to the right of its header
    titles = {x: title for x, title in titles.items() if x not in pool.sheet.own_columns}
    for x, title in titles.items():
        if name_key(title) == "target" and x not in layout.targets:  # would be read back as labels
            titles[x] = DISPLACED
        else:
            titles[x] = set_apart(title, (SELECTED_BY, DRAFT_CHECK, DRAFT_NOTE, HISTORY))
    taken = {name_key(title) for title in titles.values()}
    renamed = {KEY: key_title(taken), DRAFT: DRAFT_BESIDE_THE_POOLS if DRAFT in taken else DRAFT}
    ours = {renamed.get(name, name): values for name, values in ours.items()}
    added = [name for name in ours if name not in taken]

    rows = []
    for y, pick in enumerate(picks):
        row = pool.rows[pick.id]
        cells = dict(row.cells) if typed else {x: as_text(value) for x, value in row.cells.items()}
        for x, text in zip(layout.fields, pick.content, strict=False):
            if not typed and isinstance(row.cells.get(x), list | dict):  # a list of sentences is hard to read
                cells[x] = text
        if layout.id is not None and layout.text(row, layout.id) != pick.id:
            cells[layout.id] = pick.id
        rows.append([cells.get(x) for x in titles] + [ours[name][y] for name in added])
    return [*titles.values(), *added], rows


def _rounded(score: float | None) -> float | None:
    return float(f"{score:.6g}") if score is not None else None
