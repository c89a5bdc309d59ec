"""Each strategy against its definition, written out with loops and whole matrices."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist, cosine

from data_prep.examples import Example
from data_prep.tasks import make_task
from repro.metrics.words import ENGLISH
from repro.strategies import BUILT_IN, PAPER_STRATEGIES, beyond_the_paper, reads_of, work
from repro.strategies.bleu_variance import bleu_variances
from repro.strategies.state import PoolState, choose
from tests.support.fakes import ArrayLearner, built_in, state_of

ADDED = [name for name in BUILT_IN if name not in PAPER_STRATEGIES]


class Case:
    def __init__(self, seed, size=None):
        rng = np.random.default_rng(seed)
        self.size = size or int(rng.integers(70, 120))
        self.points = rng.normal(rng.normal(size=5) * 3, 1, (self.size, 5)).astype(np.float32)
        self.entropies, self.log_probs = rng.random(self.size) * 3, -rng.exponential(size=self.size)
        self.samples = rng.choice(["a b c", "a b", "b c d", "e", "f", "g"], (self.size, 3)).tolist()
        self.labeled = rng.permutation(self.size)[: seed % 3 * 3].tolist()
        self.learner = ArrayLearner(self.points, self.entropies, self.samples, self.log_probs)
        self.memory = {}

    @property
    def unlabeled(self):
        return [row for row in range(self.size) if row not in self.labeled]

    def run(self, name, n, seed=0, **parameters):
        state = state_of(self.learner, self.size, self.labeled, seed, memory=self.memory)
        return choose(built_in(name, **parameters), state, n)


def test_random_again_is_uniform_and_independent_of_random():
    case = Case(0, size=5)
    first, second, third = (
        np.ravel([case.run(name, 1, seed, **parameters)[0] for seed in range(500)])
        for name, parameters in (("random", {}), ("random_again", {}), ("random_again", {"draw": 2}))
    )
    assert np.bincount(second) == pytest.approx([100] * 5, abs=30)
    assert [np.mean(second == first), np.mean(second == third)] == pytest.approx([0.2, 0.2], abs=0.06)


def test_longest_counts_the_characters_of_all_columns():
    task = make_task(prompt="{title}{input}")
    rows = (("", "a b c"), ("很" * 4, "很" * 4), ("", "x" * 50), ("", "abcde"))
    pool = [task.prompt(Example("", text, (), extras=(("title", title),))) for title, text in rows]
    assert choose(built_in("longest"), PoolState(None, pool, [2], 0), 3) == ([1, 0, 3], [8, 5, 5])


def coverage_by_definition(case, n, weights, gamma=1.0, candidates=None):
    centered = case.points - case.points.mean(axis=0, dtype=float)
    unit = centered / np.linalg.norm(centered, axis=1, keepdims=True)
    k, picks, scores = np.exp(-gamma * cdist(unit, unit, "sqeuclidean")), [], []
    for _ in range(n):
        cover = k[:, case.labeled + picks].max(axis=1, initial=0)
        gains = {
            c: weights @ np.maximum(k[:, c] - cover, 0)
            for c in candidates or case.unlabeled
            if c not in picks
        }
        picks.append(max(gains, key=lambda c: round(gains[c], 9)))
        scores.append(gains[picks[-1]])
    return picks, pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("seed", range(9))
def test_facility_location_and_uherding_equal_brute_force(seed, monkeypatch):
    monkeypatch.setattr(beyond_the_paper, "BLOCK_ROWS", 32)
    case, ones = Case(seed), np.ones(Case(seed).size)
    assert case.run("facility_location", 40) == coverage_by_definition(case, 40, ones)
    assert case.run("uherding", 40) == coverage_by_definition(
        case, 40, case.entropies if case.labeled else ones
    )
    assert case.run("facility_location", 5, gamma=3) == coverage_by_definition(case, 5, ones, gamma=3)


def test_from_fewer_candidates_the_gains_are_still_those_of_the_whole_pool():
    case = Case(1)
    candidates = sorted(case.run("facility_location", 20, candidates=1)[0])
    assert candidates != case.unlabeled[:20]
    assert case.run("facility_location", 8, candidates=20) == coverage_by_definition(
        case, 8, np.ones(case.size), candidates=candidates
    )


def test_facility_location_takes_each_distinct_row_before_any_copy():
    distinct = np.random.default_rng(0).normal(size=(7, 67)).astype(np.float32)
    state = state_of(ArrayLearner(np.tile(distinct, (90, 1))), 630)
    picks, _ = choose(built_in("facility_location"), state, 12)
    assert (sorted(picks[:7]), picks[7:]) == ([*range(7)], [*range(7, 12)])


def test_facility_location_holds_no_matrix_of_all_pairs():
    case = Case(1, size=4000)
    tracemalloc.start()
    case.run("facility_location", 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 4000**2 / 3


@pytest.mark.parametrize(
    ("seed", "parameters"), [*((s, {}) for s in range(6)), (7, {"diversity_weight": 0.9, "strata": 3})]
)
def test_huds_equals_brute_force(seed, parameters):
    case, weight, strata = Case(seed), parameters.get("diversity_weight", 0.5), parameters.get("strata", 10)
    u = {row: -case.log_probs[row] for row in case.unlabeled}
    low, high = min(u.values()), max(u.values())
    stratum = {row: min(strata - 1, int(strata * (u[row] - low) / (high - low))) for row in u}
    mean = {s: case.points[[row for row in u if stratum[row] == s]].mean(axis=0) for s in stratum.values()}
    score = {row: (1 - weight) * u[row] + weight * cosine(case.points[row], mean[stratum[row]]) for row in u}
    best = sorted(score, key=score.get, reverse=True)[:20]
    assert case.run("huds", 20, **parameters) == (best, pytest.approx([score[row] for row in best], abs=1e-5))


@pytest.mark.parametrize(("seed", "limit"), [*((s, 0.96) for s in range(6)), (6, 0.6), (7, 0)])
def test_dual_equals_brute_force_over_two_rounds(seed, limit):
    case, passed_over = Case(seed), []
    products, variances = case.points.astype(float) @ case.points.T, bleu_variances(case.samples, ENGLISH)
    for n in (5, 4):
        picks, scores = case.run("dual", n, **({} if limit == 0.96 else {"max_variance": limit}))
        expected = []
        for _ in range(n - n // 2):
            known = sorted({*case.labeled, *passed_over, *expected})
            rest = [row for row in range(case.size) if row not in known]
            idds = {
                row: 0.67 * products[row, [other for other in rest if other != row]].mean()
                - 0.33 * (products[row, known].mean() if known else 0)
                for row in rest
            }
            ten = sorted(idds, key=idds.get, reverse=True)[:10]
            expected.append(
                max((row for row in ten if variances[row] < limit), key=variances.__getitem__, default=ten[0])
            )
            passed_over += [row for row in ten if row != expected[-1]]
        assert picks[: len(expected)] == expected
        assert scores == [variances[row] for row in expected] + [None] * (n // 2)
        case.labeled += picks


def test_duals_other_half_is_uniform_over_the_rest():
    picks = np.array([Case(0, size=5).run("dual", 2, seed)[0] for seed in range(200)])
    assert np.delete(np.bincount(picks[:, 1], minlength=5), picks[0, 0]) == pytest.approx([50] * 4, abs=20)


@pytest.mark.parametrize("name", ADDED)
@pytest.mark.parametrize("schedule", [[23], [1, 7, 14, 1]])
def test_a_pool_can_be_labeled_from_nothing_to_its_last_example(name, schedule):
    case = Case(0, size=23)
    for n in schedule:
        case.labeled += case.run(name, n)[0]
    assert sorted(case.labeled) == [*range(23)]


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "oracle"])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_declared_cost_is_what_a_strategy_asks_of_the_model(name, seed):
    case, asked = Case(seed), {}
    learner, signals = (
        case.learner,
        {"embed": "embed", "entropies": "entropy", "log_probs": "entropy", "dropout_samples": "sample"},
    )

    class Counting:
        def __getattr__(self, method):
            def ask(prompts, *more):
                asked[signals[method]] = asked.get(signals[method], 0) + len(prompts)
                return getattr(learner, method)(prompts, *more)

            return ask

    case.learner = Counting()
    case.run(name, 5)
    size = work.RoundSize(case.size, len(case.unlabeled), 5, {"mc_candidates": None})
    assert asked == {signal: count(size) for signal, count in reads_of(name).items() if count(size)}
