"""Turn one dataset into train.jsonl, test.jsonl and a record. The record comes last and marks it done.

A folder that has a record is compared with the dataset's present settings and files, and kept if they agree.
"""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.atomic import write_text
from data_prep.errors import DataError
from data_prep.fetch.sources import download_missing, find_corpus, table_records
from data_prep.hashing import text_sha256
from data_prep.making import MadeDataset, data_settings, make_dataset
from data_prep.paraphrases import ClusterScorer, normalized_kept_ids, read_kept_ids
from data_prep.prepared import KEPT_IDS, RECORD, DatasetRecord, SourceRecord, read_dataset_record
from data_prep.spec import DatasetSpec
from data_prep.tables.locations import HubTable, tables_in

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Precedent:
    """The dataset as another run has prepared it."""

    origin: str  # that run's folder
    record: DatasetRecord
    kept_ids: Path  # used in place of the filter, whose settings the caller has compared


def prepare(
    spec: DatasetSpec,
    folder: Path,
    *,
    test_size: int,
    raw: Path | None,
    score_clusters: ClusterScorer,
    replace: bool = False,
    recorded: Mapping[str, str] | None = None,
    precedent: Precedent | None = None,
) -> DatasetRecord:
    """Make what `folder` lacks. The caller keeps other processes out of it.

    It is an error if the folder holds other examples than the dataset now gives, unless `replace` says that
    no result depends on them. `recorded` holds the hashes of the pool and test files that existing results
    were made with. A folder with other hashes is replaced, if possible by the recorded examples. With a
    `precedent`, no other examples than its own are written.
    """
    chosen = precedent.kept_ids if precedent and spec.runs_filter else None

    def make(version: int, chosen: Path | None = chosen) -> MadeDataset:
        return make_dataset(spec, version, test_size, raw, score_clusters, chosen)

    spec.check_files()
    record = read_dataset_record(folder)
    if precedent and (record is None or record.sha256 != precedent.record.sha256):
        made = make(precedent.record.version)
        _require_same(spec, test_size, made.record, precedent)
        record = _write(spec, folder, made)
    elif record is None or recorded not in (None, record.sha256):
        download_missing(spec, raw)  # once, not for each version
        same = _as_recorded(make, spec.version, recorded) if recorded else None
        record = _write(spec, folder, same or make(spec.version))
    elif changed := changed_setting(record, spec, test_size) or _changed_source(record, spec, raw):
        version = spec.table_version or record.version
        if replace and not precedent:
            record = _write(spec, folder, make(spec.version))
        elif not (_is_quick_to_compare(spec, record) and make(version).record.sha256 == record.sha256):
            raise DataError(
                f"{folder} holds {spec.title} as it was prepared before, but {changed}. "
                "Undo the change, or choose another output folder."
            )
    hashes = record.file_hashes
    if missing := {name: sha256 for name, sha256 in hashes.items() if not (folder / name).is_file()}:
        if KEPT_IDS in hashes and KEPT_IDS not in missing:
            chosen = folder / KEPT_IDS
        _restore(folder, make(record.version, chosen), missing)
    _warn_of_machine_inputs(spec, folder)
    return record


def _require_same(spec: DatasetSpec, test_size: int, record: DatasetRecord, precedent: Precedent) -> None:
    if record.sha256 == precedent.record.sha256:
        return
    here, there = _telling_facts(record), _telling_facts(precedent.record)
    differences = "".join(
        f"  {fact} is {value} here, and {there.get(fact, 'unknown')} there\n"
        for fact, value in here.items()
        if there.get(fact) != value
    )
    if setting := changed_setting(precedent.record, spec, test_size):
        differences = f"  {setting}\n{differences}"
    raise DataError(
        f"{spec.title} gives other examples here than it did in {precedent.origin}:\n{differences}"
        "Use that run's files and settings, or choose the other datasets with --dataset."
    )


def _telling_facts(record: DatasetRecord) -> dict[str, str]:
    hashes = {source.name: source.sha256 for source in record.sources} | record.sha256
    counts = {f"{record.unit} read": record.rows_read, "examples kept": record.kept}
    facts = {f"the sha256 of {name}": sha256[:12] for name, sha256 in hashes.items()}
    return facts | {f"the number of {name}": f"{count:,}" for name, count in counts.items()}


