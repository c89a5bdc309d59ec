"""The part of an output folder that may be published. It quotes no dataset and names no local path."""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from data_prep.atomic import write_text
from data_prep.prepared import KEPT_IDS
from repro.errors import StudyError
from repro.store.checksums import pin_files, verify
from repro.store.identity import with_strategy_code
from repro.store.layout import ROWS, Layout
from repro.store.local_paths import PublicNames, without_paths
from repro.store.provenance import RecordedDataset, RecordedStudy
from repro.store.records import Record, RoundRecord, RowsRecord, read_record, write_notes, write_record
from repro.store.row_numbers import is_row_number, picks_in, renamed_records, restore_ids, row_numbers
from repro.store.setup import Setup
from repro.store.tables import update_tables
from repro.store.tidy import SCORES, SELECTIONS, TABLES, Cells

log = logging.getLogger(__name__)


def export(layout: Layout, target: Layout, *, with_records: bool) -> int:
    """Copy the tables, settings and kept ids, and return the number of files.

    The records, if asked for, lose their test outputs. A run in a copy of `target` goes on from them.
    """
    if target.out.exists() and any(target.out.iterdir()):
        raise StudyError(f"{target.out} is not empty: choose another folder, or delete it first")
    if not SCORES.path(layout).is_file():
        raise StudyError(f"{SCORES.path(layout)} does not exist: run the study first")
    update_tables(layout)
    try:
        with layout.lock("tables") if os.access(layout.out, os.W_OK) else nullcontext():
            verify(layout)
            return _Export(layout, target, with_strategy_code(layout)).write(with_records)
    except BaseException:  # the target was empty, and must be so again for the next try
        shutil.rmtree(target.out.resolve(), ignore_errors=True)
        raise


def check_is_no_bare_export(layout: Layout) -> None:
    """A run writes the tables from the records. Only an export has tables but no file of samples."""
    if layout.samples.exists() or not SCORES.path(layout).is_file():
        return
    if SCORES.read(layout) and not any(layout.out.glob("records/**/*.jsonl")):
        raise StudyError(
            f"{layout.out} is an export without records, whose scores a run would overwrite. "
            "`al4nlg merge` makes a folder of it in which a run keeps them."
        )


def adopt_exported(setup: Setup, datasets: Iterable[str]) -> None:
    """Give the records of these prepared datasets their labels and ids back, if they come from elsewhere."""
    layout, study = setup.layout, setup.describe()
    public = PublicNames.of(study.settings, study.datasets)
    for dataset in datasets:
        with layout.lock(f"data {dataset}"):
            for label in study.settings.strategies:
                own, exported = (layout.strategy(dataset, name) for name in (label, public(label)))
                if not own.exists() and _is_from_elsewhere(exported):
                    exported.rename(own)
            restore_ids(layout, dataset)


@dataclass(frozen=True)
class _Export:
    source: Layout
    target: Layout
    study: RecordedStudy

    def write(self, with_records: bool) -> int:
        texts = dict(self._tables())
        for path, text in texts.items():
            write_text(path, text)
        records = [path for dataset in self.study.datasets if with_records for path in self._records(dataset)]
        pin_files(self.target, texts)
        shutil.rmtree(self.target.out / ".locks")
        return len(texts) + len(records)

    @cached_property
    def _public(self) -> PublicNames:
        return PublicNames.of(self.study.settings, self.study.datasets)

    @cached_property
    def _row_numbers(self) -> dict[str, dict[str, str]]:
        """For each dataset that is a user's table. The ids of the built-in corpora are public."""
        tables = (each.name for each in self.study.datasets if each.may_be_a_table)
        return {name.strip(): row_numbers(self.source, name) for name in tables}

    def _tables(self) -> Iterator[tuple[Path, str]]:
        yield self.target.study, without_paths(self.study).as_json()
        for table in TABLES:
            if table.path(self.source).is_file():
                rows = list(table.read(self.source).values())
                rows = list(self._numbered(rows)) if table is SELECTIONS else rows
                yield table.path(self.target), table.as_csv(self._public(rows))
        for dataset in self.study.datasets:
            if (path := self.source.data(dataset.name) / KEPT_IDS).is_file():
                yield self.target.data(dataset.name) / KEPT_IDS, path.read_text("utf-8")

    def _numbered(self, selections: list[Cells]) -> Iterator[Cells]:
        """A rescored folder, or an earlier release's export, has no data to number the picks by."""
        left_out = set()
        for row in selections:
            numbers = self._row_numbers.get(row["dataset"])
            if numbers is None or is_row_number(row["id"]):
                yield row
            elif row["id"] in numbers:
                yield row | {"id": numbers[row["id"]]}
            else:
                left_out.add(row["dataset"])
        for dataset in sorted(left_out):
            log.warning(
                "%s: its picks are left out, since %s lacks the data that would turn their ids "
                "into row numbers. To keep them, export the folder of the run itself.",
                *(dataset, self.source.out),
            )

    def _records(self, dataset: RecordedDataset) -> Iterator[Path]:
        """Write them, and yield their paths."""
        name, numbers = dataset.name, self._row_numbers.get(dataset.name.strip())
        if self.source.notes(name).is_file():
            notes = self._public(json.loads(self.source.notes(name).read_bytes()))
            write_notes(self.target, name, notes)
            yield self.target.notes(name)
        if zero_shot := read_record(self.source.zero_shot(name), RoundRecord):
            yield self._write(self.target.zero_shot(name), zero_shot)
        for label in self.study.settings.strategies:
            target = self.target.strategy(name, self._public(label))
            for folder in sorted(self.source.strategy(name, label).glob("repetition-*")):
                for path, record in renamed_records(folder, numbers or {}):
                    if numbers is not None and not all(map(is_row_number, picks_in(record))):
                        if not (isinstance(record, RowsRecord) and record.trajectory):
                            break
                        record.trajectory.picks = []
                    if isinstance(record, RoundRecord) and _may_quote(record.memory):
                        break
                    yield self._write(target / folder.name / path.name, record)

    def _write(self, path: Path, record: Record) -> Path:
        write_record(path, record.model_validate(self._public(record.model_dump())))
        return path


def _is_from_elsewhere(strategy_folder: Path) -> bool:
    """An export leaves out a round's test outputs, and a merge notes whose it is."""
    rounds = [read_record(path, RoundRecord) for path in strategy_folder.glob("*/round-01.jsonl")]
    is_own = any(record and record.following_bytes and not record.by for record in rounds)
    return (bool(rounds) or any(strategy_folder.glob(f"*/{ROWS}"))) and not is_own


def _may_quote(memory: Mapping[str, Any]) -> bool:
    """Whether a strategy has kept any text, apart from the names of its variables."""
    return '"' in json.dumps(list(memory.values())) or not all(map(str.isidentifier, memory))
