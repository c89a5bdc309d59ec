"""MLQA (Lewis et al., 2020), in SQuAD's format: from a context and an answer to the question."""

from collections.abc import Iterator, Sequence
from typing import Any

from data_prep.corpora.corpus import Corpus, ReleasePart, archive
from data_prep.corpora.rows import CorpusRow, Tally, json_list, parsed, question_example, text
from data_prep.errors import DataError
from data_prep.files import Member
from data_prep.hashing import short_hash
from data_prep.tasks import TASKS

Question = tuple[Any, Any, Any]  # the article's title, the context, and the question's fields


def read(members: Sequence[Member], tally: Tally) -> Iterator[CorpusRow]:
    for member in members:
        questions = enumerate(_questions(member), 1)
        expected = "id, question and answers with text and answer_start"
        yield from parsed(member, questions, _row, tally, expected=expected, place="question")


def _questions(member: Member) -> Iterator[Question]:
    for number, article in enumerate(json_list(member, "data"), 1):
        try:
            for paragraph in article["paragraphs"]:
                yield from ((article.get("title"), paragraph["context"], qa) for qa in paragraph["qas"])
        except (KeyError, TypeError):
            raise DataError(f"{member}, article {number}: expected paragraphs with context and qas") from None


def _row(question: Question) -> CorpusRow:
    title, context, qa = question
    answer: dict[str, Any] = qa["answers"][0] if qa["answers"] else {"text": "", "answer_start": 0}
    example = question_example(
        qa["id"], text(context), text(answer["text"]), answer["answer_start"], qa["question"]
    )
    return CorpusRow(example, short_hash("article", text(title)) if title else None)


CORPORA = [
    Corpus(
        "mlqa",
        "MLQA",
        TASKS["question_generation"],
        licence="CC BY-SA 3.0",
        unit="questions",
        paper_count="12K",
        releases=(
            archive(
                "https://dl.fbaipublicfiles.com/MLQA/MLQA_V1.zip",
                # MLQA has no training split, so its large test split is the pool.
                ReleasePart("test-context-en-question-en.json", "MLQA_V1/test"),
                ReleasePart("dev-context-en-question-en.json", "MLQA_V1/dev", "test"),
            ),
        ),
        read=read,
        download_mb=80,
        prepared_mb=15,
        sentences=(13, 1),
    )
]
