"""Two small, model-written datasets that come with the package."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from data_prep.corpora.corpus import Corpus
from data_prep.corpora.rows import CorpusRow, Tally, json_object, numbered_lines, parsed, plain_example
from data_prep.files import Member
from data_prep.tasks import TASKS, Task

_EMBEDDED = Path(__file__).parents[1] / "embedded"
PARAPHRASES = _EMBEDDED / "paraphrases.jsonl"


def read(members: Sequence[Member], tally: Tally) -> Iterator[CorpusRow]:
    for member in members:
        yield from parsed(member, numbered_lines(member), _row, tally, expected="id, input and references")


def _row(line: bytes) -> CorpusRow:
    fields = json_object(line)
    return CorpusRow(plain_example(fields["input"], *fields["references"], name=fields["id"]))


def _corpus(name: str, title: str, task: Task, file: Path) -> Corpus:
    return Corpus(name, title, task, licence="MIT (model-written)", unit="rows", read=read, embedded=file)


_TITLES = Task(
    "ticket titles", "Here is a ticket: {input}\nWrite a title for this ticket:", "rouge_l", max_new_tokens=16
)
CORPORA = [
    _corpus("demo", "Demo paraphrases", TASKS["paraphrase"], PARAPHRASES),
    _corpus("demo_tickets", "Demo tickets", _TITLES, _EMBEDDED / "tickets.jsonl"),
]
