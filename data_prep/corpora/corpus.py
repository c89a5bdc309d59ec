"""A built-in dataset's declaration: its task, its reader, and the upstream files that it is read from."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from data_prep.corpora.rows import CorpusRow
from data_prep.errors import DataError
from data_prep.files import Member, archive_members
from data_prep.tasks import Task

HUB = "https://huggingface.co"
MAIN_BRANCH = "/resolve/main/"  # in the address of a file on the Hub
Split = Literal["train", "test"]

# Takes the members to read and a Tally, and yields a CorpusRow for each example. The reader of a filtered
# corpus yields clusters, and is also told how many pairs are `wanted` and the `only` cluster ids needed.
Reader = Callable[..., Iterator[Any]]


@dataclass(frozen=True)
class ReleasePart:
    """One file that we read."""

    name: str  # the end of its path that tells it from the release's other files
    folder: str = ""  # the folders above that, which a user's copy may lack
    split: Split = "train"


@dataclass(frozen=True)
class Release:
    """One upstream file: a zip archive of parts, or else the only part itself."""

    name: str  # its path under raw/<corpus>/
    address: str | None  # None if it is given out on request
    parts: tuple[ReleasePart, ...]

    @property
    def is_archive(self) -> bool:
        return self.name.endswith(".zip")


def single_file(name: str, address: str, split: Split = "train") -> Release:
    return Release(name, address, (ReleasePart(name, "", split),))


def archive(address: str, *parts: ReleasePart) -> Release:
    return Release(address.rpartition("/")[2], address, parts)


def hub_file(dataset: str, path: str, split: Split = "train") -> Release:
    """A file on a repository's main branch, for a corpus whose revision no second source confirms."""
    folder, _, name = path.rpartition("/")
    return Release(name, f"{HUB}/datasets/{dataset}{MAIN_BRANCH}{path}", (ReleasePart(name, folder, split),))


@dataclass(frozen=True)
class Corpus:
    name: str
    title: str
    task: Task
    licence: str
    unit: str  # what its record counts
    read: Reader
    paper_count: str | None = None
    releases: tuple[Release, ...] = ()
    rows: int | None = None  # in all its releases, where only their number can tell them from other files
    filtered: bool = False  # clusters of paraphrases, of which BERTScore keeps a pair at most
    max_pairs: int | None = None
    embedded: Path | None = None  # its file in this package, in place of releases
    request_at: str | None = None  # the page that says how to ask for a release that has no address
    version: int = 1  # goes up when the same files come to give other examples

    # Rough sizes, for estimates that are made before anything is downloaded.
    download_mb: int = 0
    prepared_mb: int = 0
    sentences: tuple[int, int] = (1, 1)  # in an input and in a target

    make_pool: Callable[[list[CorpusRow]], list[CorpusRow]] | None = None  # from as many training rows

    @property
    def folder(self) -> str:
        """Its folder under raw/. The two GYAFC domains come in one archive."""
        return self.name.partition("_")[0]

    def only(self, members: Collection[str]) -> "Corpus":
        """The corpus as if it had just these parts, and no test split."""
        releases = (
            replace(
                release, parts=tuple(replace(p, split="train") for p in release.parts if p.name in members)
            )
            for release in self.releases
        )
        return replace(self, releases=tuple(release for release in releases if release.parts))


def in_archive(archive: Path, parts: tuple[ReleasePart, ...]) -> dict[ReleasePart, Member]:
    """Those of `parts` that the archive holds, under whatever folders."""
    members = sorted(archive_members(archive), key=lambda member: len(str(member)))
    for member in members:
        if not member.path.is_relative_to(archive) or ".." in member.path.relative_to(archive).parts:
            raise DataError(f"{archive} is refused: its member {member.inner!r} points outside it")
    found = {part: [m for m in members if m.path.as_posix().endswith(f"/{part.name}")] for part in parts}
    return {part: matches[0] for part, matches in found.items() if matches}


def in_folder(folder: Path, parts: tuple[ReleasePart, ...]) -> dict[ReleasePart, Member]:
    """Those of `parts` that lie unpacked in the folder, with or without their inner folders."""
    found = {}
    for part in parts:
        above = PurePosixPath(part.folder).parts
        names = dict.fromkeys((part.name, part.name.removesuffix(".gz")))
        paths = (folder.joinpath(*above[depth:], name) for depth in range(len(above) + 1) for name in names)
        if path := next(filter(Path.is_file, paths), None):
            found[part] = Member(path)
    return found
