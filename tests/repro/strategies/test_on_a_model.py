"""The strategies on a tiny model, through the commands that people use."""

import json

import numpy as np
import pytest

import al4nlg
from data_prep.tasks import Prompt
from repro.models.checkpoints import fetch_checkpoint
from repro.models.engines import load_learner
from repro.models.learner import EngineSettings
from repro.strategies import BUILT_IN, PAPER_STRATEGIES
from repro.strategies.paper import mc_dropout
from repro.strategies.state import PoolState, StrategySettings, choose
from tests.support.tiny_models import sentences

pytestmark = pytest.mark.slow
TEXTS = list(dict.fromkeys(sentences(40, np.random.default_rng(0))))[:30]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def select(folder, model, strategy, n, **more):
    pool = write_rows(folder / "pool.jsonl", [{"input": text} for text in TEXTS])
    picks = al4nlg.select(pool, task="paraphrase", strategy=strategy, n=n, model=model, device="cpu", **more)
    return [pick.input for pick in picks]


@pytest.mark.parametrize("strategy", [name for name in BUILT_IN if name not in PAPER_STRATEGIES])
def test_select_works_before_and_after_the_first_labels(tmp_path, wordy_t5, strategy):
    first = select(tmp_path, wordy_t5, strategy, 3, mc_passes=2)
    labels = write_rows(tmp_path / "labels.jsonl", [{"input": text, "target": "the cat"} for text in first])
    second = select(tmp_path, wordy_t5, strategy, 4, mc_passes=2, labeled=[labels], epochs=1)
    assert len(set(first + second) & set(TEXTS)) == 7


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_early_stopping_repeats_and_gets_independent_samples_of_a_repeated_prompt(wordy_t5, engine):
    learner = load_learner(engine, fetch_checkpoint(wordy_t5), EngineSettings(max_new_tokens=4))
    prompts = [Prompt("", text, "") for text in TEXTS]
    first, again = (
        choose(mc_dropout, PoolState(learner, prompts, (), 0, StrategySettings(mc_passes=3)), 1)
        for _ in range(2)
    )
    assert first == again
    assert first[1][0] > 0.5  # three passes are one call, in which each prompt occurs three times


def test_dual_resumes_with_its_shortlists(bench):
    bench.write(strategies=["dual"], schedule=[1, 1, 1], pool_size=30, analysis_batch=2)
    bench.succeeds("run")
    whole, (_, *later) = bench.results(), sorted(bench.rounds())
    for path in later:
        path.unlink()
    bench.succeeds("run")
    assert bench.results() == whole
    records = [json.loads(path.read_text().partition("\n")[0]) for path in sorted(bench.rounds())]
    assert [len(record["memory"]["shortlisted"]) for record in records] == [10, 19, 28]
