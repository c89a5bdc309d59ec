from collections import Counter
from itertools import permutations
from unittest.mock import Mock

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st

from repro.metrics.words import ENGLISH
from repro.strategies import bleu_variance
from repro.strategies.bleu_variance import bleu_variances, leading_variances, pair_sum
from repro.strategies.state import StrategySettings, choose
from tests.support.fakes import built_in, state_of

TEXT = st.lists(
    st.sampled_from(["a", "b", "c", "A", "a,", "3.5", "-", "&amp;", "é", "\n", " "]), max_size=9
).map(" ".join)


@given(st.lists(TEXT, min_size=2, max_size=6))
@settings(derandomize=True, deadline=None, max_examples=200, database=None)
def test_bleu_variance_equals_its_definition_with_sacrebleu(texts):
    texts = [*texts, texts[0]]
    bleus = [100 if a == b else sacrebleu.sentence_bleu(a, [b]).score for a, b in permutations(texts, 2)]
    expected = np.mean((1 - np.array(bleus) / 100) ** 2)
    assert bleu_variances([texts], ENGLISH) == pytest.approx([expected], abs=1e-9)


def test_repeated_phrases_are_clipped_as_sacrebleu_clips_them():
    texts = [" ".join(["a b"] * 7), " ".join(["a b"] * 4), "a a a a a a b", "b a a a a a", "a b a"]
    bleus = [sacrebleu.sentence_bleu(a, [b]).score for a, b in permutations(texts, 2)]
    assert pair_sum(texts, ENGLISH) == pytest.approx(np.sum((1 - np.array(bleus) / 100) ** 2), abs=1e-9)


def test_bleu_variance_runs_from_agreement_to_disagreement():
    assert bleu_variances([["", ""], ["same"] * 3, ["a", "b", "c"]], ENGLISH) == [0, 0, 1]


class FixedSamples:
    """Hands out each example's samples in their order, however they are asked for."""

    def __init__(self, samples):
        self.samples, self.drawn, self.seeds = samples, Counter(), []

    def dropout_samples(self, prompts, passes, seed):
        self.seeds.append(seed)
        return [self.draw([int(prompt.body)] * passes) for prompt in prompts]

    def draw(self, rows):
        texts = []
        for row in rows:
            texts.append(self.samples[row][self.drawn[row]])
            self.drawn[row] += 1
        return texts


def noisy_samples(seed, count, passes):
    """Each example has its own share of words that change between passes. Some examples repeat."""
    rng = np.random.default_rng(seed)
    samples = [
        [
            " ".join(str(rng.integers(99) if rng.random() < noise else word) for word in range(5))
            for _ in range(passes)
        ]
        for noise in rng.random(count)
    ]
    return [samples[row] for row in rng.integers(count, size=count)]


def picks_of(learner, n, labeled=(), seed=0, settings=StrategySettings(), **parameters):  # noqa: B008
    state = state_of(learner, len(learner.samples), labeled, seed, settings=settings)
    return choose(built_in("mc_dropout", **parameters), state, n)


@pytest.mark.parametrize(("seed", "passes", "n"), [(0, 10, 1), (1, 10, 3), (2, 5, 2), (3, 3, 2), (4, 2, 1)])
def test_picks_and_scores_are_exactly_those_of_full_scoring(seed, passes, n):
    samples, labeled = noisy_samples(seed, 80, passes), [3, 40]
    early, full = FixedSamples(samples), FixedSamples(samples)
    assert picks_of(early, n, labeled, mc_passes=passes) == picks_of(
        full, n, labeled, mc_passes=passes, stop_early=False
    )
    assert full.drawn.total() == 78 * passes
    assert passes < 10 or early.drawn.total() < 0.75 * full.drawn.total()


