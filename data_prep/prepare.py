"""Turn one dataset into train.jsonl, test.jsonl and a record. The record comes last and marks it done.

A folder that has a record is compared with the dataset's present settings and files, and kept if they agree.
"""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from data_prep.atomic import replacing, write_text
from data_prep.errors import DataError
from data_prep.examples import Example, examples_sha256, write_examples
from data_prep.fetch.sources import find_sources, table_records
from data_prep.hashing import sha256_of, text_sha256
from data_prep.making import Contents, read_dataset
from data_prep.overlap import Overlap
from data_prep.paraphrases import ClusterScorer, format_kept_ids, normalized_kept_ids, read_kept_ids
from data_prep.prepared import KEPT_IDS, RECORD, TEST, TRAIN, DatasetRecord, SourceRecord, read_dataset_record
from data_prep.spec import DatasetSpec
from data_prep.splits import split
from data_prep.tables.locations import HubTable, TableSource, tables_in

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Made:
    """A dataset in memory, as one version of the rules makes it."""

    contents: Contents
    splits: dict[str, list[Example]]
    version: int

    @cached_property
    def sha256(self) -> dict[str, str]:
        return {name: examples_sha256(examples) for name, examples in self.splits.items()}

    @property
    def kept_ids(self) -> str:
        return format_kept_ids(row.example.id for row in self.contents.rows)


def prepare(
    spec: DatasetSpec,
    folder: Path,
    *,
    test_size: int,
    raw: Path | None,
    score_clusters: ClusterScorer,
    replace: bool = False,
    recorded: Mapping[str, str] | None = None,
) -> DatasetRecord:
    """Make what `folder` lacks. The caller keeps other processes out of it.

    It is an error if the folder holds other examples than the dataset now gives, unless `replace` says that
    no result depends on them. `recorded` holds the hashes of the pool and test files that existing results
    were made with. A folder with other hashes is replaced, if possible by the recorded examples.
    """

    def make(version: int, spec: DatasetSpec = spec) -> _Made:
        contents = read_dataset(spec, raw, score_clusters, version)
        return _Made(contents, _split(spec, contents, test_size), version)

    spec.check_files()
    record = read_dataset_record(folder)
    if record is None or recorded not in (None, record.sha256):
        made = make(spec.version)
        if recorded and recorded != made.sha256:
            older = map(make, range(1, spec.version))
            made = next((each for each in older if each.sha256 == recorded), made)
        record = _write(spec, folder, made, test_size)
    elif changed := difference(record, spec, test_size, raw):
        if replace:
            record = _write(spec, folder, make(spec.version), test_size)
        elif not (_is_quick_to_compare(spec, record) and make(record.version).sha256 == record.sha256):
            raise DataError(
                f"{folder} holds {spec.title} as it was prepared before, but {changed}. "
                "Undo the change, or choose another output folder."
            )
    hashes = record.file_hashes
    if missing := {name: sha256 for name, sha256 in hashes.items() if not (folder / name).is_file()}:
        if KEPT_IDS in hashes and KEPT_IDS not in missing:
            spec = spec.model_copy(update={"kept_ids": folder / KEPT_IDS})
        _restore(folder, make(record.version, spec), missing)
    _warn_of_machine_inputs(spec, folder)
    return record


def _is_quick_to_compare(spec: DatasetSpec, record: DatasetRecord) -> bool:
    """A file that was only sorted or saved again gives the same examples, but filtering it takes hours."""
    if spec.corpus is None:
        return "pool" in record.settings
    return bool(spec.files and record.settings.get("files") and not spec.runs_filter)


def _warn_of_machine_inputs(spec: DatasetSpec, folder: Path) -> None:
    if not (spec.corpus and spec.corpus.filtered and spec.version > 1):
        return
    pairs = read_kept_ids(folder / KEPT_IDS).values()
    if count := sum(first > 0 for first, _ in pairs):
        log.warning(
            "%s: in %d of %d pairs, which an earlier version chose, the input is a machine paraphrase. "
            "They are kept. For human inputs only, use a new output folder%s.",
            *(spec.title, count, len(pairs), " and remove `kept_ids`" if spec.kept_ids else ""),
        )


def _split(spec: DatasetSpec, contents: Contents, test_size: int) -> dict[str, list[Example]]:
    task, tally = spec.resolved_task, contents.tally
    train, test = split(
        contents.rows,
        contents.test,
        tally,
        seed=spec.name,
        test_size=test_size,
        overlap=Overlap.of(task),
    )
    if not (train and test):
        reasons = "".join(f"; {count:,} dropped: {reason}" for reason, count in tally.dropped.items())
        raise DataError(
            f"{spec.title} has an empty {'test set' if train else 'pool'} ({tally.read:,} read{reasons}). "
            "The pool and the test set each need an input that the other lacks."
        )
    return {TRAIN: train, TEST: test}


