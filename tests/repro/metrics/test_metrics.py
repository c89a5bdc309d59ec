import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from data_prep.examples import Example
from repro.metrics import make_metric
from repro.metrics.words import splitter
from tests.support.tiny_models import sentences

BLEU, IBLEU, ROUGE = (make_metric(name, "cpu") for name in ("bleu", "ibleu", "rouge_l"))
# Without spaces between them, so that each rule of the tokenizers meets the ends of words and of the text.
PIECES = [*"aΣİ3.,-'(好", " ", " ", "\n", "\t", "\u00a0", "Running", "&amp;", "&", "lt;", "<skipped>"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def example(*references, source="x"):
    return Example("1", source, references)


def test_bleu_has_its_value_worked_out_on_paper():
    score = BLEU.corpus(["a b c d e"], [example("a b c d f g")])
    assert score.value == pytest.approx(100 * np.exp(1 - 6 / 5) * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25)
    assert score.parts["precision_1"] == 80
    assert "tok:13a" in score.signature


def test_each_output_meets_its_own_references_also_when_the_counts_form_a_square():
    examples = [example("one two three four", "five six seven eight"), example("a b c d", "e f g h")]
    assert BLEU.corpus(["five six seven eight", "a b c d"], examples).value == pytest.approx(100)


def test_a_missing_reference_is_not_an_empty_one():
    """An empty reference would be the closest in length, and lift the brevity penalty."""
    examples = [example("a b c d e f g h i j k l"), example("m n o p", "q r s t")]
    assert BLEU.corpus(["a b c d", "m n o p"], examples).value == pytest.approx(100 * np.exp(1 - 16 / 8))


@pytest.mark.parametrize(("output", "expected"), [("one two three four", 80), ("a b c d", -20), ("", 0)])
def test_ibleu_rewards_the_reference_and_punishes_a_copy(output, expected):
    examples = [example("one two three four", source="a b c d")]
    assert IBLEU.corpus([output], examples).value == pytest.approx(expected)
    assert IBLEU.each([output], examples) == pytest.approx([expected])


def test_rouge_l_stems_and_takes_the_best_reference():
    examples = [example("nothing alike", "the cats were running home"), example("a b")]
    score = ROUGE.corpus(["The cat runs", ""], examples)
    assert ROUGE.each(["The cat runs", ""], examples) == pytest.approx([75, 0])
    assert (score.value, score.parts) == (pytest.approx(37.5), pytest.approx({"precision": 50, "recall": 30}))


def test_per_example_scores_equal_the_libraries():
    rng = np.random.default_rng(0)
    outputs = sentences(50, rng, longest=30)
    examples = [example(*sentences(rng.integers(1, 4), rng, longest=30)) for _ in outputs]
    pairs, scorer = list(zip(outputs, examples, strict=True)), RougeScorer(["rougeL"], use_stemmer=True)
    assert BLEU.each(outputs, examples) == pytest.approx(
        [sacrebleu.sentence_bleu(o, e.references).score for o, e in pairs]
    )
    best = [
        max(scorer.score(reference, o)["rougeL"].fmeasure for reference in e.references) for o, e in pairs
    ]
    assert ROUGE.each(outputs, examples) == pytest.approx(100 * np.array(best))


@given(TEXT, TEXT)
@settings(derandomize=True, deadline=None, max_examples=300, database=None)
def test_splitting_word_by_word_gives_what_the_libraries_make_of_the_whole_text(text, more):
    for name in ("13a", "intl", "zh", "char"):
        assert splitter(name)(text) == sacrebleu.BLEU(tokenize=name).tokenizer(text.rstrip()).split()
    reference = text + more
    examples = [example(reference)]
    assert BLEU.each([text], examples) == [sacrebleu.sentence_bleu(text, [reference]).score]
    assert BLEU.corpus([text], examples).value == sacrebleu.corpus_bleu([text], [[reference]]).score
    rouge = RougeScorer(["rougeL"], use_stemmer=True).score(reference, text)["rougeL"]
    assert ROUGE.each([text], examples) == [100 * rouge.fmeasure]
