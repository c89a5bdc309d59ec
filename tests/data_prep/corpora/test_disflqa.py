"""The redundant pool."""

import json
from collections import Counter

import pytest

from data_prep.errors import DataError
from tests.support.upstream import disfluent

NAME = "disflqa_redundant"


def test_nine_rows_in_ten_repeat_ten_questions(make):
    data = make(NAME)
    originals = {example.id: example for example in data.train if "~" not in example.id}
    copies = [
        (example, originals[example.id.partition("~")[0]]) for example in data.train if "~" in example.id
    ]
    assert (len(originals), len(copies)) == (20, 180)
    assert len({original.id for _, original in copies}) == 10
    assert Counter(copy.input == original.input for copy, original in copies) == {True: 90, False: 90}
    assert all(copy.references == original.references for copy, original in copies)
    assert all(original.input.lower().rstrip("?") in copy.input.lower() for copy, original in copies)
    assert sorted(example.id for example in data.test) == [f"q{n}" for n in range(200, 210)]


def test_the_pool_does_not_depend_on_the_order_of_the_file(make, write):
    forward, backward = (write(f"{step}.json", disfluent(range(200)[::step])) for step in (1, -1))
    assert make(NAME, files=forward).train == make(NAME, files=backward).train


def test_no_copy_of_a_test_question_is_in_the_pool(make, write):
    data = make(NAME, files=write("own.json", disfluent(range(200))), test_size=50)
    assert {example.references for example in data.test}.isdisjoint(e.references for e in data.train)


@pytest.mark.parametrize(
    ("content", "message"),
    [([], "whose keys are the questions' ids"), ({"q": {"original": "Who?"}}, "'disfluent' is missing")],
)
def test_another_format_is_refused(content, message, make, write):
    with pytest.raises(DataError, match=message):
        make(NAME, files=write("own.json", json.dumps(content)))
