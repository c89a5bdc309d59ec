"""Find a built-in dataset's files: named in the study, under --raw, in the cache, or else upstream."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from data_prep import hashing
from data_prep.corpora.corpus import Corpus
from data_prep.errors import DataError, DownloadFailedError
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.download import DownloadError, WrongAddressError, download, mirrored
from data_prep.fetch.members import Member, in_archive, in_folder
from data_prep.fetch.releases import Release, ReleasePart, Split
from data_prep.fetch.tables import table_on_disk
from data_prep.prepared import SourceRecord
from data_prep.spec import DatasetSpec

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
            SourceRecord(name=file.name, sha256=hashing.source_sha256(file)),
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
        sha256 = hashing.source_sha256(file)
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
            download(address, _cached(corpus) / release.name, _published(corpus, release))
        except WrongAddressError as error:
            if not release.fallback:
                raise
            log.warning(
                "%s: could not use %s: %s. Trying the main branch.", corpus.title, mirrored(address), error
            )
            download(address := release.fallback, _fallbacks(corpus) / release.name, None)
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
