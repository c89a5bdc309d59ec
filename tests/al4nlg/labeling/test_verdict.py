"""The verdict on planted curves, and the step that it leads to."""

from dataclasses import replace

import numpy as np
import pytest

from al4nlg import Evaluation
from al4nlg.labeling.commands import python_call
from al4nlg.labeling.curve import JackknifeScore
from al4nlg.labeling.verdict import Evidence, Supply, next_step, verdict_on
from paper_figures.report.cautions import cautions
from paper_figures.results import read_results
from tests.support.made_up import make, with_copy

RISING, FLAT = (20, 22, 25, 29, 34), (20, 30, 33, 34, 34)


def planted(means, rows, copy=15, seed=0, **facts):
    """Each row has a difficulty that all models share, and noise of its own in each."""
    rng = np.random.default_rng(seed)
    difficulty = rng.normal(0, 10, rows)
    *curve, copies = (mean + difficulty + rng.normal(0, 6, rows) for mean in (*means, copy))
    scores = {n: JackknifeScore(s.mean(), s) for n, s in zip((0, 10, 20, 40, 80), curve, strict=True)}
    return Evidence("rouge_l", rows, scores, JackknifeScore(copies.mean(), copies), **facts)


@pytest.mark.parametrize(
    ("means", "rows", "facts", "verdict", "words"),
    [
        ((20,) * 5, 200, {}, "not helped", "differs from the untouched one"),
        (RISING, 200, {}, "rising", "The curve is still rising: going from 40 to 80 labels"),
        ((20, 20, 20, 20, 26), 200, {}, "rising", "The curve is still rising"),
        (FLAT, 200, {}, "flat", "The curve has flattened"),
        ((20, 30, 39, 40, 40.4), 20_000, {}, "flat", "The curve has flattened"),
        ((20, 18, 15, 12, 16), 200, {}, "falling", "going from 0 to 80 labels"),
        ((20, 30, 36, 38, 33), 200, {}, "falling", "going from 40 to 80 labels"),
        ((20, 30, 40, 33, 33), 200, {}, "falling", "going from 20 to 80 labels"),
        (FLAT, 200, {"copy": 34}, "not helped", "differs from a copy of the input"),
        (RISING, 200, {"copy": 40}, "not helped", "differs from a copy of the input by -"),
        (FLAT, 200, {"copy": 34, "sari_is_missing": True}, "wrong metric", "ROUGE-L may not see"),
        ((35, 35, 35, 35, 35), 200, {"copy": 34.8, "sari_is_missing": True}, "wrong metric", "from a copy"),
        (FLAT, 200, {"copy": 31.5}, "too few test rows", "whether the curve is still rising"),
        (FLAT, 200, {"copied": 0.7}, "copying", "mostly returns its input"),
        ((20, 30, 40, 50, 60), 8, {}, "too few test rows", "too few test rows (8)"),
        ((8, 8, 8, 8, 9), 25, {"copy": 5}, "too few test rows", "whether the labels have helped"),
    ],
)
def test_the_verdict_on_planted_curves(means, rows, facts, verdict, words):
    found = [verdict_on(planted(means, rows, seed=seed, **facts)) for seed in range(40)]
    assert sum(name == verdict and words in sentence for name, sentence in found) >= 32


@pytest.mark.parametrize(("means", "copy"), [((20,) * 5, 15), ((5, 15, 20, 20, 20), 20)])
def test_labels_that_teach_nothing_or_only_copying_are_seldom_said_to_help(means, copy):
    sentences = [verdict_on(planted(means, 50, copy, seed))[1] for seed in range(400)]
    assert sum("rising" in sentence or "flattened" in sentence for sentence in sentences) <= 20


def test_a_fall_of_a_quarter_of_the_gain_is_seldom_called_flat():
    verdicts = [verdict_on(planted((20, 30, 34, 35, 32), 50, seed=seed))[0] for seed in range(400)]
    assert verdicts.count("flat") <= 20


def test_identical_outputs_have_not_helped():
    same = JackknifeScore(5.0, np.arange(30.0))
    assert verdict_on(Evidence("bleu", 30, {0: same, 1: same}, same))[0] == "not helped"


@pytest.mark.parametrize(
    ("verdict", "test_rows", "supply", "call"),
    [
        ("rising", 50, {}, "select(80, drafts=True)"),
        ("rising", 50, {"unlabeled": 7, "waiting": 3}, "select(7, drafts=True)"),
        ("rising", 50, {"unlabeled": 0}, 'save("model")'),
        ("flat", 50, {}, 'save("model")'),
        *((verdict, 50, {}, "select(80)") for verdict in ("copying", "falling", "not helped")),
        ("wrong metric", 50, {}, 'evaluate(..., metric="sari")'),
        ("too few test rows", 8, {}, "select(0, holdout=42)"),
        ("too few test rows", 50, {}, "select(0, holdout=50)"),
        ("too few test rows", 50, {"testable": 15}, "select(0, holdout=15)"),
        ("too few test rows", 50, {"testable": 0}, 'save("model")'),
        ("too few test rows", 15, {"waiting": 35}, "evaluate(...)"),
        ("too few test rows", 100, {}, "select(80)"),
    ],
)
def test_the_next_step(verdict, test_rows, supply, call):
    step = next_step(verdict, planted(RISING, test_rows), Supply(is_held_out=True, **supply))
    assert python_call(step) == f"session.{call}"


@pytest.mark.parametrize(
    ("metric", "lead", "verdict"),
    [("rouge_l", 0, "flat"), ("rouge_l", -9, "not helped"), ("sari", 0, "not helped"), ("sari", 20, "flat")],
)
def test_losing_to_the_nearest_example_or_only_deleting_as_much_is_no_reason_to_stop(metric, lead, verdict):
    evidence = planted(FLAT, 2000)
    nearest = JackknifeScore(evidence.last.value - lead, evidence.last.pseudo_values - lead)
    assert verdict_on(replace(evidence, metric=metric, nearest=nearest))[0] == verdict


@pytest.mark.parametrize(("last", "copying"), [(12, True), (18, True), (30, False), (5, False)])
def test_evaluate_and_the_report_call_the_same_gains_mostly_copying(tmp_path, last, copying):
    """The untouched model scores 10, and a copy 15."""
    study = with_copy(make(tmp_path, score=lambda *run: last if run[-1] else 10), mlqa=15)
    reported = " ".join(cautions(read_results(study)).get("mlqa", []))
    evaluated = str(Evaluation.of(planted((10, 10, 10, 10, last), 2000), {}))
    assert ("mostly copying" in reported, "mostly copying" in evaluated) == (copying, copying)


@pytest.mark.parametrize(("score", "words"), [(20, "better than"), (9, "worse than"), (15, "not clearly")])
def test_the_copy_baseline_is_compared_in_words(score, words):
    assert f"The model is {words}" in str(Evaluation.of(planted((score,) * 5, 200), {}))