def _write(spec: DatasetSpec, folder: Path, made: _Made, test_size: int) -> DatasetRecord:
    corpus, contents, splits = spec.corpus, made.contents, made.splits
    (folder / RECORD).unlink(missing_ok=True)
    for name, examples in splits.items():
        write_examples(folder / name, examples)
    record = DatasetRecord(
        upstream=bool(corpus and corpus.releases and not spec.files and not spec.members),
        licence=corpus.licence if corpus else "not stated",
        sources=contents.sources,
        unit=corpus.unit if corpus else "examples",
        rows_read=contents.tally.read,
        dropped=dict(sorted(contents.tally.dropped.items())),
        kept=len(splits[TRAIN]) + len(splits[TEST]),
        train=len(splits[TRAIN]),
        test=len(splits[TEST]),
        paper_count=corpus.paper_count if corpus else None,
        sha256={name: sha256_of(folder / name) for name in splits},
        split="ours" if contents.test is None else "given",
        settings=data_settings(spec, test_size) | ({"version": made.version} if made.version > 1 else {}),
    )
    if corpus and corpus.filtered:
        write_text(folder / KEPT_IDS, kept_ids := made.kept_ids)
        pairs_from = "kept_ids" if spec.kept_ids else "bertscore" if spec.filter else "unfiltered"
        record = record.model_copy(
            update={"pairs_from": pairs_from, "kept_ids_sha256": text_sha256(kept_ids)}
        )
    write_text(folder / RECORD, record.model_dump_json(indent=2) + "\n")
    log.info("%s: %s", spec.title, _summary(record))
    return record


def _restore(folder: Path, made: _Made, missing: dict[str, str]) -> None:
    """Make deleted files again, but only as they were, because results may depend on them."""
    for name, sha256 in missing.items():
        with replacing(folder / name) as scratch:
            if name == KEPT_IDS:
                write_text(scratch, made.kept_ids)
            else:
                write_examples(scratch, made.splits[name])
            if sha256_of(scratch) != sha256:
                raise DataError(
                    f"{folder / name} is missing, and its sources now give other examples than it held. "
                    "Restore it, or choose another output folder."
                )


def _summary(record: DatasetRecord) -> str:
    reasons = "; ".join(f"{count:,}: {reason}" for reason, count in record.dropped.items())
    counts = f"{record.train:,} for the pool and {record.test:,} for the test, of {record.rows_read:,}"
    return f"{counts} {record.unit}" + (f" (dropped {reasons})" if reasons else "")


def data_settings(spec: DatasetSpec, test_size: int) -> dict[str, Any]:
    """The settings that shape the examples, as JSON. Files count by their content, which is kept apart."""
    settings: dict[str, Any] = {"name": spec.name, "test_size": test_size}
    if spec.corpus is None:
        settings |= {"pool": _table(spec.pool), "test": _table(spec.test), "task": spec.task}
        settings["columns"] = spec.model_dump(mode="json")["columns"]
        if (task := spec.resolved_task).extra_fields or task.fields[0] not in ("input", "context"):
            settings["prompt columns"] = [*task.fields, *sorted(task.extra_fields)]
    else:
        settings |= {"files": bool(spec.files), "members": sorted(spec.members) or None}
        if spec.corpus.filtered:
            settings |= {"filter": spec.filter, "max_pairs": spec.pair_limit}
    return settings


def difference(record: DatasetRecord, spec: DatasetSpec, test_size: int, raw: Path | None) -> str | None:
    """The first thing that is not as it was when the record was made. Downloads nothing."""
    settings = data_settings(spec, test_size)
    if spec.kept_ids:  # the list alone settles the pairs, however it came about
        settings = {key: value for key, value in settings.items() if key not in ("filter", "max_pairs")}
    for key, now in (settings | {"prompt columns": settings.get("prompt columns")}).items():
        if (then := record.settings.get(key)) != now:
            return f"`{key}` was {_shown(key, then)} and is now {_shown(key, now)}"
    if spec.kept_ids and text_sha256(normalized_kept_ids(spec.kept_ids)) != record.kept_ids_sha256:
        return f"`kept_ids` ({spec.kept_ids}) lists other pairs"
    if not spec.kept_ids and record.pairs_from == "kept_ids":
        return "`kept_ids` was set and now is not"
    return _changed_source(record, spec, raw)


def _changed_source(record: DatasetRecord, spec: DatasetSpec, raw: Path | None) -> str | None:
    if spec.corpus is None:
        tables = tables_in(spec.pool) + tables_in(spec.test)
        files = [(table, now) for table in tables for now in table_records(table)]
        if len(files) != len(record.sources):
            return f"it was read from {', '.join(source.name for source in record.sources)}"
        pairs = zip(record.sources, files, strict=True)
        compared = [(then, now) for then, (table, now) in pairs if not isinstance(table, HubTable)]
    else:
        sources = [source.record for source in find_sources(spec, raw, fetch=False)]
        if spec.files:
            return _changed_files(record.sources, sources)
        # A release that has since been deleted, or unpacked, has not changed.
        compared = [(then, now) for then in record.sources for now in sources if then.name == now.name]
    return next(
        (f"{now.name} has other content" for then, now in compared if then.sha256 != now.sha256), None
    )


def _changed_files(then: list[SourceRecord], now: list[SourceRecord]) -> str | None:
    for sources, others, verdict in ((now, then, "is new or has other content"), (then, now, "is left out")):
        for source in sources:
            if all(source.sha256 != other.sha256 for other in others):
                return f"in `files`, {source.name} {verdict}"
    return None


def _table(table: TableSource | None) -> Any:
    if isinstance(table, tuple):
        return [_table(each) for each in table]
    return table.model_dump() if isinstance(table, HubTable) else table and "a file"


def _shown(key: str, value: Any) -> str:
    if key == "files" or value is None:
        return "set" if value else "not set"
    return json.dumps(value, ensure_ascii=False)
