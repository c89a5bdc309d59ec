"""What a strategy can reach, and what it can keep."""

import pickle

import numpy as np
import pytest

from data_prep.examples import Example
from data_prep.tasks import TASKS
from repro.errors import StrategyError
from repro.loop import Experiment, Seeds
from repro.metrics import make_metric
from repro.strategies.state import choose
from tests.support.fakes import ArrayLearner, state_of


def test_a_strategy_reaches_the_labels_so_far_and_no_other_target():
    pool = [Example(str(row), str(row), (f"<target {row}>", f"<second {row}>")) for row in range(6)]
    test, seen = [Example("test", "9", ("<target 9>",))], []

    def last_first(state, n):
        everything = pickle.dumps(state)  # all that can be reached from it, the learner included
        reachable = [row for row in range(10) if f" {row}>".encode() in everything]
        seen.append((reachable, [prompt.body for prompt in state.labeled], list(state.labeled_targets)))
        return [len(state.unlabeled) - 1 - rank for rank in range(n)]

    metric = make_metric("bleu", "cpu")
    list(
        Experiment(ArrayLearner(), metric, TASKS["paraphrase"], pool, test, Seeds(0, "", 1)).rounds(
            last_first, [2, 1]
        )
    )
    assert seen == [([], [], []), ([4, 5], ["5", "4"], ["<target 5>", "<target 4>"])]


def remembering(value):
    def mine(state, n):
        state.memory["kept"] = value
        return [0]

    return mine


def test_memory_becomes_what_a_resumed_run_would_read():
    state = state_of(None, 2, memory={"earlier": 1})
    choose(remembering({"a": (np.int64(1), np.float32(0.5), None), "b": np.eye(2, dtype=bool)}), state, 1)
    assert repr(state.memory) == repr(
        {"earlier": 1, "kept": {"a": [1, 0.5, None], "b": [[True, False], [False, True]]}}
    )


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({1, 2}, "a set is not"),
        (np.array([{1}]), "a set is not"),
        ({1: "one"}, "keys of a dict must be strings"),
        ([np.nan], "Out of range float"),
    ],
)
def test_memory_that_cannot_be_stored_is_refused_at_once(value, cause):
    with pytest.raises(StrategyError, match=f"the strategy mine left a state.memory .*{cause}"):
        choose(remembering(value), state_of(None, 2), 1)