@pytest.mark.parametrize("seed", range(40))
def test_it_holds_for_every_batch_size_and_with_many_ties(seed):
    rng = np.random.default_rng(seed)
    count, passes = int(rng.integers(1, 20)), int(rng.integers(2, 8))
    samples = rng.choice(["", "a", "b", "c", "d", "a b", "a b c"], (count, passes)).tolist()
    n, full = int(rng.integers(1, count + 1)), np.array(bleu_variances(samples, ENGLISH))
    early = leading_variances(FixedSamples(samples).draw, count, n, passes, "13a")
    best = np.argsort(-full, kind="stable")[:n]
    assert np.argsort(-early, kind="stable")[:n].tolist() == best.tolist()
    assert early[best].tolist() == full[best].tolist()


def test_examples_with_low_bounds_wait_until_the_cutoff_rules_them_out():
    steady, wild, settling = [*"aaaaaaaaaa"], [*"abcdefghij"], [*"abcaaaaaaa"]
    learner = FixedSamples([*[steady] * 15, wild, *[settling] * 14])
    assert picks_of(learner, 1) == ([15], [1])
    assert [learner.drawn[row] for row in range(30)] == [*[3] * 15, 10, *[4] * 14]


def test_each_text_is_split_once_and_each_pair_scored_once_in_each_direction(monkeypatch):
    learner = FixedSamples(noisy_samples(0, 40, 10))
    split, bleu = Mock(wraps=str.split), Mock(wraps=bleu_variance._bleu)
    monkeypatch.setattr(bleu_variance, "splitter", lambda _: split)
    monkeypatch.setattr(bleu_variance, "_bleu", bleu)
    leading_variances(learner.draw, 40, 1, 10, ENGLISH)
    distinct = [len(set(learner.samples[row][:drawn])) for row, drawn in learner.drawn.items()]
    assert split.call_count == sum(distinct)
    assert bleu.call_count == sum(count * (count - 1) for count in distinct)


def test_a_late_starter_that_just_reaches_the_bound_wins_its_tie():
    late, early = [*"aaabcdefgh"], [*"bcdefghaaa"]
    assert pair_sum(late, ENGLISH) == pair_sum(late[:3], ENGLISH) + 90 - 6
    assert picks_of(FixedSamples([late, *[early] * 30]), 1) == ([0], [84 / 90])


def test_each_call_has_its_own_seed_which_follows_from_the_rounds():
    learners = [FixedSamples(noisy_samples(0, 30, 10)) for _ in range(3)]
    for learner, seed in zip(learners, (5, 5, 6), strict=True):
        picks_of(learner, 1, seed=seed)
    first, again, other = (learner.seeds for learner in learners)
    assert first == again
    assert 2 < len(first) <= 16
    assert len({*first, *other}) == len(first + other)


def test_a_small_pool_is_sampled_in_one_call_with_the_rounds_seed():
    learner = FixedSamples(noisy_samples(0, 49, 10))
    choose(built_in("mc_dropout"), state_of(learner, 49, seed=7), 2)
    assert learner.seeds == [7]


def test_only_candidates_are_sampled_and_there_are_enough_for_the_batch():
    early, full, few = (FixedSamples(noisy_samples(0, 80, 10)) for _ in range(3))
    assert picks_of(early, 1, mc_candidates=30) == picks_of(full, 1, mc_candidates=30, stop_early=False)
    assert len(early.drawn) == 30
    assert sorted(picks_of(few, 5, mc_candidates=2)[0]) == sorted(few.drawn)


@pytest.mark.parametrize("stop_early", [True, False])
def test_words_are_split_as_the_dataset_is(stop_early):
    samples = [["今天天气很好啊", "今天天气很好吧"], ["今天下雨", "我想吃饭"], *[["好", "好"]] * 30]
    picks = [
        picks_of(
            FixedSamples(samples),
            1,
            settings=StrategySettings(mc_passes=2, splitting=splitting),
            stop_early=stop_early,
        )[0]
        for splitting in ("13a", "zh")
    ]
    assert picks == [[0], [1]]
