"""Test sets in several scripts. The texts are model-written."""
# ruff: noqa: RUF001

import string

import numpy as np
import pytest

import al4nlg
from repro.metrics.words import MIXED, count_words, splitter

KOREAN, RUSSIAN = "엘리베이터가 멈췄습니다.", "Лифт застрял между этажами."


def test_korean_rows_leave_the_score_of_english_outputs_alone():
    reference, output = "the heater in room {} is broken", "the theatre is a broom {} in token"

    def bleu(korean):
        references = [reference.format(n) for n in range(100 - korean)] + [KOREAN] * korean
        return al4nlg.score([output.format(n) for n in range(100 - korean)] + ["no"] * korean, references)

    assert bleu(6) == pytest.approx(bleu(0), abs=0.2)


@pytest.mark.parametrize("others", [4, 6, 96])
@pytest.mark.parametrize("other", [KOREAN, RUSSIAN, "电梯坏了", "?", "👍"])
def test_each_row_counts_as_it_would_alone(other, others):
    references = ["The gates are broken again."] * (100 - others) + [other] * others
    for metric in ("bleu", "rouge_l", "chrf"):
        assert al4nlg.score(references, references, metric) == pytest.approx(100)
    outputs = ["A gate is broken."] * (100 - others) + [other] * others
    alone = al4nlg.score(outputs[:1], references[:1], "rouge_l", language="en")
    expected = (alone * (100 - others) + 100 * others) / 100
    assert al4nlg.score(outputs, references, "rouge_l") == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["bleu", "rouge_l"])
def test_ascii_text_scores_as_english(metric):
    rng = np.random.default_rng(0)
    pieces = [*string.punctuation, *" \n\t", *[" Running", " runs", "it's ", "3.5", "&amp;", "_x"] * 8]
    outputs, references = ([f"a {''.join(rng.choice(pieces, 20))}" for _ in range(100)] for _ in range(2))
    assert al4nlg.score(outputs, references, metric) == al4nlg.score(
        outputs, references, metric, language="en"
    )


@pytest.mark.parametrize(
    ("text", "tokens", "words"),
    [
        ("It’s “fine”, 5€.", "It’s “ fine ” , 5 € .", 3),
        ("«Лифт» — сломан.", "« Лифт » — сломан .", 3),
        ("用iPhone登录。", "用 iPhone 登 录 。", 4),
        ("VPN이 안 돼요", "VPN 이 안 돼 요", 5),
        ("ที่นี่", "ที่ นี่", 2),
    ],
)
def test_each_character_is_split_by_its_own_script(text, tokens, words):
    assert (splitter(MIXED)(text), count_words(text, MIXED)) == (tokens.split(), words)
