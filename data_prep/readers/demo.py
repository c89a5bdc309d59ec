"""The embedded, model-written paraphrases."""

from collections.abc import Iterator, Sequence

from data_prep.members import Member
from data_prep.readers.json_files import json_object
from data_prep.rows import Row, Tally, numbered_lines, parsed, plain_example


def read(members: Sequence[Member], tally: Tally) -> Iterator[Row]:
    for member in members:
        yield from parsed(member, numbered_lines(member), _row, tally, expected="id, input and references")


def _row(line: bytes) -> Row:
    fields = json_object(line)
    return Row(plain_example(fields["input"], *fields["references"], name=fields["id"]))
