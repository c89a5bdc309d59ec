"""From a study file through the real loop, on a tiny model, to the verdicts."""

import json
import shutil

import numpy as np
import pytest

from paper_figures.results import read_results
from paper_figures.stats.outcomes import outcomes
from tests.support.tiny_models import WORDS
from tests.support.workbench import Workbench, al4nlg, read_csv

QUICK = {"strategies": ["random", "random_again"], "schedule": [2], "test_size": 2, "analysis_batch": 0}
KINDS = {"cat": "sits", "dog": "runs", "bird": "sings", "horse": "sleeps"}


def write_requests(path, kinds, rng):
    """Each row is about one animal, whose verb is the target."""
    texts = (" ".join([kind] * 6 + [*rng.choice(WORDS[:14], 3)]) for kind in kinds)
    rows = ({"input": text, "target": KINDS[kind]} for text, kind in zip(texts, kinds, strict=True))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.slow
def test_a_planted_gain_is_found_and_chance_is_no_gain(bench):
    """Nearly all of the pool is about cats, and the test set has four animals in equal parts."""
    rng = np.random.default_rng(0)
    write_requests(bench.folder / "pool.jsonl", ["cat"] * 200 + [*KINDS][1:] * 4, rng)
    write_requests(bench.folder / "test.jsonl", [*KINDS] * 4, rng)
    bench.write(
        [{"test": "test.jsonl", "prompt": "{input}", "max_new_tokens": 2}],
        strategies=["random", "random_again", "coreset"],
        schedule=[8],
        repetitions=5,
        pool_size=200,
        test_size=16,
        analysis_batch=0,
        epochs=25,
    )
    bench.succeeds("run")
    assert al4nlg("figures", bench.out, "verdicts").exit_code == 0
    coreset, again = read_csv(bench.out / "figures/verdicts.csv")
    assert (coreset["outcome"], float(coreset["mean"]) > 30) == ("better", True), coreset
    assert again["outcome"] not in ("better", "worse"), again


@pytest.fixture(scope="module")
def three(tmp_path_factory, wordy_t5):
    bench = Workbench(tmp_path_factory.mktemp("three"), wordy_t5)
    bench.write(**QUICK, repetitions=3)
    bench.succeeds("run")
    return bench.out


def run_with(bench, repetitions, *options):
    """Whether the verdicts are then anytime-valid, and whether the run has said so."""
    bench.write(**QUICK, repetitions=repetitions)
    output = bench.succeeds("run", *options)
    return read_results(bench.out).anytime_valid, "anytime-valid" in output


def test_another_number_of_repetitions_after_a_verdict_makes_the_intervals_anytime_valid(bench, three):
    shutil.copytree(three, bench.out)
    assert run_with(bench, 3) == (False, False)
    assert run_with(bench, 5) == (True, True)
    assert run_with(bench, 5) == run_with(bench, 2) == run_with(bench, 4) == (True, False)
    assert al4nlg("export", bench.out, bench.folder / "export").exit_code == 0
    assert read_results(bench.folder / "export").study.planned_repetitions == 3

    remembered = outcomes(read_results(bench.out))
    assert run_with(bench, 3) == (False, False)  # the analysis that was planned
    bench.write(**QUICK, repetitions=4, anytime_valid=True)
    bench.succeeds("run")
    assert outcomes(read_results(bench.out)).equals(remembered)


def test_the_plan_is_remembered_whatever_else_changes_with_it(bench, three):
    shutil.copytree(three, bench.out)
    assert run_with(bench, 2) == (True, True)
    assert run_with(bench, 3) == (False, False)
    bench.write(**QUICK | {"strategies": ["random", "longest"]}, repetitions=4)
    assert "anytime-valid" in bench.succeeds("run", "--strategy", "random")
    assert run_with(bench, 4) == (True, False)


def test_stopping_early_after_a_verdict_counts_too(bench, three):
    shutil.copytree(three, bench.out)
    path = bench.out / "results/study.json"
    path.write_text(path.read_text().replace('"repetitions": 3', '"repetitions": 9'))
    assert run_with(bench, 3) == (True, True)


def test_the_number_is_free_until_a_verdict_can_be_seen(bench):
    assert run_with(bench, 2) == run_with(bench, 3, "--strategy", "random") == (False, False)
    assert run_with(bench, 4) == (False, False)
    assert run_with(bench, 5) == (True, True)
    shutil.rmtree(bench.out / "records")
    assert run_with(bench, 2) == (False, False)


@pytest.mark.parametrize(("other", "anytime_valid"), [(2, False), (3, False), (4, True)])
def test_a_merge_remembers_the_smaller_plan(bench, three, other, anytime_valid):
    run_with(bench, other, "--repetition", other)
    assert al4nlg("merge", bench.out, three, "--out", bench.folder / "all").exit_code == 0
    assert read_results(bench.folder / "all").anytime_valid == anytime_valid