def _as_recorded(
    make: Callable[[int], MadeDataset], newest: int, recorded: Mapping[str, str]
) -> MadeDataset | None:
    """The examples with these hashes, if any version gives them. One may refuse what an earlier one took."""
    for version in range(newest, 0, -1):
        try:
            made = make(version)
        except DataError:
            continue
        if made.record.sha256 == recorded:
            return made
    return None


def _is_quick_to_compare(spec: DatasetSpec, record: DatasetRecord) -> bool:
    """A file that was only sorted or saved again gives the same examples, but filtering it takes hours."""
    if spec.corpus is None:
        return "pool" in record.settings
    return bool(spec.files and record.settings.get("files") and not spec.runs_filter)


def _warn_of_machine_inputs(spec: DatasetSpec, folder: Path) -> None:
    if not (spec.pairs_from and spec.version > 1):
        return
    pairs = read_kept_ids(folder / KEPT_IDS).values()
    if count := sum(first > 0 for first, _ in pairs):
        log.warning(
            "%s: in %d of %d pairs, which an earlier version chose, the input is a machine paraphrase. "
            "They are kept. For human inputs only, use a new output folder%s.",
            *(spec.title, count, len(pairs), " and remove `kept_ids`" if spec.kept_ids else ""),
        )


def _write(spec: DatasetSpec, folder: Path, made: MadeDataset) -> DatasetRecord:
    record = made.record
    (folder / RECORD).unlink(missing_ok=True)
    for name in record.file_hashes:
        made.write(folder, name)
    write_text(folder / RECORD, record.model_dump_json(indent=2) + "\n")
    log.info("%s: %s", spec.title, _summary(record))
    return record


def _restore(folder: Path, made: MadeDataset, missing: dict[str, str]) -> None:
    """Make deleted files again, but only as they were, because results may depend on them."""
    for name, sha256 in missing.items():
        if made.record.file_hashes.get(name) != sha256:
            raise DataError(
                f"{folder / name} is missing, and its sources now give other examples than it held. "
                "Restore it, or choose another output folder."
            )
        made.write(folder, name)


def _summary(record: DatasetRecord) -> str:
    reasons = "; ".join(f"{count:,}: {reason}" for reason, count in record.dropped.items())
    counts = f"{record.train:,} for the pool and {record.test:,} for the test, of {record.rows_read:,}"
    return f"{counts} {record.unit}" + (f" (dropped {reasons})" if reasons else "")


def changed_setting(record: DatasetRecord, spec: DatasetSpec, test_size: int) -> str | None:
    """The first one that is not as it was when the record was made."""
    if spec.table_version not in (None, record.version):
        return f"`table_version` was {record.version} and is now {spec.table_version}"
    settings = data_settings(spec, record.version, test_size)
    if spec.kept_ids:  # the list alone settles the pairs, however it came about
        settings = {key: value for key, value in settings.items() if key not in ("filter", "max_pairs")}
    for key, now in (settings | {"prompt columns": settings.get("prompt columns")}).items():
        if (then := record.settings.get(key)) != now:
            return f"`{key}` was {_shown(key, then)} and is now {_shown(key, now)}"
    if spec.kept_ids and text_sha256(normalized_kept_ids(spec.kept_ids)) != record.kept_ids_sha256:
        return f"`kept_ids` ({spec.kept_ids}) lists other pairs"
    if not spec.kept_ids and record.pairs_from == "kept_ids":
        return "`kept_ids` was set and now is not"
    return None


def _changed_source(record: DatasetRecord, spec: DatasetSpec, raw: Path | None) -> str | None:
    """Downloads nothing."""
    if spec.corpus is None:
        tables = tables_in(spec.pool) + tables_in(spec.test)
        files = [(table, now) for table in tables for now in table_records(table)]
        if len(files) != len(record.sources):
            return f"it was read from {', '.join(source.name for source in record.sources)}"
        pairs = zip(record.sources, files, strict=True)
        compared = [(then, now) for then, (table, now) in pairs if not isinstance(table, HubTable)]
    else:
        # The cache is shared, and what another study has downloaded since is no change to this one.
        sources = find_corpus(spec, spec.corpus, raw, cached=False).records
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


def _shown(key: str, value: Any) -> str:
    if key == "files" or value is None:
        return "set" if value else "not set"
    return json.dumps(value, ensure_ascii=False)
