"""From a dataset's sources to its rows, through its reader and, for paraphrase corpora, the filter."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.corpora.corpus import Corpus, Split
from data_prep.corpora.rows import CorpusRow, SentenceCluster, Tally
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import Source, fetch_table, find_sources, table_records
from data_prep.files import Member
from data_prep.hashing import short_hash
from data_prep.paraphrases import ClusterScorer, filtered_pairs, listed_pairs, read_kept_ids, unfiltered_pairs
from data_prep.prepared import SourceRecord
from data_prep.spec import DatasetSpec
from data_prep.splits import usable
from data_prep.tables.columns import read_table_examples
from data_prep.tables.locations import UrlTable, tables_in

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contents:
    sources: list[SourceRecord]
    rows: list[CorpusRow]
    test: list[CorpusRow] | None  # None if the split is left to us
    tally: Tally


def read_dataset(
    spec: DatasetSpec, raw: Path | None, score_clusters: ClusterScorer, version: int
) -> Contents:
    """The rows as that `version` of the rules makes them. Downloads the files that are missing."""
    corpus = spec.corpus
    if corpus is None:
        return _read_tables(spec, raw, version)
    sources = find_sources(spec, raw, fetch=True)
    log.info("preparing %s", spec.title)
    if corpus.filtered:
        return _read_paraphrases(spec, corpus, sources, score_clusters, version)
    return _read_corpus(corpus, sources)


def _read_corpus(corpus: Corpus, sources: Sequence[Source]) -> Contents:
    tally = Tally()
    rows = usable(corpus.read(_members(sources, "train"), tally), tally)
    if corpus.make_pool:
        rows = corpus.make_pool(rows)
    test_members = _members(sources, "test")
    test = usable(corpus.read(test_members, tally), tally) if test_members else None
    return Contents([source.record for source in sources], rows, test, tally)


def _read_paraphrases(
    spec: DatasetSpec, corpus: Corpus, sources: Sequence[Source], score_clusters: ClusterScorer, version: int
) -> Contents:
    tally, limit = Tally(), spec.pair_limit
    records = [source.record for source in sources]

    def clusters(only: Collection[str] | None = None) -> Iterable[SentenceCluster]:
        found = corpus.read(_members(sources, "train"), tally, wanted=limit or 1, only=only)
        return found if version > 1 else (replace(cluster, first_is_input=False) for cluster in found)

    if spec.kept_ids:
        listed = read_kept_ids(spec.kept_ids)
        pairs = listed_pairs(clusters(listed), listed, spec.kept_ids)
    elif spec.filter:
        key = short_hash(*(record.sha256 for record in records), *sorted(spec.members))
        journal = cache_folder() / f"filter-{version}" / f"{spec.name}-{key}.jsonl"
        pairs = filtered_pairs(
            clusters(), score_clusters, tally, limit=limit, journal_path=journal, title=spec.title
        )
    else:
        pairs = unfiltered_pairs(clusters(), tally, limit=limit)
    rest = tally.read - tally.dropped.total() - len(pairs)
    tally.drop("not in kept_ids" if spec.kept_ids else "beyond max_pairs", rest)
    return Contents(records, [CorpusRow(pair) for pair in pairs], None, tally)


def _read_tables(spec: DatasetSpec, raw: Path | None, version: int) -> Contents:
    tally, sources, sides = Tally(), [], []
    for tables in filter(None, map(tables_in, (spec.pool, spec.test))):
        local = tuple(fetch_table(spec, t, raw) if isinstance(t, UrlTable) else t for t in tables)
        examples = read_table_examples(
            local, spec.resolved_task, spec.columns, alphabetical=version == 1, tally=tally
        )
        tally.read += len(examples)
        sides.append(usable(map(CorpusRow, examples), tally))
        sources += [record for table in tables for record in table_records(table, examples)]
    return Contents(sources, sides[0], sides[1] if len(sides) > 1 else None, tally)


def _members(sources: Sequence[Source], split: Split) -> list[Member]:
    return [member for source in sources for its_split, member in source.members if its_split == split]
