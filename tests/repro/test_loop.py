from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from data_prep.examples import Example
from data_prep.tasks import TASKS
from repro.errors import ModelError
from repro.jobs import draw_pool
from repro.loop import Experiment, Seeds
from repro.metrics import make_metric
from repro.metrics.metric import Score
from repro.store.shared import SharedLearner, SharedWork
from repro.study import Study
from tests.support.fakes import ArrayLearner, built_in

# The ids run against the positions, so that taking one for the other shows.
POOL = [Example(str(19 - row), str(row), (f"secret {row}", "other")) for row in range(20)]


def experiment():
    learner = ArrayLearner(entropies=np.arange(20))
    return Experiment(
        learner, make_metric("bleu", "cpu"), TASKS["paraphrase"], POOL, POOL[:2], Seeds(0, "d", 1)
    )


def test_each_round_trains_on_all_labels_so_far():
    run = experiment()
    assert [done.picks for done in run.rounds(built_in("mte"), [2, 1])] == [["0", "1"], ["2"]]
    assert [fit[:2] for fit in run.learner.fits] == [
        ([], []),
        ([19, 18], ["secret 19", "secret 18"]),
        ([19, 18, 17], ["secret 19", "secret 18", "secret 17"]),
    ]


def test_selection_uses_the_previous_rounds_model_and_sees_only_the_labeled_targets():
    seen = []

    def watcher(state, n):
        assert state.labeled_targets == tuple(f"secret {prompt.body}" for prompt in state.labeled)
        seen.append((len(state.learner.fits[-1][0]), len(state.labeled), repr(state).count("secret")))
        return list(range(n))

    list(experiment().rounds(watcher, [2, 3, 1]))
    assert seen == [(0, 0, 0), (2, 2, 2), (5, 5, 5)]


def test_a_resumed_run_equals_an_uninterrupted_one():
    whole, resumed = experiment(), experiment()
    picks = [done.picks for done in whole.rounds(built_in("random"), [5] * 4)]
    assert len({picked for batch in picks for picked in batch}) == 20
    assert [done.picks for done in resumed.rounds(built_in("random"), [5] * 4, picks[:2])] == picks[2:]
    assert resumed.learner.fits == whole.learner.fits[2:]


def test_training_seeds_differ_by_round_and_not_by_strategy():
    random, mte = (
        [r.seeds["training"] for r in experiment().rounds(built_in(s), [1, 1])] for s in ("random", "mte")
    )
    assert random == mte
    assert random[0] != random[1]


def test_seeds_never_change():
    """Stored rounds are resumed from them."""
    assert Seeds(0, "mlqa", 1).of("training", 1) == 602018534


def test_each_repetition_draws_its_own_pool():
    study = Study(name="s", schedule=(1,), pool_size=10, analysis_batch=0)
    first, again, second = (draw_pool(study, "d", repetition, POOL) for repetition in (1, 1, 2))
    assert first == again
    assert len(set(first)) == 10
    assert set(first) != set(second)


def test_a_score_that_is_not_finite_is_no_result():
    broken = replace(experiment(), metric=SimpleNamespace(corpus=lambda *_: Score(float("nan"), {}, "")))
    with pytest.raises(ModelError, match="no result"):
        broken.zero_shot()


def test_only_the_base_models_work_is_shared(tmp_path):
    prompts = experiment().prompts(POOL[:1])

    def learner(entropy, model="a"):
        return SharedLearner(ArrayLearner(entropies=[entropy]), SharedWork(tmp_path, {"model": model}), 0)

    assert learner(1).entropies(prompts) == [1]
    assert learner(3, model="b").entropies(prompts) == [3]
    second = learner(2)
    assert second.entropies(prompts) == [1]
    second.fit(prompts, ["target"], seed=0)
    assert second.entropies(prompts) == [2]
    second.fit([], [], seed=0)
    assert second.entropies(prompts) == [1]
    for path in tmp_path.glob("*.npy"):
        path.write_bytes(path.read_bytes()[:-3])
    assert second.entropies(prompts) == [2]
