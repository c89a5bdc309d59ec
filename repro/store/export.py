"""The part of an output folder that may be published, since it quotes no dataset."""

import shutil
from pathlib import Path

from data_prep.prepared import KEPT_IDS
from repro.errors import StudyError
from repro.store.checksums import pin_files, verify
from repro.store.layout import Layout
from repro.store.records import FirstBatchRecord, RoundRecord, read_record, write_record
from repro.store.tidy import SCORES


def export(layout: Layout, target: Layout, *, with_records: bool) -> int:
    """Copy the tables, settings and kept ids, and return the number of files.

    The records, if asked for, lose their test outputs. A run in a copy of `target` goes on from them.
    """
    if target.out.exists() and any(target.out.iterdir()):
        raise StudyError(f"{target.out} is not empty: choose another folder, or delete it first")
    if not SCORES.path(layout).is_file():
        raise StudyError(f"{SCORES.path(layout)} does not exist: run the study first")
    try:
        return _copy(layout, target, with_records)
    except BaseException:  # the target was empty, and must be so again for the next try
        shutil.rmtree(target.out.resolve(), ignore_errors=True)
        raise


def _copy(layout: Layout, target: Layout, with_records: bool) -> int:
    def twin(path: Path) -> Path:
        copy = target.out / path.relative_to(layout.out)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return copy

    with layout.lock("tables"):
        verify(layout)
        tables = [*layout.results.glob("[!.]*"), *layout.out.glob(f"data/*/{KEPT_IDS}")]
        copies = [shutil.copyfile(path, twin(path)) for path in tables]
    records = 0
    if with_records:
        for pattern, kind in (("round-*.jsonl", RoundRecord), ("first-batch.jsonl", FirstBatchRecord)):
            for path in layout.out.glob(f"records/**/{pattern}"):
                if record := read_record(path, kind):
                    write_record(twin(path), record)
                    records += 1
        for path in layout.out.glob("records/*/notes.json"):
            shutil.copyfile(path, twin(path))
            records += 1
    pin_files(target, copies)
    shutil.rmtree(target.out / ".locks")
    return len(copies) + records
