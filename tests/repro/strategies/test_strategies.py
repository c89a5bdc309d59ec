from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from data_prep.examples import Example
from examples.typical import typical
from repro.errors import PoolExhaustedError, StrategyError
from repro.first_batch import diversity, outlier_score, relative_performance
from repro.metrics import make_metric
from repro.strategies import BUILT_IN, ORACLE
from repro.strategies.paper import oracle_for
from repro.strategies.state import Picks, StrategySettings, choose
from tests.support.fakes import ArrayLearner, built_in, state_of


def random_case(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(12, 200))
    points = rng.normal(rng.normal(size=5) * 3, 1, (size, 5)).astype(np.float32)
    labeled = rng.permutation(size)[: seed % 3 * 3].tolist()
    return points, labeled, state_of(ArrayLearner(points), size, labeled, seed)


@pytest.mark.parametrize("seed", range(12))
def test_coreset_equals_brute_force(seed):
    points, labeled, state = random_case(seed)
    picks, scores = choose(built_in("coreset"), state, 6)
    assert (scores[0] is None) == (not labeled)
    for rank in range(0 if labeled else 1, 6):
        nearest = cdist(points, points[labeled + picks[:rank]]).min(axis=1)
        assert (picks[rank], scores[rank]) == (nearest.argmax(), pytest.approx(nearest.max(), rel=1e-5))


def test_coreset_starts_at_a_seeded_random_example():
    learner = ArrayLearner(np.eye(50, dtype=np.float32))
    starts = [choose(built_in("coreset"), state_of(learner, 50, seed=seed), 1)[0][0] for seed in (0, 0, 1, 2)]
    assert starts[0] == starts[1]
    assert len(set(starts)) == 3


@pytest.mark.parametrize("seed", range(12))
def test_idds_equals_brute_force(seed):
    points, labeled, state = random_case(seed)
    picks, scores = choose(built_in("idds"), state, 6)
    products = points.astype(float) @ points.T
    for rank in range(6):
        known = labeled + picks[:rank]
        rest = [row for row in range(len(points)) if row not in known]
        expected = {
            row: 0.67 * products[row, [other for other in rest if other != row]].mean()
            - 0.33 * (products[row, known].mean() if known else 0)
            for row in rest
        }
        assert (picks[rank], scores[rank]) == (
            max(expected, key=expected.get),
            pytest.approx(max(expected.values())),
        )


@pytest.mark.parametrize("n", [10, 20, 23])
def test_idds_picks_a_text_again_only_when_no_other_is_left(n):
    points = np.random.default_rng(0).normal(3, 1, (20, 5)).astype(np.float32)
    once = state_of(ArrayLearner(points), 20)
    picks, _ = choose(built_in("idds"), replace(once, pool=3 * once.pool), n)
    assert len({pick % 20 for pick in picks[:20]}) == min(n, 20)


def test_mte_takes_the_highest_entropies_among_the_unlabeled():
    state = state_of(ArrayLearner(entropies=[1, 9, 3, 5, 5]), 5, labeled=[1])
    assert choose(built_in("mte"), state, 3) == ([3, 4, 2], [5, 5, 3])


def test_mc_dropout_takes_the_most_disagreement():
    samples = [["a", "a", "a"], ["a", "b", "c"], ["a", "a", "b"]]
    assert choose(built_in("mc_dropout"), state_of(ArrayLearner(samples=samples), 3), 2) == (
        [1, 2],
        [1, 4 / 6],
    )


def test_mc_dropout_can_keep_to_random_candidates():
    learner, settings = ArrayLearner(samples=[["a", "a"]] * 100), StrategySettings(mc_candidates=5)
    picks, scores = choose(built_in("mc_dropout"), state_of(learner, 100, settings=settings), 5)
    assert scores == [0] * 5
    assert picks == sorted(picks) != list(range(5))


def test_oracle_takes_the_worst_outputs():
    references = ["0", "wrong", "2 and more", "wrong", "4 too"]
    pool = [Example(str(row), str(row), (reference,)) for row, reference in enumerate(references)]
    oracle = oracle_for(pool, make_metric("rouge_l", "cpu"))
    assert choose(oracle, state_of(ArrayLearner(), 5, labeled=[1]), 2) == ([3, 2], [0, 50])


def test_random_is_uniform():
    picks = [choose(built_in("random"), state_of(None, 5, [2], seed), 2)[0] for seed in range(1000)]
    assert np.bincount(np.ravel(picks)) == pytest.approx([500, 500, 0, 500, 500], abs=50)


@pytest.mark.filterwarnings("ignore:One of the clusters is empty")
@pytest.mark.parametrize("strategy", [*(built_in(name) for name in BUILT_IN if name != ORACLE), typical])
@pytest.mark.parametrize("n", [3, 299])
def test_equal_rows_give_distinct_picks_in_pool_order(strategy, n):
    row = np.random.default_rng(0).normal(size=67).astype(np.float32)
    learner = ArrayLearner(np.tile(row, (301, 1)), [1.0] * 301, [["a", "b"]] * 301, [-1.0] * 301)
    picks, _ = choose(strategy, state_of(learner, 301, labeled=[0, 2]), n)
    assert len(set(picks) - {0, 2}) == n
    if strategy.__name__ not in (
        "random",
        "random_again",
        "longest",
        "dual",
    ):  # these go by chance or by length
        assert picks == [1, *range(3, n + 2)]


def test_the_example_takes_the_middle_of_each_cluster_without_a_label():
    points = np.array([[0], [1], [2], [100], [101], [102]], dtype=np.float32)
    assert choose(typical, state_of(ArrayLearner(points), 6, labeled=[0]), 1) == ([4], [3])


def test_an_exhausted_pool_is_an_error():
    with pytest.raises(PoolExhaustedError, match="3 examples are wanted and 2 are left"):
        choose(built_in("random"), state_of(None, 3, [0]), 3)


@pytest.mark.parametrize(
    ("returned", "fault"),
    [
        ([0, 0], "same example more than once"),
        ([0], "1 picks, not the 2"),
        ([0, 4], "labeled rows cannot be picked"),
        ([0, -1], "labeled rows cannot be picked"),
        (np.array([0.0, 1.0]), "float64 where an index"),
        ([True, False], "bool where an index"),
        (None, "NoneType, not Picks"),
        (np.zeros((2, 1), int), "ndarray, not Picks"),
        (Picks([0, 1], [1.0, np.nan]), "scores that are not one finite number"),
    ],
)
def test_wrong_output_is_an_error_that_names_the_strategy(returned, fault):
    def mine(state, n):
        return returned

    with pytest.raises(StrategyError, match=f"the strategy mine returned .*{fault}"):
        choose(mine, state_of(None, 5, labeled=[1]), 2)


def test_scores_that_are_not_finite_pick_nothing():
    with pytest.raises(StrategyError, match="finite score"):
        choose(built_in("mte"), state_of(ArrayLearner(entropies=[1, np.nan]), 2), 1)


def test_the_first_batchs_measures_have_their_known_values():
    pool = np.array([[0, 0], [3, 4], [0, 1], [0, 0]], dtype=np.float32)
    assert diversity(pool[:2]) == 2.5
    assert outlier_score(pool, [0], neighbors=2) == 0.5  # its duplicate counts, and it does not
    assert outlier_score(pool, [0, 1], neighbors=10) == pytest.approx((0 + 1 + 5 + 18**0.5 + 5 + 5) / 6)
    assert relative_performance(np.array([0.0, 0, 2, 2]), [0, 1]) == -1
    assert relative_performance(np.full(3, 0.1), [0]) is None
