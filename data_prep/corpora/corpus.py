"""All that the rest of the project needs to know about a built-in dataset."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from data_prep.corpora.rows import CorpusRow
from data_prep.fetch.releases import Release
from data_prep.tasks import Task

# Takes the members to read and a Tally, and yields a CorpusRow for each example. The reader of a filtered
# corpus yields clusters, and is also told how many pairs are `wanted` and the `only` cluster ids needed.
Reader = Callable[..., Iterator[Any]]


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
    filtered: bool = False  # clusters of paraphrases, of which BERTScore keeps a pair at most
    max_pairs: int | None = None
    embedded: str | None = None  # its file under data_prep/embedded/, in place of releases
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
