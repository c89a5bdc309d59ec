"""The pool and every label that has been handed back, from files or from Python."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from al4nlg.labeling.keys import DRAFT, DRAFT_CHECK, HOLDOUT, SELECTED_BY, UNIFORM, UNUSABLE, draft_check
from al4nlg.labeling.pool import Pool, gist
from al4nlg.labeling.sheets import (
    Entry,
    Match,
    Rows,
    Sheet,
    paths_in,
    records_in,
    refuse_unknown_targets,
    sheets_in,
    table_of,
)
from al4nlg.labeling.writing import check_writable, write_json
from data_prep.atomic import replacing
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.hashing import sha256_of
from data_prep.paths import home_expanded
from data_prep.tables.cells import as_text
from data_prep.tables.columns import ColumnLayout, Columns, names_sought, renames, row_id
from data_prep.tables.examples import merged
from data_prep.tables.locations import local_files
from data_prep.tables.table import SCORE, Row, name_key
from data_prep.tasks import Task
from repro.errors import SettingsError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelingState:
    labeled: list[Example]  # the rows to train on, sorted by text so that no file's order matters
    unlabeled: list[Example]  # in the pool's order, each input once
    # What writing a sheet needs:
    layout: ColumnLayout
    rows: dict[str, Row]  # the pool's, by example id
    files: tuple[Path, ...]
    columns: Columns
    own_columns: frozenset[int] = frozenset()  # our marks, in a pool that is itself a sheet
    # What the marks in the sheets say:
    held_out: list[Example] = field(default_factory=list)  # some may have no label yet
    unusable: list[Example] = field(default_factory=list)
    picked_by: dict[str, str] = field(default_factory=dict)  # the strategy, for each labeled id that had one


def state_of(pool: Pool, entries: Sequence[Entry], files: Sequence[Path], columns: Columns) -> LabelingState:
    groups: dict[tuple[str, ...], list[Entry]] = {}
    for entry in (*pool.entries, *entries):
        groups.setdefault(gist(entry.match.origin), []).append(entry)
    settled = [
        group for group in groups.values() if any(e.is_answered or e.selected_by == HOLDOUT for e in group)
    ]
    examples = _one_example_each([[entry.match for entry in group] for group in settled], set(pool.rows))

    labeled, held_out, unusable, picked_by = [], [], [], {}
    for example, group in sorted(zip(examples, settled, strict=True), key=lambda p: (p[0].content, p[0].id)):
        ways = {entry.selected_by for entry in group}
        if any(entry.unusable for entry in group):
            unusable.append(example)
        elif HOLDOUT in ways:
            held_out.append(example)
        else:
            labeled.append(example)
            if strategies := ways.difference(UNIFORM):
                picked_by[example.id] = min(strategies)

    matches = [entry.match for group in settled for entry in group]
    versions = {example for match in matches for example in (match.example, *match.origins)}
    taken = {duplicate.content for example in versions for duplicate in pool.index.duplicates(example)}
    unlabeled: dict[tuple[str, ...], Example] = {}
    for example in pool.examples:
        if example.content not in taken:
            unlabeled.setdefault(example.content, example)
    layout = pool.sheet.layout if pool.sheet else ColumnLayout([], None, (), None, ())
    own_columns = frozenset(pool.sheet.own_columns if pool.sheet else ())
    return LabelingState(
        *(labeled, list(unlabeled.values()), layout, pool.rows, tuple(files), columns, own_columns),
        *(held_out, unusable, picked_by),
    )


def _one_example_each(groups: Sequence[Sequence[Match]], pool_ids: set[str]) -> list[Example]:
    """One example for each input, with all of its labels, and an id that no other example has."""

    def edited_first(match: Match) -> tuple[object, ...]:
        example, is_original = match.example, match.example.content == match.origin.content
        return not example.references, not match.origins, is_original, example.content, example.id

    firsts = [min(group, key=edited_first) for group in groups]
    uses = Counter(first.example.id for first in firsts)
    examples, disputed = [], []
    for first, group in zip(firsts, groups, strict=True):
        labeled = [match.example for match in group if match.example.references]
        example = merged([first.example, *labeled])
        if not first.origins and (example.id in pool_ids or uses[example.id] > 1):
            example = replace(example, id=row_id(example.input, example.answer, example.extras))
        if len({version.references for version in labeled}) > 1:
            disputed.append(example.id)
        examples.append(example)
    if disputed:
        log.warning(
            "%d inputs (such as the id %r) were given different labels. All count as references in a test, "
            "and one of them is trained on",
            *(len(disputed), min(disputed)),
        )
    return examples


class Ledger:
    def __init__(self, pool: Rows | None, task: Task, columns: Columns) -> None:
        self.task, self.columns, self.names = task, columns, renames(task, columns)
        paths = [] if pool is None else paths_in(pool) or []
        self.pool_files = [file for path in paths for file in local_files(path)]
        self.pool = Pool(None if pool is None else self._sheet(pool, "the pool", lenient=False))
        self._sheets = [self.pool.sheet] if self.pool.sheet else []
        self._from_files: dict[Path, list[Entry]] = {}
        self._from_python: dict[tuple[str, ...], list[Entry]] = {}
        self._offered: dict[str, tuple[Example, str, str | None]] = {}
        self._marks: list[Entry] = []  # they outlive a label from Python that is replaced
        self._absorbed: set[str] = set()  # the hashes of files that hold nothing but labels that we have
        self._state: LabelingState | None = None

    @property
    def state(self) -> LabelingState:
        if self._state is None:
            refuse_unknown_targets(self.names, self._sheets)
            offered = [Entry(Match(example, (example,)), way) for example, way, _ in self._offered.values()]
            groups = (*self._from_files.values(), *self._from_python.values(), self._marks, offered)
            files = (*self.pool_files, *self._from_files)
            self._state = state_of(self.pool, [e for group in groups for e in group], files, self.columns)
        return self._state

    def offer(self, example: Example, selected_by: str, draft: str | None) -> None:
        """Remember how the rows were selected, since labels that come back from Python do not say."""
        self._offered[example.id] = (example, selected_by, draft)
        self._state = None

    def add(self, labels: Rows | Mapping[Any, Any], leave_out: Sequence[Path] = ()) -> None:
        """A file that is passed again is read again. From Python, a row's new labels replace its old ones."""
        if isinstance(labels, Mapping):
            labels = [{"id": identifier, "target": target} for identifier, target in labels.items()]
        rows = _as_list(labels, self.task)
        if all(isinstance(row, str | PathLike) for row in rows):
            self._add_files([home_expanded(row) for row in rows], leave_out)
        else:
            sheet = self._sheet([*map(self._completed, records_in(rows, self.task))], "the labels")
            self._sheets.append(sheet)
            new: dict[tuple[str, ...], list[Entry]] = {}
            for entry in self.pool.read(sheet):
                if entry.selected_by:
                    bare = replace(entry.match.example, references=())
                    self._marks.append(Entry(replace(entry.match, example=bare), entry.selected_by))
                if entry.is_answered:
                    new.setdefault(gist(entry.match.origin), []).append(entry)
            self._from_python |= new
        self._state = None

    def split(self, test: Rows | None) -> tuple[list[Example], list[Example]]:
        """The training rows and the test rows, which are those of `test` or else the held-out ones."""
        state = self.state
        if test is None:
            rows = [example for example in state.held_out if example.references]
            if not rows:
                problem = "no held-out row has a label yet" if state.held_out else "there are no test rows"
                raise SettingsError(
                    f"{problem}. Label the rows that `select --holdout 50` draws, or pass other labeled rows "
                    "with --test. Rows that a strategy picked would be a biased test set"
                )
            return state.labeled, rows

        sheet = self._sheet(test, "the test rows")
        # Another table's ids have nothing to do with the pool's.
        entries = (self.pool if sheet.is_ours else Pool(None)).read(sheet)
        tested = state_of(Pool(None), entries, (), self.columns)
        rows = [example for example in (*tested.held_out, *tested.labeled) if example.references]
        texts = {
            gist(e)
            for entry in entries
            if entry.is_answered
            for e in (entry.match.example, entry.match.origin)
        }
        shared = {example.id for example in state.labeled if gist(example) in texts}
        picked = [state.picked_by[identifier] for identifier in shared & state.picked_by.keys()]
        if biased := list(tested.picked_by.values()) or (picked if len(picked) > len(rows) / 2 else []):
            raise SettingsError(
                f"{sheet.table.name}: {len(biased)} of its rows were picked by {min(biased)}, so they are a "
                "biased test set. Pass them with --labeled only, and test on rows from `select --holdout 50`"
            )
        if shared:
            log.warning("%d labeled rows are also test rows, so they are not trained on", len(shared))
        return [example for example in state.labeled if example.id not in shared], rows

    def write(self, path: Path) -> None:
        """Write every label and mark as a sheet. It replaces only a file whose labels are among them."""
        if path.suffix.lower() != ".jsonl":
            raise DataError(f"{path}: the name must end in .jsonl")
        check_writable(path, self.pool_files)
        if path.exists() and sha256_of(path) not in self._absorbed:
            raise DataError(
                f"{path} may hold other labels: choose another name or, if write_labels wrote it, "
                "pass it to label() first"
            )
        with replacing(path) as scratch:  # not `writing`, which would let `select` replace the labels
            write_json(scratch, self._records(), as_list=False)
        self._absorbed.add(sha256_of(path))

    def _records(self) -> Iterator[dict[str, object]]:
        state = self.state
        marked = [
            *((e, state.picked_by.get(e.id, ""), e.references) for e in state.labeled),
            *((e, HOLDOUT, e.references) for e in state.held_out),
            *((e, "", [UNUSABLE]) for e in state.unusable),
        ]
        for example, selected_by, labels in marked:
            marks = {SCORE: None, SELECTED_BY: selected_by, "target": list(labels)}
            yield {"id": example.id, **self._texts(example), **marks}

    def _add_files(self, paths: Sequence[Path], leave_out: Sequence[Path]) -> None:
        named = [path for path in paths if not path.is_dir()]
        others = [*self.pool_files, *leave_out, *named]
        found = [file for folder in paths if folder.is_dir() for file in sheets_in(folder, others)]
        sheets = {path: self._sheet(path, str(path)) for path in (*named, *found)}
        refuse_unknown_targets(self.names, [*self._sheets, *sheets.values()])
        read = {
            path.resolve(): self.pool.read(s, may_be_untouched=path in found) for path, s in sheets.items()
        }
        self._from_files |= read
        self._sheets += sheets.values()
        kept = {"id", *self.task.fields, *self.task.extra_fields, SCORE, SELECTED_BY, "target"}
        self._absorbed |= {sha256_of(path) for path, s in sheets.items() if kept.issuperset(s.table.header)}

    def _sheet(self, rows: Rows, title: str, *, lenient: bool = True) -> Sheet:
        table = table_of(rows, title, self.task, names_sought(self.task, self.names))
        return Sheet(table, self.task, self.names, lenient=lenient)

    def _completed(self, record: Any) -> Any:
        """A row that has only an id and a label gets its text from the pool."""
        if not isinstance(record, dict):
            return record
        identifier = as_text(record.get("id", record.get(self.names.get("id", ("id",))[0])))
        if isinstance(record.get("extras"), dict):
            record = record.pop("extras") | record
        if (
            SELECTED_BY in record and "input" in record
        ):  # a BatchRow calls the first column so, whatever the task
            record[self.task.fields[0]] = record.pop("input")
        if DRAFT in record and identifier in self._offered and (draft := self._offered[identifier][2]):
            record[DRAFT_CHECK] = draft_check(draft)
        given = {name_key(title) for title in record}
        wanted = (*self.task.fields, *self.task.extra_fields)
        missing = [
            name for name in wanted if given.isdisjoint(map(name_key, (name, *self.names.get(name, ()))))
        ]
        if example := self.pool.index.with_id(identifier):
            return {name: text for name, text in self._texts(example).items() if name in missing} | record
        if identifier and self.task.fields[0] in missing:
            raise DataError(f"the labels: the pool has no row with the id {identifier!r}")
        return record

    def _texts(self, example: Example) -> dict[str, str]:
        return dict(zip(self.task.fields, example.content, strict=False)) | dict(example.extras)


def _as_list(rows: Rows, task: Task) -> list[Any]:
    if isinstance(rows, str | PathLike):
        return [rows]
    return list(records_in(rows, task) if hasattr(rows, "columns") else rows)
