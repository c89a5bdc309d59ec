"""Disfl-QA (Gupta et al., 2021) with a pool like a log of real requests, in which a few keep coming back."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from data_prep.corpora.corpus import Corpus, single_file
from data_prep.corpora.rows import CorpusRow, Tally, json_document, parsed, plain_example, text
from data_prep.errors import DataError
from data_prep.files import Member
from data_prep.hashing import short_hash
from data_prep.tasks import Task

FREQUENT_QUESTIONS = 10
_FILLERS = ("um", "uh", "so", "okay", "well", "hey")
_FILES = (
    "https://raw.githubusercontent.com/google-research-datasets/Disfl-QA/"
    "1f0c16171c77b3d3408be92c485f11b8998a9189"
)


def read(members: Sequence[Member], tally: Tally) -> Iterator[CorpusRow]:
    for member in members:
        if not isinstance(questions := json_document(member), dict):
            raise DataError(f"{member}, line 1: expected a JSON object whose keys are the questions' ids")
        numbered = enumerate(questions.items(), 1)
        yield from parsed(member, numbered, _row, tally, expected="disfluent and original", place="question")


def with_repeats(rows: list[CorpusRow]) -> list[CorpusRow]:
    """Keep one row in ten, and replace the others with copies of a few. A copy's id is `original~number`."""
    rows = sorted(rows, key=lambda row: short_hash("redundant", row.example.id))
    kept, rng = rows[: (len(rows) + 9) // 10], random.Random(0)
    copies = []
    for number, row in enumerate(rng.choices(kept[:FREQUENT_QUESTIONS], k=len(rows) - len(kept)), 1):
        said = row.example.input if number % 2 else _said_again(row.example.input, rng)
        copies.append(replace(row, example=replace(row.example, id=f"{row.example.id}~{number}", input=said)))
    return kept + copies


def _said_again(question: str, rng: random.Random) -> str:
    """A near copy, for which the fluent question is still the right target."""
    [filler], [mark] = rng.choices(_FILLERS), rng.choices(("?", ""))
    return f"{filler} {question[0].lower()}{question[1:].removesuffix('?')}{mark}"


def _row(question: tuple[str, Any]) -> CorpusRow:
    name, fields = question
    example = plain_example(text(fields["disfluent"]), text(fields["original"]), name=name)
    return CorpusRow(example, short_hash("question", name))


CORPORA = [
    Corpus(
        "disflqa_redundant",
        "Redundant Disfl-QA",
        Task("disfluency removal", "Rewrite this question without its false starts: {input}", "bleu", 48),
        licence="CC BY 4.0",
        unit="questions",
        releases=(
            single_file("train.json", f"{_FILES}/train.json"),
            single_file("test.json", f"{_FILES}/test.json", "test"),
        ),
        read=read,
        make_pool=with_repeats,
        download_mb=3,
        prepared_mb=2,
    )
]
