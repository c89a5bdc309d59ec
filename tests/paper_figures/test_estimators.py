from itertools import product

import numpy as np
import pytest
from scipy.stats import norm, t

from paper_figures.stats.estimators import Estimate, IntervalRule, bootstrap_band, t_interval, wilcoxon_p


def midranks(differences):
    sizes = np.abs(differences)
    return np.array([(sizes < size).sum() + ((sizes == size).sum() + 1) / 2 for size in sizes])


@pytest.mark.parametrize("seed", range(12))
def test_small_samples_get_the_share_of_all_sign_patterns(seed):
    differences = np.random.default_rng(seed).normal(0.3, size=seed + 1)
    ranks = midranks(differences)
    sums = np.array(list(product([0, 1], repeat=len(ranks)))) @ ranks
    assert wilcoxon_p(differences) == pytest.approx((sums >= ranks[differences > 0].sum()).mean())


@pytest.mark.parametrize("seed", range(5))
def test_ninety_pairs_get_the_normal_approximation_with_ties_and_zeros(seed):
    differences = np.random.default_rng(seed).normal(0.2, size=90).round(1)
    kept = differences[differences != 0]
    ranks = midranks(kept)
    z = (ranks[kept > 0].sum() - ranks.sum() / 2) / np.sqrt((ranks**2).sum() / 4)
    assert wilcoxon_p(differences) == pytest.approx(norm.sf(z))


@pytest.mark.parametrize(
    ("differences", "p"),
    [
        ([6, 8, 14, 16, 23, 24, 28, 29, 41, -48, 49, 56, 60, -67, 75], 676 / 2**15),  # Darwin's maize
        ([1, 2, 3, 0, 0], 1 / 8),
        ([1, 1, 1, 1], 1 / 16),
        ([-1, -2, -3], 1),
        ([0, 0, 0], 1),
    ],
)
def test_known_p_values(differences, p):
    assert wilcoxon_p(np.array(differences, float)) == pytest.approx(p)


def test_t_interval_agrees_with_the_printed_table():
    reach = 2.776445 * 0.5**0.5
    assert t_interval(np.arange(1.0, 6), 0.95) == pytest.approx((3 - reach, 3 + reach))
    assert t_interval(np.array([2.0, 2.0]), 0.95) == (2, 2)
    assert np.isnan(t_interval(np.array([2.0]), 0.95)).all()


def test_the_band_cuts_off_each_tail_of_all_possible_resamples():
    samples = np.random.default_rng(0).normal(size=(5, 8))
    means = samples[list(product(range(5), repeat=5))].mean(axis=1)
    for end, tail in zip(bootstrap_band(samples), (0.025, 0.975), strict=True):
        assert ((means < end - 1e-12).mean(axis=0) <= tail + 0.005).all()
        assert ((means <= end + 1e-12).mean(axis=0) >= tail - 0.005).all()


def test_a_band_depends_on_its_own_values_alone():
    gap = np.nan
    samples = np.array([[1, 9, 3, gap], [2, gap, gap, gap], [5, 4, gap, gap], [7, 1, gap, gap]])
    band = bootstrap_band(samples)
    assert band[:, 1].tolist() == bootstrap_band(np.array([[4.0], [1], [9]]))[:, 0].tolist()
    assert np.isnan(band[:, 2:]).all()


@pytest.mark.slow
def test_why_no_verdict_depends_on_the_papers_test():
    """No true effect, 5 repetitions of 18 rounds, and a correlation of 0.5 between the rounds of one run."""
    rng, trials, level = np.random.default_rng(0), 600, 0.05 / 4
    differences = rng.normal(size=(trials, 5, 1)) + rng.normal(size=(trials, 5, 18))
    by_round = np.mean([wilcoxon_p(runs.ravel()) < level for runs in differences])
    by_repetition = np.mean([t_interval(runs.mean(axis=1), 1 - level)[0] > 0 for runs in differences])
    assert 0.19 < by_round < 0.29
    assert by_repetition < level


@pytest.mark.parametrize("count", [3, 5, 20, 200])
def test_the_anytime_valid_interval_ends_where_the_mixture_of_likelihood_ratios_reaches_its_level(count):
    """The t statistic's likelihood ratio, averaged over a normal prior on mean / deviation."""
    critical, stretch = IntervalRule(True).critical_value(count, 0.2), np.sqrt(1 + count / 0.25)
    assert t.pdf(critical / stretch, count - 1) / stretch / t.pdf(critical, count - 1) == pytest.approx(
        1 / 0.2
    )


def wrong_at_some_look(rule, most, alpha=0.05):
    """The share of studies with no true effect that report one, looking after each repetition from 3 on."""
    values, wrong = np.random.default_rng(0).normal(size=(4000, most)), False
    for count in range(3, most + 1):
        seen = values[:, :count]
        errors = seen.std(axis=1, ddof=1) / np.sqrt(count)
        wrong |= np.abs(seen.mean(axis=1)) > rule.critical_value(count, alpha) * errors
    return wrong.mean()


def test_only_the_anytime_valid_interval_keeps_its_error_rate_when_we_keep_looking():
    assert wrong_at_some_look(IntervalRule(), 20) > 0.2
    assert (
        0.01 < wrong_at_some_look(IntervalRule(True), 20) < wrong_at_some_look(IntervalRule(True), 100) < 0.05
    )


@pytest.mark.parametrize("spreads", [(1, 1), (1,) * 9, (1, 3), (1, 1, 1, 10)])
def test_the_intervals_keep_their_error_rates_over_several_groups(spreads):
    """The mixture is derived for one sample, and is given Welch's degrees of freedom."""
    studies = np.random.default_rng(0).normal(size=(400, len(spreads), 12)) * np.array(spreads)[:, None]

    def is_wrong(rule, groups):
        low, high = rule.interval(Estimate.of(*groups), 0.1)
        return low > 0 or high < 0

    assert 0.06 < np.mean([is_wrong(IntervalRule(), groups[:, :5]) for groups in studies]) < 0.13
    looks = [any(is_wrong(IntervalRule(True), groups[:, :n]) for n in range(3, 13)) for groups in studies]
    assert 0 < np.mean(looks) < 0.1


@pytest.mark.parametrize("rule", [IntervalRule(), IntervalRule(True)])
@pytest.mark.parametrize(("gain", "alpha"), [(0.5, 0.05), (1.5, 0.05 / 36)])
def test_the_repetitions_needed_are_the_fewest_with_80_percent_power(rule, gain, alpha):
    def power(count):
        values = np.random.default_rng(0).normal(gain, size=(20_000, count))
        errors = values.std(axis=1, ddof=1) / np.sqrt(count)
        return (values.mean(axis=1) > rule.critical_value(count, alpha) * errors).mean()

    needed = rule.repetitions_needed(Estimate.of(np.array([-1.0, 0, 1])), gain, alpha)
    assert power(needed - 1) < 0.81
    assert power(needed) > 0.79


@pytest.mark.parametrize(
    ("values", "gain", "needed"),
    [([-1, 0, 1], 0.5, 34), ([1, 1], 1, 3), ([-1, 0, 1], 60, 4), ([-1, 0, 1], 0.001, None), ([1], 1, None)],
)
def test_known_numbers_of_repetitions(values, gain, needed):
    assert IntervalRule().repetitions_needed(Estimate.of(np.array(values, float)), gain, 0.05) == needed
