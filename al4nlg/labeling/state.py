"""What the annotations add up to: the rows that are trained on, held out, unusable and left."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace

from al4nlg.labeling.annotation import Annotation
from al4nlg.labeling.damage import ALIKE, likeness, plain
from al4nlg.labeling.keys import HOLDOUT, UNIFORM, text_key
from al4nlg.labeling.pool import Pool
from al4nlg.labeling.unkeyed import linked
from al4nlg.labeling.versions import current, history_of
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.overlap import Overlap
from data_prep.tables.columns import row_id
from data_prep.tables.rows import merged


@dataclass(frozen=True)
class SettledRow:
    """A row that is labeled, held out or unusable, and so is not offered again."""

    key: str  # the `text_key` from before any correction
    example: Example  # with every label that it was given
    selected_by: str  # HOLDOUT, a strategy, or "" for a fair sample
    unusable: bool
    had_draft: bool  # whether a label was written with the model's output in sight
    versions: frozenset[Example]  # as the pool and each sheet have it
    keys: frozenset[str]  # of those, and of an original that only a row key tells of
    history: tuple[str, ...]

    @property
    def is_held_out(self) -> bool:
        return self.selected_by == HOLDOUT and not self.unusable

    @property
    def strategy(self) -> str:
        return "" if self.selected_by in UNIFORM else self.selected_by


@dataclass(frozen=True)
class LabelingState:
    settled: list[SettledRow]  # sorted by text, so that no file's order matters
    training: list[SettledRow]
    labeled: list[Example]  # those of `training`
    held_out: list[Example]  # some may have no label yet
    unlabeled: list[Example]  # in the pool's order, each input once
    summary: str

    def without(self, names: Container[str]) -> "LabelingState":
        """A row is not offered if its `text_key` is among these, or all of its `plain` texts are."""

        def is_named(row: Example) -> bool:
            return text_key(row) in names or all(plain(text) in names for text in row.content if text)

        return replace(self, unlabeled=[row for row in self.unlabeled if not is_named(row)])

    def testable(self, unlabeled: Sequence[Example], overlap: Overlap) -> list[Example]:
        """The rows that can be held out. One that overlaps a labeled row would keep it out of training."""
        return overlap.apart(unlabeled, versions_of(self.training))


def state_of(
    pool: Pool,
    annotations: Iterable[Annotation],
    sheets: Sequence[Sequence[Annotation]],
    given_tests: Sequence[SettledRow],
    overlap: Overlap,
) -> LabelingState:
    """A row that overlaps a test row is neither trained on nor offered. Nor is one that somebody has."""
    settled = settle(annotations, pool.by_id)
    held = [row for row in settled if row.is_held_out]
    tests = [*held, *given_tests]
    labeled = [row for row in settled if not (row.is_held_out or row.unusable)]

    taken = {copy.content for row in settled for key in row.keys for copy in pool.with_key(key)}
    left: dict[tuple[str, ...], Example] = {}
    for example in pool.by_id.values():
        if example.content not in taken:
            left.setdefault(example.content, example)
    # All are compared at once, because a few labeled rows do not show what is a template.
    clear = set(overlap.apart([*versions_of(labeled), *left.values()], versions_of(tests)))
    test_keys = {key for row in tests for key in row.keys}  # before and after any correction
    training = [row for row in labeled if row.versions <= clear and test_keys.isdisjoint(row.keys)]
    free = [example for example in left.values() if example in clear]
    handed_out = {copy.content for key in _untouched(sheets, settled) for copy in pool.with_key(key)}
    unlabeled = [example for example in free if example.content not in handed_out]

    waiting = sum(not row.example.references for row in held)
    counts = {
        "labeled": len(training),
        "held out" + f" ({waiting} of them with no label yet)" * bool(waiting): len(held),
        "unusable": sum(row.unusable for row in settled),
        "labeled but overlapping a test row": len(labeled) - len(training),
        "unlabeled but overlapping a test row": len(left) - len(free),
        "waiting in untouched sheets": len(free) - len(unlabeled),
        "unlabeled": len(unlabeled),
    }
    summary = "Rows: " + (", ".join(f"{n:,} {kind}" for kind, n in counts.items() if n) or "none") + "."
    examples, held_out = [row.example for row in training], [row.example for row in held]
    return LabelingState(settled, training, examples, held_out, unlabeled, summary)


def _untouched(sheets: Sequence[Sequence[Annotation]], settled: Sequence[SettledRow]) -> set[str]:
    """The keys of our sheets with no answer yet, which may also come back in an export or a renamed copy.

    An answer in any other place says nothing about a sheet if somebody else had that row too.
    """
    answered = {key for row in settled if row.unusable or row.example.references for key in row.keys}
    tables = [({row.original_key for row in sheet}, sheet) for sheet in sheets]

    def is_touched(keys: set[str]) -> bool:
        telling = keys & answered
        for table, rows in tables:
            if table <= keys or keys <= table:  # the sheet itself, or a copy that lost or gained rows
                if any(row.is_answered and row.original_key in keys for row in rows):
                    return True
            elif not any(row.revision for row in rows):  # an export may hold a part of several sheets
                telling -= table
        return bool(telling)

    offered = ({row.original_key for row in sheet if row.is_ours} for sheet in sheets)
    return {key for keys in offered if keys and not is_touched(keys) for key in keys}


def settle(annotations: Iterable[Annotation], pool_ids: Container[str]) -> list[SettledRow]:
    """One row for each input, with all of its labels, and an id that no other row has."""
    given = _by_row(linked(list(annotations)))
    for group in given:
        _refuse_copied_keys(group)
    groups = [
        (min(group, key=_edited_first), group, latest)  # a replaced label's file may have corrected the text
        for group, latest in zip(given, current(given), strict=True)
        if any(annotation.is_answered or annotation.selected_by == HOLDOUT for annotation in latest)
    ]
    uses = Counter(first.example.id for first, _, _ in groups)
    rows = []
    for first, group, latest in groups:
        labeled = [annotation.example for annotation in latest if annotation.example.references]
        example = merged([replace(first.example, references=()), *labeled])
        if first.origin is None and (example.id in pool_ids or uses[example.id] > 1):
            example = replace(example, id=row_id(example.input, example.answer, example.extras))
        rows.append(_settled(first.original_key, example, group, latest))
    return sorted(rows, key=lambda row: (row.example.content, row.example.id))


def _by_row(annotations: Iterable[Annotation]) -> list[list[Annotation]]:
    by_key: dict[str, list[Annotation]] = {}
    for annotation in annotations:
        by_key.setdefault(annotation.original_key, []).append(annotation)
    rows: dict[str, list[Annotation]] = {}
    for key, group in by_key.items():
        # Outside the pool, a file without keys may hold a row as it was corrected.
        first = min(group, key=_edited_first)
        rows.setdefault(key if first.origin else text_key(first.example), []).extend(group)
    return list(rows.values())


def _refuse_copied_keys(group: Sequence[Annotation]) -> None:
    """Two answers under one key are of one row only if at most a small correction sets them apart."""
    firsts: dict[str, Annotation] = {}
    for row in group:
        if not (row.key and row.is_answered):
            continue
        first = firsts.setdefault(row.key.text, row)
        if first is row or text_key(first.example) == text_key(row.example):
            continue
        if not (first.keeps_id and row.keeps_id and likeness(first.example, row.example) >= ALIKE):
            raise DataError(
                f"{row.place}: the row key is repeated from {first.place} with another text. "
                "Make the two texts equal if they are one row, or else empty its key and id"
            )


def _edited_first(annotation: Annotation) -> tuple[object, ...]:
    """The first of a row's annotations gives the text that is trained on."""
    example = annotation.example
    is_original = text_key(example) == annotation.original_key
    return not example.references, annotation.origin is None, is_original, example.content, example.id


def _settled(
    key: str, example: Example, group: Sequence[Annotation], latest: Sequence[Annotation]
) -> SettledRow:
    ways = {annotation.selected_by for annotation in group}
    versions = frozenset(version for each in group for version in (each.example, each.origin) if version)
    return SettledRow(
        key=key,
        example=example,
        selected_by=HOLDOUT if HOLDOUT in ways else min(ways.difference(UNIFORM), default=""),
        unusable=any(annotation.unusable for annotation in latest),
        had_draft=any(annotation.had_draft for annotation in group if annotation.example.references),
        versions=versions,
        keys=frozenset({annotation.original_key for annotation in group} | set(map(text_key, versions))),
        history=history_of(group),
    )


def versions_of(rows: Iterable[SettledRow]) -> list[Example]:
    """The rows before and after any correction."""
    return [version for row in rows for version in row.versions]
