"""The ids of a user's table may be names or addresses, so an export gives each row's number in their place.

Whoever has the same table gets the same `train.jsonl`, and from it the ids.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from data_prep.examples import read_examples
from data_prep.prepared import TRAIN, read_dataset_record
from repro.store.layout import ROWS, Layout
from repro.store.records import (
    FirstBatchRecord,
    RoundRecord,
    RowsRecord,
    picks_digest,
    read_record,
    write_record,
)

JobRecord = RoundRecord | FirstBatchRecord | RowsRecord


def row_numbers(layout: Layout, dataset: str) -> dict[str, str]:
    """By id. Each names its file by a hash, so it is no id of that file. Empty if the data is not here."""
    data, path = read_dataset_record(layout.data(dataset)), layout.data(dataset) / TRAIN
    if data is None or not path.is_file():
        return {}
    examples = enumerate(read_examples(path), 1)
    return {example.id: f"row {number} of {data.sha256[TRAIN][:16]}" for number, example in examples}


def is_row_number(picked: str) -> bool:
    return re.fullmatch(r"row \d+ of [0-9a-f]{16}", picked) is not None


def ids_by_row_number(layout: Layout, dataset: str) -> dict[str, str]:
    return {number: name for name, number in row_numbers(layout, dataset).items()}


def renamed_records(job_folder: Path, names: Mapping[str, str]) -> Iterator[tuple[Path, JobRecord]]:
    """A job's records with other names for its picks, as far as each round follows from those before it."""
    if rows := read_record(path := job_folder / ROWS, RowsRecord):
        yield path, rows.model_copy(update={"trajectory": rows.trajectory and rows.trajectory.renamed(names)})
    if zero_shot := read_record(path := job_folder / "round-00.jsonl", RoundRecord):
        yield path, zero_shot
    if batch := read_record(path := job_folder / "first-batch.jsonl", FirstBatchRecord):
        yield path, batch.model_copy(update={"ids": [names.get(picked, picked) for picked in batch.ids]})
    stored: list[RoundRecord] = []
    renamed: list[RoundRecord] = []
    while record := read_record(path := job_folder / f"round-{len(stored) + 1:02}.jsonl", RoundRecord):
        if record.earlier_picks not in (picks_digest(stored), picks_digest(renamed)):
            return
        picks = [names.get(picked, picked) for picked in record.picks]
        stored.append(record)
        renamed.append(record.model_copy(update={"picks": picks, "earlier_picks": picks_digest(renamed)}))
        yield path, renamed[-1]


def restore_ids(layout: Layout, dataset: str) -> None:
    """In the records of an export in which a run goes on. The dataset is prepared."""
    jobs = {path.parent for path in layout.records(dataset).glob("*/*/[!.]*.jsonl") if _is_numbered(path)}
    ids = ids_by_row_number(layout, dataset) if jobs else {}
    for folder in jobs:
        for path, record in reversed(list(renamed_records(folder, ids))):  # so that it may be interrupted
            if _is_numbered(path):
                write_record(path, record)


def picks_in(record: JobRecord) -> list[str]:
    if isinstance(record, RowsRecord):
        return [picked for picks in record.trajectory.picks for picked in picks] if record.trajectory else []
    return record.picks if isinstance(record, RoundRecord) else record.ids


def _is_numbered(path: Path) -> bool:
    record = (
        read_record(path, FirstBatchRecord) or read_record(path, RoundRecord) or read_record(path, RowsRecord)
    )
    return record is not None and any(map(is_row_number, picks_in(record)))
