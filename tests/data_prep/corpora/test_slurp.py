"""SLURP's requests, and the commands that we make of their annotations."""

import json

import pytest

from data_prep.errors import DataError


def test_a_command_is_the_intent_and_then_each_span(make):
    commands = {example.input: example.references for example in make("slurp").train}
    assert commands["wake me at 3 on day 3"] == ("alarm set; time: 3; date: day 3",)
    assert commands["is alarm 4 on"] == ("alarm query",)


def test_a_file_without_annotations_is_refused(make, write):
    with pytest.raises(DataError, match="'scenario' is missing"):
        make("slurp", files=write("own.jsonl", json.dumps({"sentence": "wake me"})))


def test_the_real_files_are_read_whole(make, samples):
    data = make("slurp", files=samples / "slurp/devel.jsonl")
    assert (data.record.rows_read, "malformed" in data.record.dropped) == (2033, False)
    assert len({example.references[0].partition(";")[0] for example in data.train}) == 59
