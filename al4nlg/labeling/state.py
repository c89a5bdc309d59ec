"""What is labeled, held out and left, worked out from the pool and the sheets alone."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from al4nlg.labeling.labels import Entry
from al4nlg.labeling.marks import HOLDOUT, UNIFORM
from al4nlg.labeling.matching import Match, gist
from al4nlg.labeling.pool import Pool
from data_prep.examples import Example
from data_prep.tables.columns import ColumnLayout, Columns, row_id
from data_prep.tables.examples import merged
from data_prep.tables.table import Row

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
