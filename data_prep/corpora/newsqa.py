"""NewsQA (Trischler et al., 2017) in the MRQA 2019 format: one article a line, after a header line."""

from collections.abc import Iterator, Sequence
from typing import Any

from data_prep.corpora.corpus import Corpus, single_file
from data_prep.corpora.rows import (
    CorpusRow,
    Tally,
    json_object,
    numbered_lines,
    parsed,
    question_example,
    text,
)
from data_prep.files import Member
from data_prep.hashing import wording
from data_prep.tasks import TASKS

Question = tuple[str, Any] | Exception  # its context and its fields, or why its line cannot be read

_EXPECTED = "a context, and qas with qid, question and detected_answers"


def read(members: Sequence[Member], tally: Tally) -> Iterator[CorpusRow]:
    for member in members:
        yield from parsed(member, _questions(member), _row, tally, expected=_EXPECTED)


def _questions(member: Member) -> Iterator[tuple[int, Question]]:
    """A line that cannot be read counts as one bad question."""
    for number, line in numbered_lines(member):
        try:
            article = json_object(line)
            if "header" not in article:
                context = text(article["context"])
                yield from ((number, (context, qa)) for qa in article["qas"])
        except (ValueError, KeyError, TypeError) as error:
            yield number, error


def _row(question: Question) -> CorpusRow:
    if isinstance(question, Exception):
        raise question
    context, qa = question
    detected = qa["detected_answers"][0]
    start, last = detected["char_spans"][0]
    answer, span = text(detected["text"]), context[start : last + 1]  # the span's end is inclusive
    if wording(span) == wording(answer):
        answer = span  # as the article spells it
    return CorpusRow(question_example(qa["qid"], context, answer, start, qa["question"]))


_MRQA = "https://s3.us-east-2.amazonaws.com/mrqa/release/v2"
CORPORA = [
    Corpus(
        "newsqa",
        "NewsQA",
        TASKS["question_generation"],
        licence="the articles remain CNN's",
        unit="questions",
        paper_count="more than 100K",
        releases=(
            single_file("train/NewsQA.jsonl.gz", f"{_MRQA}/train/NewsQA.jsonl.gz"),
            single_file("dev/NewsQA.jsonl.gz", f"{_MRQA}/dev/NewsQA.jsonl.gz", "test"),
        ),
        read=read,
        download_mb=60,
        prepared_mb=230,
        sentences=(45, 1),
    )
]
