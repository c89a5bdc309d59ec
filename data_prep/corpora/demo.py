"""Two small, model-written datasets that come with the package."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from data_prep.corpora.corpus import Corpus
from data_prep.corpora.rows import CorpusRow, Tally
from data_prep.examples import read_examples
from data_prep.files import Member
from data_prep.tasks import TASKS, Task

_EMBEDDED = Path(__file__).parents[1] / "embedded"
PARAPHRASES = _EMBEDDED / "paraphrases.jsonl"


def read(members: Sequence[Member], tally: Tally) -> Iterator[CorpusRow]:
    for member in members:
        examples = read_examples(member.file)
        tally.read += len(examples)
        yield from map(CorpusRow, examples)


def _corpus(name: str, title: str, task: Task, file: Path) -> Corpus:
    return Corpus(name, title, task, licence="MIT (model-written)", unit="rows", read=read, embedded=file)


_TITLES = Task(
    "ticket titles", "Here is a ticket: {input}\nWrite a title for this ticket:", "rouge_l", max_new_tokens=16
)
CORPORA = [
    _corpus("demo", "Demo paraphrases", TASKS["paraphrase"], PARAPHRASES),
    _corpus("demo_tickets", "Demo tickets", _TITLES, _EMBEDDED / "tickets.jsonl"),
]
