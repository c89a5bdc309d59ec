import numpy as np
import pytest

from repro.errors import StrategyError
from repro.strategies import BUILT_IN, PAPER_STRATEGIES, find_strategy, settings_of
from repro.strategies.state import StrategySettings, choose
from repro.study import Study, load_study
from tests.support.fakes import ArrayLearner, built_in, state_of


def from_row(state, n, start, step=1):
    return [start + step * rank for rank in range(n)]


def test_parameters_reach_a_function_and_a_file(tmp_path):
    (tmp_path / "mine.py").write_text("def pick(state, n, *, start, **more): return [start + more['by']]")
    state = state_of(None, 9)
    assert choose(find_strategy(from_row, tmp_path, {"start": 2}), state, 2)[0] == [2, 3]
    assert choose(find_strategy(from_row, tmp_path, {"start": 2, "step": 3}), state, 2)[0] == [2, 5]
    assert choose(find_strategy("mine.py:pick", tmp_path, {"start": 2, "by": 4}), state, 1)[0] == [6]


def test_a_parameter_overrides_the_study_key_of_its_name():
    def picks(settings, **parameters):
        learner = ArrayLearner(np.array([[1], [2], [3], [9]], np.float32))
        state = state_of(learner, 4, [3], settings=settings)
        return choose(built_in("idds", **parameters), state, 2)

    assert picks(StrategySettings(), idds_weight=0) == picks(StrategySettings(idds_weight=0))
    assert picks(StrategySettings(), idds_weight=0) != picks(StrategySettings())


@pytest.mark.parametrize(
    ("strategy", "parameters", "message"),
    [
        (from_row, {}, "from_row needs a value for its parameter 'start'"),
        (from_row, {"start": 1, "stop": 2}, "from_row has no parameter 'stop'. It takes start, step"),
        (lambda state, n, **more: [], {"n": 2}, "has no parameter 'n'"),
        (lambda state: [], {}, r"must be a function of \(state, n\)"),
        ("random", {"alpha": 1}, "random has no parameter 'alpha'. It takes none"),
        ("oracle", {"alpha": 1}, "oracle has no parameter 'alpha'"),
        (
            "idds",
            {"idds_weight": 1.5},
            "idds_weight of the strategy idds should be less than or equal to 1, not 1.5",
        ),
        ("mc_dropout", {"mc_passes": 1}, "mc_passes .* should be greater than or equal to 2, not 1"),
        ("mc_dropout", {"stop_early": "no"}, "stop_early .* should be a valid boolean, not 'no'"),
        ("huds", {"strata": 2.5}, "strata .* should be a valid integer, not 2.5"),
        ("dual", {"shortlist": True}, "shortlist .* should be a valid integer, not True"),
        ("uherding", {"gamma": 0}, "gamma .* should be greater than 0, not 0"),
    ],
)
def test_wrong_parameters_are_refused_by_name_before_the_strategy_runs(strategy, parameters, message):
    with pytest.raises(StrategyError, match=message):
        find_strategy(strategy, None, parameters)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "oracle"])
def test_records_are_bound_to_just_the_study_keys_that_a_strategy_reads(name):
    read = set()

    class Watched(StrategySettings):
        def __getattribute__(self, key):
            read.add(key)
            return super().__getattribute__(key)

    learner = ArrayLearner(np.eye(4, dtype=np.float32), [1] * 4, [["a", "b"]] * 4, np.zeros(4))
    choose(built_in(name), state_of(learner, 4, [0], settings=Watched()), 2)
    assert {key for key in read if key[0] != "_"} - {"splitting"} == settings_of(name)


def test_the_papers_grid_has_only_the_papers_strategies():
    assert (
        load_study("paper").strategies
        == PAPER_STRATEGIES
        == ("random", "coreset", "idds", "mte", "mc_dropout", "oracle")
    )
    assert Study(name="defaults").strategies == PAPER_STRATEGIES
