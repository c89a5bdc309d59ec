"""Facts about picked examples. A training file can be large, so each fact is looked up once and kept."""

from collections.abc import Callable, Collection
from typing import Any

from data_prep.examples import Example, read_examples
from data_prep.hashing import sha256_of
from data_prep.prepared import TRAIN, read_dataset_record
from repro.store.layout import Layout
from repro.store.shared import SharedWork


class _DataGoneError(Exception):
    """Raised so that the lack of an answer is not kept."""


def look_up(
    layout: Layout, dataset: str, ids: Collection[str], name: str, fact: Callable[[Example], Any]
) -> dict[str, Any]:
    """`fact` of each example, by id, which `name` must identify. Empty if the data was deleted or edited."""
    data, path = read_dataset_record(layout.data(dataset)), layout.data(dataset) / TRAIN
    if not (ids and data):
        return {}

    def read() -> dict[str, Any]:
        if not path.is_file() or sha256_of(path) != data.sha256[TRAIN]:
            raise _DataGoneError
        return {example.id: fact(example) for example in read_examples(path) if example.id in ids}

    try:
        return dict(SharedWork(layout.shared(dataset), data.sha256).json(name, sorted(ids), read))
    except _DataGoneError:
        return {}
