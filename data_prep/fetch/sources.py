"""Find a dataset's files: named in the study, under --raw, in the cache, or else upstream."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from urllib.parse import urlsplit

from data_prep import hashing
from data_prep.corpora.corpus import HUB, Corpus, Release, ReleasePart, Split, in_archive, in_folder
from data_prep.corpora.rows import content_id
from data_prep.errors import DataError, DownloadFailedError
from data_prep.examples import Example
from data_prep.fetch.cache import DownloadError, WrongAddressError, cache_folder, download, source_sha256
from data_prep.files import Member
from data_prep.prepared import SourceRecord
from data_prep.spec import DatasetSpec
from data_prep.tables.locations import HubTable, OneTable, UrlTable, local_files

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """A file on disk, and the members to read from it."""

    record: SourceRecord
    members: tuple[tuple[Split, Member], ...]


def find_sources(spec: DatasetSpec, raw: Path | None, *, fetch: bool) -> list[Source]:
    """The sources of a built-in dataset. Without `fetch`, only those that are on this machine."""
    corpus = spec.corpus
    assert corpus is not None
    if spec.files:
        return [source for path in dict.fromkeys(spec.files) for source in _own_copy(corpus, path)]
    if corpus.embedded:
        return _own_copy(corpus, _embedded(corpus.embedded))
    sources: list[Source] = []
    for release in corpus.releases:
        found = _on_disk(corpus, release, raw) or (_fetched(corpus, release, raw) if fetch else {})
        sources += _upstream(corpus, release, found, warn=fetch)
    return sources


def embedded_paraphrases() -> Path:
    return _embedded("paraphrases.jsonl")


def missing_on_request(spec: DatasetSpec, raw: Path | None) -> str | None:
    """How to get the dataset, if it is given out on request and is not here."""
    for corpus, release in _missing(spec, raw):
        if release.address is None:
            return _how_to_request(corpus, release, raw)
    return None


def needs_download(spec: DatasetSpec, raw: Path | None) -> list[str]:
    tables = [table.file_name for table in spec.url_tables if not table_on_disk(spec, table, raw)]
    return tables + [release.name for _, release in _missing(spec, raw) if release.address]


def _embedded(name: str) -> Path:
    return Path(str(resources.files("data_prep") / "embedded" / name))


def _missing(spec: DatasetSpec, raw: Path | None) -> list[tuple[Corpus, Release]]:
    corpus = spec.corpus
    if corpus is None or spec.files:
        return []
    return [(corpus, release) for release in corpus.releases if not _on_disk(corpus, release, raw)]


def _own_copy(corpus: Corpus, path: Path) -> list[Source]:
    parts = tuple(part for release in corpus.releases for part in release.parts)
    members = [Member(path)]
    if path.is_dir() or path.suffix.lower() == ".zip":
        members = list((in_folder if path.is_dir() else in_archive)(path, parts).values())
    if not members:
        raise DataError(f"{path} holds none of {corpus.title}'s files: {_names(parts)}")
    return [
        Source(
            SourceRecord(name=file.name, sha256=source_sha256(file)),
            tuple(("train", member) for member in members if member.file == file),
        )
        for file in dict.fromkeys(member.file for member in members)
    ]


def _upstream(
    corpus: Corpus, release: Release, found: dict[ReleasePart, Member], warn: bool
) -> Iterator[Source]:
    for file in dict.fromkeys(member.file for member in found.values()):
        parts = [part for part, member in found.items() if member.file == file]
        is_release = file.name == Path(release.name).name
        name = release.name if is_release else str(Path(parts[0].name).with_name(file.name))
        published = _published(corpus, release) if is_release else None
        sha256 = source_sha256(file)
        address = release.fallback if file.parent == _fallbacks(corpus) else release.address
        if published not in (None, sha256) and not release.fallback:
            raise DataError(
                f"{file} is not the published file: its sha256 is {sha256}, not {published}. Delete it to "
                "have it downloaded again or, if it is your own version, name it with `files = [...]`."
            )
        if warn and sha256 != published and (published or address != release.address):
            log.warning(
                "%s: using %s, which may differ from the pinned revision. Its sha256, %s, is recorded.",
                *(corpus.title, file, sha256),
            )
        record = SourceRecord(name=name, address=address, sha256=sha256, pinned=sha256 == published)
        yield Source(record, tuple((part.split, found[part]) for part in parts))


def _published(corpus: Corpus, release: Release) -> str | None:
    return hashing.published_hashes().get(f"raw/{corpus.folder}/{release.name}")


def _cached(corpus: Corpus) -> Path:
    return cache_folder() / "raw" / corpus.folder


def _fallbacks(corpus: Corpus) -> Path:
    """Files from a fallback address are kept apart, so that later studies also record their origin."""
    return _cached(corpus) / "main"


def _copies(corpus: Corpus, release: Release, raw: Path | None) -> Iterator[dict[ReleasePart, Member]]:
    """What each place has of the release, the user's places first."""
    places = dict.fromkeys((raw / corpus.name, raw / corpus.folder, raw) if raw else ())
    for place in (*places, _cached(corpus), _fallbacks(corpus)):
        if release.is_archive and (place / release.name).is_file():
            yield _from_archive(place / release.name, release)
        yield in_folder(place, release.parts)
        yield in_folder(place / Path(release.name).stem, release.parts)  # where desktops unpack an archive


