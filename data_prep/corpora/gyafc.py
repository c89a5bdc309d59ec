"""GYAFC (Rao and Tetreault, 2018): line-aligned files of informal sentences and their formal rewrites."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from data_prep.corpora.corpus import Corpus, Release, ReleasePart
from data_prep.corpora.rows import CorpusRow, Tally, parsed, plain_example
from data_prep.errors import DataError
from data_prep.files import Member, aligned_lines
from data_prep.tasks import TASKS


def read(members: Sequence[Member], tally: Tally) -> Iterator[CorpusRow]:
    folders: dict[Path, dict[str, Member]] = defaultdict(dict)
    for member in members:
        folders[member.path.parent][member.path.name.removesuffix(".txt")] = member
    for folder, files in folders.items():
        aligned = _aligned_files(folder, files)
        lines = aligned_lines(aligned, Member.lines)
        yield from parsed(aligned[0], lines, _row, tally, expected="a sentence in each file")


def _aligned_files(folder: Path, files: dict[str, Member]) -> list[Member]:
    """The informal file, then its references."""
    references = [files[name] for name in sorted(files) if name.startswith("formal.ref")]
    # In tune/ and test/, `formal` is the input of the other direction, and not aligned with `informal`.
    if not references and "formal" in files and folder.name not in ("tune", "test"):
        references = [files["formal"]]
    if "informal" not in files or not references:
        raise DataError(
            f"{folder}: GYAFC needs the file informal, with formal (in train) or formal.ref0 to formal.ref3 "
            f"(in tune and test), but was given {', '.join(files)}"
        )
    return [files["informal"], *references]


def _row(lines: list[bytes]) -> CorpusRow:
    return CorpusRow(plain_example(*(line.decode() for line in lines)))


def _corpus(name: str, title: str, domain: str) -> Corpus:
    train = ("informal", "formal")
    test = ("informal", "formal.ref0", "formal.ref1", "formal.ref2", "formal.ref3")
    parts = (
        *(ReleasePart(f"{domain}/train/{file}", "GYAFC_Corpus") for file in train),
        *(ReleasePart(f"{domain}/test/{file}", "GYAFC_Corpus", "test") for file in test),
    )
    return Corpus(
        name,
        title,
        TASKS["formality"],
        licence="on request, under the terms of Yahoo's L6 corpus",
        unit="sentences",
        paper_count="around 52K",
        releases=(Release("GYAFC_Corpus.zip", None, parts),),
        read=read,
        request_at="https://github.com/raosudha89/GYAFC-corpus",
        prepared_mb=10,
    )


CORPORA = [
    _corpus("gyafc_em", "GYAFC E&M", "Entertainment_Music"),
    _corpus("gyafc_fr", "GYAFC F&R", "Family_Relationships"),
]
