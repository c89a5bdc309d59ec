"""The intervals against independent calculations."""

import numpy as np
import pytest
from scipy import stats

from al4nlg.labeling.curve import jackknife, label_counts
from data_prep.examples import Example
from repro.metrics import make_metric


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
