"""Seeded splits in which nothing of the test set occurs in the pool."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from data_prep.corpora.rows import CorpusRow, Tally, content_id
from data_prep.examples import Example
from data_prep.hashing import short_hash
from data_prep.overlap import ExactOverlap, Overlap, whole_groups
from data_prep.tasks import Task


def usable(rows: Iterable[CorpusRow], tally: Tally) -> list[CorpusRow]:
    """The rows that have all their text, each once and with an id of its own."""
    kept: dict[str, CorpusRow] = {}
    for row in rows:
        example = row.example
        has_text = example.input.strip() or any(text for _, text in example.extras)
        if not (has_text and example.references) or example.answer == "":
            tally.drop("empty input or target")
            continue
        if example.id in kept and kept[example.id].example != example:
            example = replace(example, id=f"{example.id}#{content_id(example)}")
        if example.id in kept:
            tally.drop("repeats an earlier row")
        else:
            kept[example.id] = CorpusRow(example, row.origin)
    return list(kept.values())


def split(
    rows: Sequence[CorpusRow],
    given_test: Sequence[CorpusRow] | None,
    tally: Tally,
    *,
    seed: str,
    test_size: int,
    task: Task,
    near_copies: bool,
) -> tuple[list[Example], list[Example]]:
    """Return the pool and the test set. Neither depends on the order of the rows."""
    exact = ExactOverlap(task)
    overlap = Overlap(task) if near_copies else exact

    def shuffled(rows: Iterable[CorpusRow]) -> list[CorpusRow]:
        return sorted(rows, key=lambda row: short_hash(seed, row.example.id))

    if given_test is None:
        size = min(test_size, len(rows) // 2)
        groups = overlap.groups(shuffled(rows))
        # Both rules order the groups alike, so a study without near copies is split as it was published.
        names = sorted(groups, key=lambda name: (short_hash(seed, min(map(exact.name, groups[name]))), name))
        held_out = whole_groups([groups[name] for name in names], size)
        held_out_ids = {row.example.id for row in held_out}
        rows = [row for row in rows if row.example.id not in held_out_ids]
    else:
        held_out = shuffled(given_test)
        tally.drop("beyond test_size", len(held_out[test_size:]))
    train = [row.example for row in overlap.apart(shuffled(rows), held_out)]
    tally.drop("overlaps the test set", len(rows) - len(train))
    return train, _named_apart([row.example for row in held_out[:test_size]], train)


def _named_apart(test: list[Example], train: list[Example]) -> list[Example]:
    """Two files may each number their rows from 1."""
    taken = {example.id for example in train}
    while not taken.isdisjoint(example.id for example in test):
        test = [replace(example, id=f"test-{example.id}") for example in test]
    return test
