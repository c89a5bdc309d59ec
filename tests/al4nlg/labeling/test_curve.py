"""The verdict on planted curves, and the intervals against independent calculations."""

import numpy as np
import pytest
from scipy import stats

from al4nlg.labeling.curve import JackknifeScore, jackknife, judge, label_counts
from data_prep.examples import Example
from paper_figures.report.cautions import cautions
from paper_figures.results import read_results
from repro.metrics import make_metric
from tests.support.made_up import make, with_copy


def planted(means, rows, noise=6.0, seed=0):
    """Each row has a difficulty that all models share, and noise of its own in each."""
    rng = np.random.default_rng(seed)
    difficulty = rng.normal(0, 10, rows)
    *curve, copy = (mean + difficulty + rng.normal(0, noise, rows) for mean in (*means, 15))
    estimates = {n: JackknifeScore(s.mean(), s) for n, s in zip((0, 10, 20, 40, 80), curve, strict=True)}
    return judge("rouge_l", rows, estimates, JackknifeScore(copy.mean(), copy))


@pytest.mark.parametrize(
    ("means", "rows", "verdict", "words"),
    [
        ((20, 20, 20, 20, 20), 200, "not helped", "The labels have not helped yet"),
        ((20, 18, 15, 12, 16), 200, "not helped", "The labels have not helped yet"),
        ((20, 22, 25, 29, 34), 200, "rising", "The curve is still rising: going from 40 to 80 labels"),
        ((20, 20, 20, 20, 26), 200, "rising", "The curve is still rising"),
        ((20, 30, 33, 34, 34), 200, "flat", "The curve has flattened"),
        ((20, 30, 36, 38, 33), 200, "flat", "The curve has flattened"),
        ((20, 30, 39, 40, 40.4), 20_000, "flat", "The curve has flattened"),
        ((20, 30, 40, 50, 60), 8, "too few test rows", "too few test rows (8)"),
        ((8, 8, 8, 8, 9), 25, "too few test rows", "whether the labels have helped"),
    ],
)
def test_the_verdict_on_planted_curves(means, rows, verdict, words):
    evaluations = [planted(means, rows, seed=seed) for seed in range(40)]
    assert sum(e.verdict == verdict and words in e.sentence for e in evaluations) >= 32


def test_a_gain_whose_trend_is_unclear_says_both():
    evaluation = planted((20, 23, 25, 27, 28), 30, seed=1)
    assert "whether the curve is still rising: the labels have helped" in evaluation.sentence


def test_labels_that_do_nothing_are_seldom_said_to_help():
    verdicts = [planted((20,) * 5, 50, seed=seed).sentence for seed in range(400)]
    assert sum("have not helped" not in v and "whether the labels have" not in v for v in verdicts) <= 20


def test_identical_outputs_have_not_helped():
    same = JackknifeScore(5.0, np.arange(30.0))
    assert judge("bleu", 30, {0: same, 1: same}, same).verdict == "not helped"


@pytest.mark.parametrize(("last", "copying"), [(12, True), (18, True), (30, False), (5, False)])
def test_evaluate_and_the_report_call_the_same_gains_mostly_copying(tmp_path, last, copying):
    """The untouched model scores 10, and a copy 15."""
    study = with_copy(make(tmp_path, score=lambda *run: last if run[-1] else 10), mlqa=15)
    reported = " ".join(cautions(read_results(study)).get("mlqa", []))
    evaluated = planted((10, 10, 10, 10, last), 2000).against_copy
    assert ("mostly copying" in reported, "mostly copying" in evaluated) == (copying, copying)


def test_the_copy_baseline_is_compared_in_words():
    assert "better than copying" in planted((20,) * 5, 200).against_copy
    assert "worse than copying" in planted((9,) * 5, 200).against_copy


def test_label_counts_double_up_to_all():
    assert [label_counts(n, 4) for n in (60, 3, 1)] == [[0, 8, 15, 30, 60], [0, 1, 2, 3], [0, 1]]


def rows_and_outputs(count):
    rng, words = np.random.default_rng(0), np.array(list("abcdefghijkl"))
    references = rng.choice(words, (count, 10))
    outputs = np.where(rng.random((count, 10)) < rng.random((count, 1)), references, "z")
    return [Example(str(n), "x", (" ".join(r),)) for n, r in enumerate(references)], [*map(" ".join, outputs)]


def test_the_interval_of_a_mean_is_the_t_interval():
    test, outputs = rows_and_outputs(25)
    metric = make_metric("rouge_l", "cpu")
    expected = stats.ttest_1samp(metric.each(outputs, test), 0).confidence_interval()
    for name in ("rouge_l", "any other, by the jackknife"):
        found = jackknife(name, metric, outputs, test, range(25))
        assert (found.value, *found.interval) == pytest.approx(
            (metric.corpus(outputs, test).value, *expected)
        )


@pytest.mark.parametrize("name", ["rouge_l", "any other, by the jackknife"])
def test_repeating_rows_within_their_groups_does_not_narrow_the_interval(name):
    (test, outputs), metric = rows_and_outputs(10), make_metric("rouge_l", "cpu")
    repeated = jackknife(name, metric, outputs * 5, test * 5, [*range(10)] * 5)
    assert repeated.interval == pytest.approx(jackknife(name, metric, outputs, test, range(10)).interval)


@pytest.mark.slow
def test_the_interval_of_bleu_is_about_the_bootstraps():
    test, outputs = rows_and_outputs(60)
    metric, draws = make_metric("bleu", "cpu"), np.random.default_rng(1).integers(60, size=(150, 60))
    scores = [metric.corpus([outputs[r] for r in rows], [test[r] for r in rows]).value for rows in draws]
    low, high = jackknife("bleu", metric, outputs, test, range(60)).interval
    assert high - low == pytest.approx(2 * 1.96 * np.std(scores), rel=0.3)