def _from_archive(archive: Path, release: Release) -> dict[ReleasePart, Member]:
    found = in_archive(archive, release.parts)
    if lacking := tuple(part for part in release.parts if part not in found):
        raise DataError(
            f"{archive} lacks {_names(lacking)}. To use a part of a release, name it with `files = [...]`."
        )
    return found


def _on_disk(corpus: Corpus, release: Release, raw: Path | None) -> dict[ReleasePart, Member]:
    return next((copy for copy in _copies(corpus, release, raw) if len(copy) == len(release.parts)), {})


def _fetched(corpus: Corpus, release: Release, raw: Path | None) -> dict[ReleasePart, Member]:
    if release.address is None:
        raise DataError(_how_to_request(corpus, release, raw))
    address = release.address
    try:
        try:
            download(mirrored(address), _cached(corpus) / release.name, _published(corpus, release))
        except WrongAddressError as error:
            if not release.fallback:
                raise
            log.warning(
                "%s: could not use %s: %s. Trying the main branch.", corpus.title, mirrored(address), error
            )
            address = release.fallback
            download(mirrored(address), _fallbacks(corpus) / release.name, None)
    except DownloadError as error:
        raise DownloadFailedError(
            f"{corpus.title}: could not download {mirrored(address)}: {error}. "
            f"Fetch it another way and {_where_to_put(corpus, release, raw)}"
        ) from error
    return _on_disk(corpus, release, raw)


def _how_to_request(corpus: Corpus, release: Release, raw: Path | None) -> str:
    return (
        f"{corpus.title} is given out on request: the README of {corpus.request_at} "
        f"says how to ask. When you have the archive, {_where_to_put(corpus, release, raw)}"
    )


def _where_to_put(corpus: Corpus, release: Release, raw: Path | None) -> str:
    place = Path(corpus.folder, release.name)
    advice = f"save it as {raw / place}." if raw else f"save it as DIR/{place} and pass --raw DIR."
    if partial := max(_copies(corpus, release, raw), key=len):
        lacking = tuple(part for part in release.parts if part not in partial)
        advice += f" Your unpacked copy, with {next(iter(partial.values()))}, lacks {_names(lacking)}."
    return f"{advice} To use only the files that you have, name them in the study with `files = [...]`."


def _names(parts: tuple[ReleasePart, ...]) -> str:
    return ", ".join(part.name for part in parts)


def table_on_disk(spec: DatasetSpec, table: UrlTable, raw: Path | None) -> Path | None:
    places = [*_under_raw(spec, table, raw), _cached_table(table)]
    return next((path for path in places if path.is_file() and source_sha256(path) == table.sha256), None)


def fetch_table(spec: DatasetSpec, table: UrlTable, raw: Path | None) -> Path:
    if found := table_on_disk(spec, table, raw):
        return found
    if raw and (path := _under_raw(spec, table, raw)[0]).is_file():
        raise DataError(
            f"{path} is not the file of {table.url}: its sha256 is {source_sha256(path)}, "
            f"not {table.sha256}. Delete it to have the file downloaded, or correct the hash in the study."
        )
    _cached_table(table).unlink(missing_ok=True)  # it can only be a damaged copy
    try:
        download(mirrored(table.url), _cached_table(table), table.sha256)
    except DownloadError as error:
        place = _under_raw(spec, table, raw or Path("DIR"))[0]
        raise DownloadFailedError(
            f"{spec.title}: could not download {mirrored(table.url)}: {error}. Check the url and the sha256 "
            f"in the study, or fetch the file another way and save it as {place}"
            + ("." if raw else " and pass --raw DIR.")
        ) from error
    return _cached_table(table)


def _under_raw(spec: DatasetSpec, table: UrlTable, raw: Path | None) -> list[Path]:
    """Where a dataset has two files of one name, each gets a folder that is named after its hash."""
    if raw is None:
        return []
    namesakes = {other.sha256 for other in spec.url_tables if other.file_name == table.file_name}
    folder = table.sha256[:8] if len(namesakes) > 1 else ""
    return [raw / spec.name / folder / table.file_name, raw / table.file_name]


def _cached_table(table: UrlTable) -> Path:
    return cache_folder() / "raw" / "tables" / table.sha256 / table.file_name


def table_records(table: OneTable, examples: Sequence[Example] = ()) -> list[SourceRecord]:
    """One record for each of the table's files."""
    if isinstance(table, UrlTable):
        return [
            SourceRecord(name=table.file_name, address=table.public_url, sha256=table.sha256, pinned=True)
        ]
    if isinstance(table, HubTable):  # it is not one file, so its hash is that of the examples
        content = "".join(f"{example.id} {content_id(example)}\n" for example in examples)
        return [SourceRecord(name=f"{table.hub} ({table.split})", sha256=hashing.text_sha256(content))]
    return [SourceRecord(name=file.name, sha256=source_sha256(file)) for file in local_files(table)]


def mirrored(address: str) -> str:
    """The address to ask: $AL4NLG_MIRROR stands in for every host, and $HF_ENDPOINT for the Hub."""
    base = os.environ.get("AL4NLG_MIRROR")
    if not base and address.startswith(HUB):
        base = os.environ.get("HF_ENDPOINT")
    return base.rstrip("/") + urlsplit(address).path if base else address
