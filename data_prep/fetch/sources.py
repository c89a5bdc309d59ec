"""Find a dataset's files: named in the study, under --raw, in the cache, or else upstream."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from data_prep import hashing
from data_prep.corpora.corpus import (
    HUB,
    MAIN_BRANCH,
    Corpus,
    Release,
    ReleasePart,
    Split,
    in_archive,
    in_folder,
)
from data_prep.corpora.rows import Tally, content_id
from data_prep.errors import DataError, DownloadFailedError
from data_prep.examples import Example
from data_prep.fetch.cache import cache_folder, source_sha256
from data_prep.fetch.download import download, served_revision
from data_prep.files import Member
from data_prep.prepared import SourceRecord
from data_prep.spec import DatasetSpec
from data_prep.tables.locations import HubTable, OneTable, UrlTable, local_files

_OLDER_DOWNLOADS = "main"  # where earlier releases kept the files from a main branch


@dataclass(frozen=True)
class _Missing:
    """A corpus's release, or a table that is given by its address, that is not on this machine."""

    name: str
    address: str | None  # None if it is given out on request
    sha256: str | None
    cached: Path
    advice: str  # how the user can supply it


def needs_download(spec: DatasetSpec, raw: Path | None) -> list[str]:
    return [file.name for file in _missing(spec, raw) if file.address]


def missing_on_request(spec: DatasetSpec, raw: Path | None) -> str | None:
    """How to get the dataset, if it is given out on request and is not here."""
    return next((file.advice for file in _missing(spec, raw) if file.address is None), None)


def wrong_download(spec: DatasetSpec, raw: Path | None) -> str | None:
    """What is wrong with the dataset's upstream files, as far as hashes, names and first rows show."""
    try:
        for table in spec.url_tables:
            table_file(spec, table, raw)
        if (corpus := spec.corpus) and corpus.releases and not spec.files:
            files = find_corpus(spec, corpus, raw)
            for split in files.members if corpus.rows else ():  # the others have hashes or are archives
                next(files.read(corpus, split, Tally()), None)
    except DownloadFailedError as error:
        return str(error)
    return None


def download_missing(spec: DatasetSpec, raw: Path | None) -> None:
    for file in _missing(spec, raw):
        if file.address is None:
            raise DataError(file.advice)
        try:
            download(mirrored(file.address), file.cached, file.sha256)
        except DownloadFailedError as error:
            raise DownloadFailedError(f"{spec.title}: {error}. {file.advice}") from error


def mirrored(address: str) -> str:
    """The address to ask: $AL4NLG_MIRROR stands in for every host, and $HF_ENDPOINT for the Hub."""
    base = os.environ.get("AL4NLG_MIRROR")
    if not base and address.startswith(HUB):
        base = os.environ.get("HF_ENDPOINT")
    return base.rstrip("/") + urlsplit(address).path if base else address


def _missing(spec: DatasetSpec, raw: Path | None) -> Iterator[_Missing]:
    """A wrong file is not missing. It fails its dataset when it is read."""
    for table in spec.url_tables:
        with suppress(DownloadFailedError):
            if not _is_copy(path := table_file(spec, table, raw), table):
                advice = "Check the url and the sha256 in the study, or fetch the file another way and "
                advice += _save_as(_table_place(spec, table), raw)
                yield _Missing(table.file_name, table.url, table.sha256, path, advice)
    if (corpus := spec.corpus) and not spec.files:
        for release in corpus.releases:
            with suppress(DownloadFailedError):
                if not _on_disk(corpus, release, _places(corpus, raw)):
                    sha256, cached = _published(corpus, release), _cached(corpus) / release.name
                    advice = _how_to_supply(corpus, release, raw)
                    yield _Missing(release.name, release.address, sha256, cached, advice)


def _save_as(place: Path, raw: Path | None) -> str:
    return f"save it as {raw / place}." if raw else f"save it as DIR/{place} and pass --raw DIR."


