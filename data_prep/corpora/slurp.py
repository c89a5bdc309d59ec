"""SLURP (Bastianelli et al., 2020): requests to a home assistant, of some 60 kinds, a few of them common."""

import re
from collections.abc import Iterator, Sequence

from data_prep.corpora.corpus import Corpus, single_file
from data_prep.corpora.rows import CorpusRow, Tally, json_object, numbered_lines, parsed, plain_example, text
from data_prep.files import Member
from data_prep.tasks import Task

_EXPECTED = "sentence, sentence_annotation, scenario and action"
_SPAN = re.compile(r"\[(\w+) : ([^\[\]]+)\]")
_FILES = (
    "https://raw.githubusercontent.com/pswietojanski/slurp/"
    "8eb16545762be97ace75334109d73824217311f1/dataset/slurp"
)


def read(members: Sequence[Member], tally: Tally) -> Iterator[CorpusRow]:
    for member in members:
        yield from parsed(member, numbered_lines(member), _request, tally, expected=_EXPECTED)


def _request(line: bytes) -> CorpusRow:
    """Its target reads like `alarm set; time: five am; date: tomorrow`."""
    fields = json_object(line)
    intent = f"{text(fields['scenario'])} {text(fields['action'])}"
    spans = (f"{kind}: {words}" for kind, words in _SPAN.findall(text(fields["sentence_annotation"])))
    command = "; ".join([intent, *spans])
    return CorpusRow(plain_example(text(fields["sentence"]), command, name=fields.get("slurp_id")))


CORPORA = [
    Corpus(
        "slurp",
        "SLURP",
        Task("request parsing", "Write the command for this request: {input}", "rouge_l", 48),
        licence="CC BY 4.0",
        unit="requests",
        releases=(
            single_file("devel.jsonl", f"{_FILES}/devel.jsonl"),
            single_file("test.jsonl", f"{_FILES}/test.jsonl", "test"),
        ),
        read=read,
        download_mb=6,
        prepared_mb=1,
    )
]
