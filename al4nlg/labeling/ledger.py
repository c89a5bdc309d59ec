"""Every label that has been handed back, from files or from Python, and what is left to label."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from al4nlg.labeling.annotation import Annotation
from al4nlg.labeling.fairness import refuse_drafted, refuse_picked, refuse_predictions
from al4nlg.labeling.files import (
    Rows,
    check_writable,
    paths_in,
    records_in,
    table_of,
    texts_of,
    write_json,
)
from al4nlg.labeling.folders import rows_in_sheets, sheets_in
from al4nlg.labeling.keys import (
    DRAFT,
    DRAFT_CHECK,
    HISTORY,
    HOLDOUT,
    RESERVED,
    SELECTED_BY,
    UNUSABLE,
    RowKey,
    draft_check,
    key_title,
    set_apart,
    text_key,
)
from al4nlg.labeling.pool import Pool
from al4nlg.labeling.sheets import Sheet
from al4nlg.labeling.state import LabelingState, SettledRow, settle, state_of
from al4nlg.labeling.unkeyed import linked
from al4nlg.labeling.versions import Histories
from data_prep.atomic import replacing
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.files import home_expanded
from data_prep.hashing import sha256_of
from data_prep.overlap import Overlap
from data_prep.tables.cells import as_text
from data_prep.tables.columns import TARGETS, Columns, names_sought, renames
from data_prep.tables.locations import local_files
from data_prep.tables.table import SCORE, Table, missing_column, name_key
from data_prep.tasks import Task
from repro.errors import SettingsError

log = logging.getLogger(__name__)

# A source may correct itself. A file does so as a whole, and a batch or Python for one row, named by its key.
Source = Path | Literal["pool"] | tuple[Literal["batch", "python"], str]


class Ledger:
    def __init__(self, pool: Rows | None, task: Task, columns: Columns) -> None:
        self.task, self.names, self.overlap = task, renames(task, columns), Overlap(task)
        self.pool = Pool(None if pool is None else self._sheet(pool, "the pool", lenient=False))
        self._said: dict[Source, list[Annotation]] = {"pool": self.pool.annotations}
        self._drafts: dict[str, str] = {}  # as they were offered, by id
        self._histories = Histories(self.pool.annotations)
        self._given_tests: list[SettledRow] = []
        self._state: LabelingState | None = None

        self.pool_paths = [] if pool is None else paths_in(pool) or []
        self.label_paths: list[Path] = []  # the files and folders of labels, as they were given
        self._pool_files = [file for path in self.pool_paths for file in local_files(path)]
        self.files = set(self._pool_files)  # all that were read, which no output may replace
        self._headers = [_header_of(self.pool.sheet)] if self.pool.sheet else []
        self._absorbed: set[str] = set()  # the hashes of files that hold nothing but labels that we have

    @property
    def state(self) -> LabelingState:
        if self._state is None:
            self._refuse_unknown_targets(())
            self._state = self._state_apart_from(self._given_tests)
        return self._state

    @property
    def is_in_files(self) -> bool:
        """Whether a command could be given the same pool and labels."""
        is_typed = any(isinstance(source, tuple) and source[0] == "python" for source in self._said)
        return not is_typed and bool(self.pool_paths or self.pool.sheet is None)

    def state_beside(self, sheet: Path, places: Sequence[Path]) -> LabelingState:
        """The rows of our other sheets in these places are not offered, even if nobody passed those."""
        unread = rows_in_sheets(places, [sheet, *self.files])
        state = self.state.without(set().union(*unread.values())) if unread else self.state
        if count := len(self.state.unlabeled) - len(state.unlabeled):
            log.warning(
                "%s: not passed with --labeled, so any labels there are not used. "
                "%d rows from there are not offered again.",
                *(", ".join(map(str, unread)), count),
            )
        return state

    def offer(self, identifier: str, selected_by: str, draft: str | None) -> None:
        """Remember how a row was selected, since labels that come back from Python do not say."""
        example = self.pool.by_id[identifier]
        offered = Annotation("the batch", example, selected_by, origin=example)
        self._said["batch", offered.original_key] = [offered]
        if draft:
            self._drafts[identifier] = draft
        elif selected_by == HOLDOUT:
            self._drafts.pop(identifier, None)
        self._state = None

    def add(self, labels: Rows | Mapping[Any, Any], leave_out: Sequence[Path]) -> None:
        """A file that is passed again is read again. Labels from Python replace those that their row has."""
        if isinstance(labels, Mapping):
            labels = [{"id": identifier, "target": target} for identifier, target in labels.items()]
        if not (rows := _as_list(labels, self.task)):
            return
        if all(isinstance(row, str | PathLike) for row in rows):
            self._add_files([home_expanded(row) for row in rows], leave_out)
        else:
            self._add_records(records_in(rows, self.task))
        self._state = None

    def keep_apart(self, test: Rows) -> None:
        self._given_tests += self._test_rows(self._sheet(test, "the test rows"))
        self._state = None

    def split(self, test: Rows | None) -> tuple[LabelingState, list[Example]]:
        """What is left for training, and the test rows: those of `test`, or else the held-out ones."""
        state = self.state
        if test is None:
            rows = [row for row in state.settled if row.is_held_out and row.example.references]
            if not rows:
                problem = "no held-out row has a label yet" if state.held_out else "there are no test rows"
                raise SettingsError(
                    f"{problem}. Label the rows that `select --holdout 50` draws, or pass other labeled rows "
                    "with --test. Rows that a strategy picked would be a biased test set"
                )
            refuse_drafted("the held-out rows", rows)
            return state, [row.example for row in rows]

        sheet = self._sheet(test, "the test rows")
        tests = self._test_rows(sheet)
        usable = sorted((row for row in tests if not row.unusable), key=lambda row: not row.is_held_out)
        refuse_picked(sheet.table.name, usable, state.training)
        refuse_drafted(sheet.table.name, usable, self._known_drafts())
        refuse_predictions(paths_in(test) or [], sheet)
        rest = self._state_apart_from([*self._given_tests, *tests])
        if shared := len(state.training) - len(rest.training):
            log.warning("%d labeled rows overlap a test row, so they are not trained on", shared)
        return rest, [row.example for row in usable]

    def write(self, path: Path) -> None:
        """Write every label and mark as a sheet. It replaces only a file whose labels are among them."""
        if path.suffix.lower() != ".jsonl":
            raise DataError(f"{path}: the name must end in .jsonl")
        check_writable(path, self._pool_files)
        if path.exists() and sha256_of(path) not in self._absorbed:
            raise DataError(
                f"{path} may hold other labels: choose another name or, if write_labels wrote it, "
                "pass it to label() first"
            )
        with replacing(path) as scratch:  # not `writing`, which would let `select` replace the labels
            write_json(scratch, self._records(), as_list=False)
        self._absorbed.add(sha256_of(path))

    def _state_apart_from(self, tests: Sequence[SettledRow]) -> LabelingState:
        sheets = [rows for source, rows in self._said.items() if isinstance(source, Path)]
        return state_of(self.pool, chain(*self._said.values()), sheets, tests, self.overlap)

    def _test_rows(self, sheet: Sheet) -> list[SettledRow]:
        # Another table's ids have nothing to do with the pool's.
        annotations = (self.pool if sheet.is_ours else Pool(None)).read(sheet)
        annotations = linked([*annotations, *chain(*self._said.values())])[: len(annotations)]
        return [row for row in settle(annotations, ()) if row.unusable or row.example.references]

    def _known_drafts(self) -> set[tuple[str, str]]:
        drafts = [(text_key(self.pool.by_id[identifier]), text) for identifier, text in self._drafts.items()]
        for row in self.state.settled:
            drafts += [(key, text) for key in row.keys for text in row.example.references if row.had_draft]
        return {(key, draft_check(text)) for key, text in drafts}

    def _records(self) -> Iterator[dict[str, object]]:
        for row in self.state.settled:
            example, texts = row.example, texts_of(row.example, self.task)
            yield {
                "id": example.id,
                **{set_apart(name): text for name, text in texts.items()},
                key_title(texts): str(
                    RowKey.of(row.key, example.id, row.selected_by, had_draft=row.had_draft)
                ),
                SCORE: None,
                SELECTED_BY: row.selected_by,
                "target": [UNUSABLE] if row.unusable else list(example.references),
                **({HISTORY: " ".join(row.history)} if row.history else {}),
            }

    def _add_files(self, paths: Sequence[Path], leave_out: Sequence[Path]) -> None:
        named = [path for path in paths if not path.is_dir()]
        others = [*self._pool_files, *leave_out, *paths]
        found = [file for folder in paths if folder.is_dir() for file in sheets_in(folder, others)]
        sheets = {path: self._sheet(path, str(path)) for path in (*named, *found)}
        self._refuse_unknown_targets(sheets.values())
        for path in found:
            sheets[path].require_target(f". If it holds no labels, move it out of {path.parent}")
        read = {
            path.resolve(): self.pool.read(s, may_be_untouched=path in found) for path, s in sheets.items()
        }
        said = self._said | read
        if read:  # files that contradict others are refused before they spoil what the session holds
            settle(chain(*said.values()), ())
        self._said = said
        self._histories.note(chain(*read.values()))
        self.files |= read.keys()
        self.label_paths += paths
        self._headers += map(_header_of, sheets.values())
        texts = (*self.task.fields, *self.task.extra_fields)
        kept = {"id", *texts, *map(set_apart, texts), key_title(texts), SCORE, SELECTED_BY, HISTORY, "target"}
        self._absorbed |= {sha256_of(path) for path, s in sheets.items() if kept.issuperset(s.table.header)}

    def _add_records(self, records: Iterable[Any]) -> None:
        sheet = self._sheet([*map(self._completed, records)], "the labels")
        annotations = self._histories.continued(
            replace(new, had_draft=True) if new.example.id in self._drafts else new
            for new in self.pool.read(sheet)
        )
        for key in {new.original_key for new in annotations if new.is_answered}:
            earlier = self._said.get(("python", key), ())
            self._said["python", key] = [old.without_answer() for old in earlier if old.selected_by]
        for new in annotations:
            self._said.setdefault(("python", new.original_key), []).append(new)
        self._headers.append(_header_of(sheet))

    def _sheet(self, rows: Rows, title: str, *, lenient: bool = True) -> Sheet:
        table = table_of(rows, title, self.task, names_sought(self.task, self.names))
        return Sheet(table, self.task, self.names, lenient=lenient)

    def _refuse_unknown_targets(self, sheets: Iterable[Sheet]) -> None:
        """A renamed target may be missing from the pool or from a sheet, but not from all of them."""
        tables = [*self._headers, *(sheet.table for sheet in sheets)]
        for name in self.names.get("target", ()):
            if tables and name not in TARGETS and all(table.find(name) is None for table in tables):
                raise missing_column(tables[0].name, name, tables[0].header)

    def _completed(self, record: Any) -> Any:
        """A row that has only an id and a label gets its text from the pool."""
        if not isinstance(record, dict):
            return record
        identifier = as_text(record.get("id", record.get(self.names.get("id", ("id",))[0])))
        ours = partial(set_apart, reserved={*RESERVED, DRAFT})
        if isinstance(record.get("extras"), dict):
            record = {ours(name): text for name, text in record.pop("extras").items()} | record
        if SELECTED_BY in record and "input" in record:  # a BatchRow's first column, whatever the task
            record[ours(self.task.fields[0])] = record.pop("input")
        if DRAFT in record and identifier in self._drafts:
            record[DRAFT_CHECK] = draft_check(self._drafts[identifier])
        given = {name_key(title) for title in record}
        wanted = (*self.task.fields, *self.task.extra_fields)
        titles = {name: (name, ours(name), *self.names.get(name, ())) for name in wanted}
        missing = [name for name in wanted if given.isdisjoint(map(name_key, titles[name]))]
        if example := self.pool.by_id.get(identifier):
            texts = texts_of(example, self.task)
            return {ours(name): text for name, text in texts.items() if name in missing} | record
        if identifier and self.task.fields[0] in missing:
            raise DataError(f"the labels: the pool has no row with the id {identifier!r}")
        return record


def _as_list(rows: Rows, task: Task) -> list[Any]:
    if isinstance(rows, str | PathLike):
        return [rows]
    return list(records_in(rows, task) if hasattr(rows, "columns") else rows)


def _header_of(sheet: Sheet) -> Table:
    return replace(sheet.table, rows=[])