@dataclass
class CorpusFiles:
    """The members to read for each split, and a record of each file on disk that holds some."""

    records: list[SourceRecord] = field(default_factory=list)
    members: dict[Split, list[Member]] = field(default_factory=lambda: {"train": [], "test": []})
    are_releases: bool = True  # rather than files that the study names

    @property
    def paths(self) -> list[Path]:
        return [member.file for members in self.members.values() for member in members]

    @property
    def are_downloads(self) -> bool:
        return self.are_releases and all(map(_is_download, self.paths))

    def read(self, corpus: Corpus, split: Split, tally: Tally, **options: Any) -> Iterator[Any]:
        members = self.members[split]
        with _blaming(corpus, *(member.file for member in members)) if self.are_releases else nullcontext():
            yield from corpus.read(members, tally, **options)


@contextmanager
def _blaming(corpus: Corpus, *files: Path) -> Iterator[None]:
    """A release that cannot be used fails only its own dataset, whoever has fetched it."""
    try:
        yield
    except DataError as error:
        raise wrong_release(corpus, str(error), files) from error


def wrong_release(corpus: Corpus, fault: str, files: Sequence[Path]) -> DownloadFailedError:
    downloads = " and ".join(str(file) for file in dict.fromkeys(files) if _is_download(file))
    remedy = f"Delete {downloads} to have it downloaded again" if downloads else "Fetch it again"
    return DownloadFailedError(
        f"{corpus.title}: {fault.rstrip('.')}. {remedy}. "
        "To use another version or a part of a release, name it with `files = [...]`."
    )


def _is_download(file: Path) -> bool:
    return file.is_relative_to(cache_folder() / "raw")


def find_corpus(spec: DatasetSpec, corpus: Corpus, raw: Path | None, *, cached: bool = True) -> CorpusFiles:
    """What this machine has of a built-in dataset, with or without what is `cached`."""
    own = [corpus.embedded] if corpus.embedded else spec.files
    files = CorpusFiles(are_releases=not own)
    if own:
        for path in dict.fromkeys(own):
            members = _own_copy(corpus, path)
            files.members["train"] += members
            files.records += map(_file_record, dict.fromkeys(member.file for member in members))
        return files
    for release in corpus.releases:
        first_parts: dict[Path, ReleasePart] = {}
        for part, member in _on_disk(corpus, release, _places(corpus, raw, cached=cached)).items():
            files.members[part.split].append(member)
            first_parts.setdefault(member.file, part)
        files.records += (_release_record(corpus, release, *found) for found in first_parts.items())
    return files


def _own_copy(corpus: Corpus, path: Path) -> list[Member]:
    if not path.is_dir() and path.suffix.lower() != ".zip":
        return [Member(path)]
    parts = tuple(part for release in corpus.releases for part in release.parts)
    if found := (in_folder if path.is_dir() else in_archive)(path, parts):
        return list(found.values())
    raise DataError(f"{path} holds none of {corpus.title}'s files: {_names(parts)}")


def _file_record(file: Path) -> SourceRecord:
    return SourceRecord(name=file.name, sha256=source_sha256(file))


def _release_record(corpus: Corpus, release: Release, file: Path, part: ReleasePart) -> SourceRecord:
    """`file` is the release as it was published, or else its unpacked `part`."""
    is_release = file.name == Path(release.name).name
    name = release.name if is_release else str(Path(part.name).with_name(file.name))
    published = _published(corpus, release) if is_release else None
    sha256 = source_sha256(file)
    if published not in (None, sha256):
        fault = f"{file} is not the published file: its sha256 is {sha256}, not {published}"
        raise wrong_release(corpus, fault, [file])
    address = release.address
    if address and (revision := served_revision(file)):
        address = address.replace(MAIN_BRANCH, f"/resolve/{revision}/")
    return SourceRecord(name=name, address=address, sha256=sha256, pinned=sha256 == published)


def _published(corpus: Corpus, release: Release) -> str | None:
    return hashing.published_hashes().get(f"raw/{corpus.folder}/{release.name}")


def _cached(corpus: Corpus) -> Path:
    return cache_folder() / "raw" / corpus.folder


