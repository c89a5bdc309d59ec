import json
import re

import pytest

from repro.run import measurement
from repro.run.rehearsal import ON_A_GPU, toy_study
from repro.strategies import PAPER_STRATEGIES
from repro.strategies.paper import CANDIDATES_PER_PICK
from repro.study import load_study
from tests.support.workbench import read_csv


@pytest.fixture(autouse=True)
def short_measurements(monkeypatch):
    monkeypatch.setattr(measurement, "ENOUGH_SECONDS", 0)


def input_lengths(path):
    return sorted(len(json.loads(line)["input"]) for line in path.read_text().splitlines())


@pytest.mark.slow
def test_a_rehearsal_takes_the_longest_inputs_through_every_strategy_in_a_folder_of_its_own(bench):
    bench.write([{}, {"name": "gyafc_em", "task": None, "pool": None}], repetitions=3)
    output = bench.succeeds("rehearse")

    assert [path.name for path in bench.out.iterdir()] == ["rehearsal"]
    toy, whole = bench.out / "rehearsal/toy", bench.out / "rehearsal/whole"
    for name, count in (("data/words/train.jsonl", 4), ("data/words/test.jsonl", 1)):
        assert input_lengths(toy / name) == input_lengths(whole / name)[-count:]
    rounds = {(row["strategy"], row["round"]) for row in read_csv(toy / "results/scores.csv")}
    assert rounds == {(strategy, number) for strategy in PAPER_STRATEGIES for number in "012"}
    assert (toy / "figures/fig5.png").is_file()
    ending = r"Verified: all.*6 jobs.*corpus is missing: gyafc_em\nPeak memory.* \d+.*\nEstimated time: \d"
    assert re.search(ending, output, re.DOTALL), output
    assert re.findall("measuring (.*)", output) == ["words"]  # the missing corpus adds no hours


def test_on_a_gpu_mc_dropout_stops_early_in_the_rehearsal_as_in_the_grid():
    toy = toy_study(load_study("paper"), ON_A_GPU)
    assert 0 < CANDIDATES_PER_PICK * toy.analysis_batch <= toy.pool_size


@pytest.mark.slow
def test_a_rehearsal_fails_on_what_would_have_failed_in_a_later_round(bench):
    (bench.folder / "mine.py").write_text(
        "def pick(state, n):\n    return [] if state.labeled else range(n)\n"
    )
    for seed in (0, 1):  # the second finds nothing of the first in its way
        bench.write(strategies=["mine.py:pick"], seed=seed)
        assert "returned 0 picks" in bench.fails("rehearse")
