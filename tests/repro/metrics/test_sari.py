"""SARI against published values, and on cases that can be worked out by hand."""

import pytest

from al4nlg import StudyError, score
from data_prep.examples import Example
from repro.metrics import make_metric

# The example of Xu et al. (2016), and the second one of EASSE's README.
INPUTS = ["About 95 species are currently accepted.", "The cat perched on the mat."]
REFERENCES = [
    [
        "About 95 species are currently known.",
        "About 95 species are now accepted.",
        "95 species are now accepted.",
    ],
    ["The cat sat on the mat.", "The cat is on the mat.", "The cat sat."],
]


def test_the_value_that_easse_publishes():
    outputs = ["About 95 you now get in.", "Cat on mat."]
    assert score(outputs, REFERENCES, "sari", INPUTS) == pytest.approx(33.17472563619544)


def test_the_order_of_the_papers_three_outputs():
    outputs = [
        "About 95 you now get in.",
        *(f"About 95 species are {when} agreed." for when in ("currently", "now")),
    ]
    first, second, third = (score([output], REFERENCES[:1], "sari", INPUTS[:1]) for output in outputs)
    assert first < second < third


@pytest.mark.parametrize("reference", ["a b c d e", "a b c d", "a b x d e", "y"])
def test_the_reference_gets_the_top_score_whatever_it_changes(reference):
    assert score([reference.upper()], [reference], "sari", ["a b c d e"]) == 100


def test_a_copy_gets_credit_only_for_what_it_keeps():
    """It keeps a and b for a, and misses the additions x and "a x" and the deletions b and "a b"."""
    found = make_metric("sari", "cpu").corpus(["a b"], [Example("1", "a b", ("a x",))])
    assert found.parts == pytest.approx({"add": 0, "keep": 100 * (2 / 3 + 0) / 2, "delete": 0})
    assert found.value == pytest.approx(100 * (2 / 3) / 6)


def test_a_row_is_scored_as_a_test_set_of_its_own():
    examples = [Example(text, text, tuple(wanted)) for text, wanted in zip(INPUTS, REFERENCES, strict=True)]
    metric, outputs = make_metric("sari", "cpu"), ["", "The cat sat."]
    alone = [metric.corpus([output], [e]).value for output, e in zip(outputs, examples, strict=True)]
    assert metric.each(outputs, examples).tolist() == pytest.approx(alone)


def test_the_inputs_are_needed():
    with pytest.raises(StudyError, match="sari compares each output with its input"):
        score(["a"], ["a"], "sari")
