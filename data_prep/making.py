"""Make a dataset in memory: read its sources, filter a paraphrase corpus, split the rows and count them."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from data_prep.atomic import write_text
from data_prep.corpora.corpus import Corpus
from data_prep.corpora.rows import CorpusRow, SentenceCluster, Tally
from data_prep.errors import DataError, DownloadFailedError
from data_prep.examples import Example, examples_sha256, write_examples
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import (
    CorpusFiles,
    download_missing,
    find_corpus,
    table_file,
    table_records,
    wrong_release,
)
from data_prep.hashing import short_hash, text_sha256
from data_prep.paraphrases import (
    ClusterScorer,
    filtered_pairs,
    format_kept_ids,
    listed_pairs,
    read_kept_ids,
    unfiltered_pairs,
)
from data_prep.prepared import KEPT_IDS, TEST, TRAIN, DatasetRecord, SourceRecord
from data_prep.spec import DatasetSpec
from data_prep.splits import split, usable
from data_prep.tables.locations import HubTable, TableSource, UrlTable, tables_in
from data_prep.tables.rows import read_table_examples

log = logging.getLogger(__name__)

_LEAST_SHARE = 0.99  # of a release's rows. A download with fewer is cut off, not just corrected upstream.


@dataclass(frozen=True)
class MadeDataset:
    record: DatasetRecord
    splits: dict[str, list[Example]]  # by the name of their file
    kept_ids: str  # empty unless the corpus is filtered

    def write(self, folder: Path, name: str) -> None:
        """Write one of the files whose hashes the record holds."""
        if name == KEPT_IDS:
            write_text(folder / name, self.kept_ids)
        else:
            write_examples(folder / name, self.splits[name])


@dataclass(frozen=True)
class _Unsplit:
    sources: list[SourceRecord]
    rows: list[CorpusRow]
    test: list[CorpusRow] | None  # None if the split is left to us


def make_dataset(
    spec: DatasetSpec,
    version: int,
    test_size: int,
    raw: Path | None,
    score_clusters: ClusterScorer,
    chosen: Path | None = None,
) -> MadeDataset:
    """The dataset as that `version` of the rules makes it. Downloads the files that are missing.

    `chosen` lists the pairs that these very settings have given before, so that nothing is filtered.
    """
    download_missing(spec, raw)
    corpus, tally, kept_ids, upstream = spec.corpus, Tally(), "", False
    if corpus is None:
        read = _read_tables(spec, raw, version, tally)
    else:
        files = find_corpus(spec, corpus, raw)
        log.info("preparing %s", spec.title)
        if corpus.filtered:
            listing = spec.model_copy(update={"kept_ids": chosen}) if chosen else spec
            read = _read_paraphrases(listing, corpus, files, score_clusters, version, tally)
            kept_ids = format_kept_ids(row.example.id for row in read.rows)
        else:
            read = _read_corpus(corpus, files, tally)
        upstream = _is_upstream(spec, corpus, files, tally.read)
    task, near_copies = spec.task_as_of(version), corpus is None and version >= 3
    train, test = split(
        read.rows, read.test, tally, seed=spec.name, test_size=test_size, task=task, near_copies=near_copies
    )
    if not (train and test):
        reasons = "".join(f"; {count:,} dropped: {reason}" for reason, count in tally.dropped.items())
        fault = f"an empty {'test set' if train else 'pool'} ({tally.read:,} read{reasons})"
        if corpus and files.are_downloads:
            raise wrong_release(corpus, f"the download gives {fault}", files.paths)
        raise DataError(
            f"{spec.title} has {fault}. The pool and the test set each need an input that the other lacks."
        )
    record = DatasetRecord(
        upstream=upstream,
        licence=corpus.licence if corpus else "not stated",
        sources=read.sources,
        unit=corpus.unit if corpus else "examples",
        rows_read=tally.read,
        dropped=dict(sorted(tally.dropped.items())),
        kept=len(train) + len(test),
        train=len(train),
        test=len(test),
        paper_count=corpus.paper_count if corpus else None,
        sha256={TRAIN: examples_sha256(train), TEST: examples_sha256(test)},
        split="ours" if read.test is None else "given",
        pairs_from=spec.pairs_from,
        kept_ids_sha256=text_sha256(kept_ids) if kept_ids else None,
        settings=data_settings(spec, version, test_size) | ({"version": version} if version > 1 else {}),
    )
    return MadeDataset(record, {TRAIN: train, TEST: test}, kept_ids)


def _is_upstream(spec: DatasetSpec, corpus: Corpus, files: CorpusFiles, rows: int) -> bool:
    """A part of a release is taken only if the user has supplied it."""
    if not files.are_releases or spec.members:
        return False
    if corpus.rows is None or corpus.rows == rows:
        return True
    if files.are_downloads and rows < _LEAST_SHARE * corpus.rows:
        raise wrong_release(corpus, f"the download has {rows:,} rows, not {corpus.rows:,}", files.paths)
    log.warning(
        "%s has %d rows here and %d upstream, so it is recorded as not the upstream release",
        *(spec.title, rows, corpus.rows),
    )
    return False


def data_settings(spec: DatasetSpec, version: int, test_size: int) -> dict[str, Any]:
    """The settings that shape the examples, as JSON. Files count by their content, which is kept apart."""
    settings: dict[str, Any] = {"name": spec.name, "test_size": test_size}
    if spec.corpus is None:
        settings |= {"pool": _table(spec.pool), "test": _table(spec.test), "task": spec.task}
        settings["columns"] = spec.model_dump(mode="json")["columns"]
        if (task := spec.task_as_of(version)).extra_fields or task.fields[0] not in ("input", "context"):
            settings["prompt columns"] = [*task.fields, *sorted(task.extra_fields)]
    else:
        settings |= {"files": bool(spec.files), "members": sorted(spec.members) or None}
        if spec.corpus.filtered:
            settings |= {"filter": spec.filter, "max_pairs": spec.pair_limit}
    return settings


def _table(table: TableSource | None) -> Any:
    if isinstance(table, tuple):
        return [_table(each) for each in table]
    return table.model_dump() if isinstance(table, HubTable) else table and "a file"


def _read_corpus(corpus: Corpus, files: CorpusFiles, tally: Tally) -> _Unsplit:
    rows = usable(files.read(corpus, "train", tally), tally)
    if corpus.make_pool:
        rows = corpus.make_pool(rows)
    test = usable(files.read(corpus, "test", tally), tally) if files.members["test"] else None
    return _Unsplit(files.records, rows, test)


def _read_paraphrases(
    spec: DatasetSpec, corpus: Corpus, files: CorpusFiles, scorer: ClusterScorer, version: int, tally: Tally
) -> _Unsplit:
    limit = spec.pair_limit

    def clusters(only: Collection[str] | None = None) -> Iterable[SentenceCluster]:
        found = files.read(corpus, "train", tally, wanted=limit or 1, only=only)
        return found if version > 1 else (replace(cluster, first_is_input=False) for cluster in found)

    if spec.kept_ids:
        listed = read_kept_ids(spec.kept_ids)
        pairs = listed_pairs(clusters(listed), listed, spec.kept_ids)
    elif spec.filter:
        key = short_hash(*(record.sha256 for record in files.records), *sorted(spec.members))
        journal = cache_folder() / f"filter-{version}" / f"{spec.name}-{key}.jsonl"
        pairs = filtered_pairs(clusters(), scorer, tally, limit=limit, journal_path=journal, title=spec.title)
    else:
        pairs = unfiltered_pairs(clusters(), tally, limit=limit)
    rest = tally.read - tally.dropped.total() - len(pairs)
    tally.drop("not in kept_ids" if spec.kept_ids else "beyond max_pairs", rest)
    return _Unsplit(files.records, [CorpusRow(pair) for pair in pairs], None)


def _read_tables(spec: DatasetSpec, raw: Path | None, version: int, tally: Tally) -> _Unsplit:
    sources, sides = [], []
    for tables in filter(None, map(tables_in, (spec.pool, spec.test))):
        local = tuple(table_file(spec, t, raw) if isinstance(t, UrlTable) else t for t in tables)
        try:
            examples = read_table_examples(
                local, spec.task_as_of(version), spec.columns, alphabetical=version == 1, tally=tally
            )
        except DataError as error:
            fetched = [str(table_file(spec, t, raw)) for t in tables if isinstance(t, UrlTable)]
            if not fetched:
                raise
            raise DownloadFailedError(
                f"{spec.title}: {str(error).rstrip('.')}. If the address did not give the table that you "
                f"meant, correct its url and sha256 in the study, and delete {' or '.join(fetched)}."
            ) from error
        tally.read += len(examples)
        sides.append(usable(map(CorpusRow, examples), tally))
        sources += [record for table in tables for record in table_records(table, examples)]
    return _Unsplit(sources, sides[0], sides[1] if len(sides) > 1 else None)