def _places(corpus: Corpus, raw: Path | None, *, cached: bool = True) -> list[Path]:
    """The user's come first."""
    own = list(dict.fromkeys((raw / corpus.name, raw / corpus.folder, raw))) if raw else []
    return [*own, _cached(corpus), _cached(corpus) / _OLDER_DOWNLOADS] if cached else own


def _copies(corpus: Corpus, release: Release, places: list[Path]) -> Iterator[dict[ReleasePart, Member]]:
    """What each place has of the release."""
    for place in places:
        if release.is_archive and (place / release.name).is_file():
            yield _from_archive(corpus, place / release.name, release)
        yield in_folder(place, release.parts)
        yield in_folder(place / Path(release.name).stem, release.parts)  # where desktops unpack an archive


def _from_archive(corpus: Corpus, archive: Path, release: Release) -> dict[ReleasePart, Member]:
    with _blaming(corpus, archive):
        found = in_archive(archive, release.parts)
    if lacking := tuple(part for part in release.parts if part not in found):
        raise wrong_release(corpus, f"{archive} lacks {_names(lacking)}", [archive])
    return found


def _on_disk(corpus: Corpus, release: Release, places: list[Path]) -> dict[ReleasePart, Member]:
    return next((copy for copy in _copies(corpus, release, places) if len(copy) == len(release.parts)), {})


def _how_to_supply(corpus: Corpus, release: Release, raw: Path | None) -> str:
    advice = "Fetch it another way and "
    if release.address is None:
        advice = (
            f"{corpus.title} is given out on request: the README of {corpus.request_at} "
            "says how to ask. When you have the archive, "
        )
    advice += _save_as(Path(corpus.folder, release.name), raw)
    if partial := max(_copies(corpus, release, _places(corpus, raw)), key=len):
        lacking = tuple(part for part in release.parts if part not in partial)
        advice += f" Your unpacked copy, with {next(iter(partial.values()))}, lacks {_names(lacking)}."
    return f"{advice} To use only the files that you have, name them in the study with `files = [...]`."


def _names(parts: tuple[ReleasePart, ...]) -> str:
    return ", ".join(part.name for part in parts)


def table_file(spec: DatasetSpec, table: UrlTable, raw: Path | None) -> Path:
    """The user's copy of a table that is given by its address, or else its place in the cache."""
    cached = cache_folder() / "raw" / "tables" / table.sha256 / table.file_name
    if raw is None:
        return cached
    own = raw / _table_place(spec, table)
    found = next((path for path in (own, raw / table.file_name, cached) if _is_copy(path, table)), None)
    if found is None and own.is_file():
        raise DownloadFailedError(
            f"{own} is not the file of {table.url}: its sha256 is {source_sha256(own)}, "
            f"not {table.sha256}. Delete it to have the file downloaded, or correct the hash in the study."
        )
    return found or cached


def _is_copy(path: Path, table: UrlTable) -> bool:
    return path.is_file() and source_sha256(path) == table.sha256


def _table_place(spec: DatasetSpec, table: UrlTable) -> Path:
    """Its path under --raw. Two files of one name each get a folder that is named after the hash."""
    namesakes = {other.sha256 for other in spec.url_tables if other.file_name == table.file_name}
    return Path(spec.name, table.sha256[:8] if len(namesakes) > 1 else "", table.file_name)


def table_records(table: OneTable, examples: Sequence[Example] = ()) -> list[SourceRecord]:
    """One record for each of the table's files."""
    if isinstance(table, UrlTable):
        return [
            SourceRecord(name=table.file_name, address=table.public_url, sha256=table.sha256, pinned=True)
        ]
    if isinstance(table, HubTable):  # it is not one file, so its hash is that of the examples
        content = "".join(f"{example.id} {content_id(example)}\n" for example in examples)
        return [SourceRecord(name=f"{table.hub} ({table.split})", sha256=hashing.text_sha256(content))]
    return [_file_record(file) for file in local_files(table)]
