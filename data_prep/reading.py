"""From a dataset's sources to its rows, through its reader and, for paraphrase corpora, the filter."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.corpora.corpus import Reader
from data_prep.corpora.rows import CorpusRow, SentenceCluster, Tally, content_id
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.members import Member
from data_prep.fetch.releases import Split
from data_prep.fetch.sources import Source
from data_prep.fetch.tables import fetch_table
from data_prep.hashing import short_hash, source_sha256, text_sha256
from data_prep.paraphrases.filter import ClusterScorer, filtered_pairs, unfiltered_pairs
from data_prep.paraphrases.kept_ids import listed_pairs, read_kept_ids
from data_prep.prepared import SourceRecord
from data_prep.spec import DatasetSpec
from data_prep.splits import usable
from data_prep.tables.examples import read_table_examples
from data_prep.tables.locations import HubTable, OneTable, UrlTable, local_files, tables_in


@dataclass(frozen=True)
class Contents:
    sources: list[SourceRecord]
    rows: list[CorpusRow]
    test: list[CorpusRow] | None  # None if the split is left to us
    tally: Tally


def read_corpus(spec: DatasetSpec, sources: Sequence[Source]) -> Contents:
    read, tally = _reader(spec), Tally()
    rows = usable(read(_members(sources, "train"), tally), tally)
    if spec.corpus and spec.corpus.make_pool:
        rows = spec.corpus.make_pool(rows)
    test_members = _members(sources, "test")
    test = usable(read(test_members, tally), tally) if test_members else None
    return Contents([source.record for source in sources], rows, test, tally)


def read_paraphrases(
    spec: DatasetSpec, sources: Sequence[Source], score_clusters: ClusterScorer, version: int | None = None
) -> Contents:
    tally, limit, version = Tally(), spec.pair_limit, version or spec.version
    records = [source.record for source in sources]

    def clusters(only: Collection[str] | None = None) -> Iterable[SentenceCluster]:
        found = _reader(spec)(_members(sources, "train"), tally, wanted=limit or 1, only=only)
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


def read_tables(spec: DatasetSpec, raw: Path | None = None, version: int | None = None) -> Contents:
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


def table_records(table: OneTable, examples: Sequence[Example] = ()) -> list[SourceRecord]:
    """One record for each of the table's files."""
    if isinstance(table, HubTable | UrlTable):
        return [table_record(table, examples)]
    return [table_record(file) for file in local_files(table)]


def table_record(table: Path | HubTable | UrlTable, examples: Sequence[Example] = ()) -> SourceRecord:
    if isinstance(table, Path):
        return SourceRecord(name=table.name, sha256=source_sha256(table))
    if isinstance(table, UrlTable):
        return SourceRecord(name=table.file_name, address=table.public_url, sha256=table.sha256, pinned=True)
    # A Hub table is not one file, so its hash is that of the examples.
    content = "".join(f"{example.id} {content_id(example)}\n" for example in examples)
    return SourceRecord(name=f"{table.hub} ({table.split})", sha256=text_sha256(content))


def _reader(spec: DatasetSpec) -> Reader:
    if spec.corpus is None or spec.corpus.read is None:
        raise DataError(f"{spec.title} has no reader; give its Corpus one as `read`")
    return spec.corpus.read


def _members(sources: Sequence[Source], split: Split) -> list[Member]:
    return [member for source in sources for its_split, member in source.members if its_split == split]
