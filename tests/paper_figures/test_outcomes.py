"""The four outcomes of a comparison with random."""

import math

import pytest
from scipy.stats import t, ttest_ind_from_stats

from paper_figures.claims.tendencies import oracle_is_worse
from paper_figures.draw import draw
from paper_figures.results import read_results
from paper_figures.stats.comparisons import relative_gains
from paper_figures.stats.outcomes import outcomes, overall_verdicts, tabulate_overall
from tests.support.made_up import NINE, ONE, THREE, make, planted, read_csv, scores_alone, with_copy

PAIR = ("random", "mine")


def cell(out, differences, gain=10, **study):
    """`mine` differs from random by one of `differences` in each repetition, and random gains `gain`."""

    def score(dataset, strategy, repetition, labeled):
        return 20 + bool(labeled) * (gain + (strategy == "mine") * differences[repetition - 1])

    study = {"strategies": PAIR, "repetitions": len(differences), "score": score} | study
    return outcomes(read_results(make(out, **study))).iloc[0]


@pytest.mark.parametrize(
    ("differences", "study", "outcome", "reason"),
    [
        ((1, 1.1, 1.2), {}, "better", ""),
        ((-1, -1.1, -1.2), {}, "worse", ""),
        ((-1, 0, 1), {}, "no useful gain", ""),
        ((0, 0, 0), {}, "no useful gain", ""),
        ((-1, 0, 1), {"margin": 0.1}, "undecided", "the interval is too wide"),
        ((-5, 0, 5), {}, "undecided", "the interval is too wide"),
        ((3, 3), {}, "undecided", "under 3 repetitions"),
        ((0, 0, 0), {"gain": 0}, "undecided", "no clear gain from training"),
        ((-1, -1.1, -1.2), {"gain": -2}, "undecided", "no clear gain from training"),
        ((1, 1.1, 1.2), {"gain": -2}, "undecided", "no clear gain from training"),
        ((3, 3.1, 3.2), {"gain": -2}, "better", ""),  # with this strategy's labels, training does gain
        ((-1, 0, 1), {"done": lambda *run: run[3] > 0}, "undecided", "no zero-shot score"),
        ((1, 1, 1), {"done": lambda *run: run[1] == "random"}, "undecided", "not run"),
        ((1, 1.1, 1.2), {"anytime_valid": True}, "undecided", "the interval is too wide"),
        ((1, 1.1, 1.2) * 2, {"anytime_valid": True}, "better", ""),
    ],
)
def test_each_outcome(tmp_path, differences, study, outcome, reason):
    row = cell(tmp_path, differences, **study)
    assert (row["outcome"], row["reason"]) == (outcome, reason)


@pytest.mark.parametrize(
    ("copy", "margin", "reason"),
    [(15, 2, ""), (25, 1, "the interval is too wide"), (31, math.nan, "no clear gain from training")],
)
def test_the_margin_starts_from_the_better_of_zero_shot_and_copying(tmp_path, copy, margin, reason):
    cell(tmp_path, (-1, 0, 1))  # from 20 to 30
    row = outcomes(read_results(with_copy(tmp_path, mlqa=copy))).iloc[0]
    assert (row["margin"], row["reason"]) == (pytest.approx(margin, nan_ok=True), reason)


def test_the_repetitions_needed_also_suffice_to_show_trainings_gain(tmp_path):
    def score(dataset, strategy, repetition, labeled):
        return 20 + bool(labeled) * (repetition - 1.5)  # gains with a mean of 0.5 and a spread of 1

    row = cell(tmp_path, (0, 0, 0), score=score)
    # Power tables give 27 for a one-sided t test at 0.05 and an effect of half a standard deviation.
    assert (row["reason"], row["repetitions_needed"]) == ("no clear gain from training", 27)


def test_the_interval_is_corrected_for_every_cell_and_the_upper_bound_for_none(tmp_path):
    datasets = {name: NINE[name] for name in ("tldr", "mlqa")}
    row = cell(tmp_path, (1, 2, 3, 4, 5), datasets=datasets, strategies=(*PAIR, "other", "oracle"))
    error = math.sqrt(0.5)
    assert row["high"] == pytest.approx(
        3 + 4.314656 * error
    )  # t with 4 degrees of freedom at 1 - 0.05 / 4 / 2
    assert row["upper_bound"] == pytest.approx(3 + 2.131847 * error)  # and at 0.95
    assert (row["margin"], row["confidence"], row["outcome"]) == (2, 0.9875, "undecided")


def test_two_repetitions_give_no_interval_and_no_number_to_aim_for(tmp_path):
    assert cell(tmp_path, (3, 3.01))[["low", "high", "upper_bound", "repetitions_needed"]].isna().all()


@pytest.mark.parametrize(("planned", "anytime_valid"), [(3, True), (33, True), (34, False)])
def test_the_repetitions_needed_are_those_of_the_test_that_will_apply(tmp_path, planned, anytime_valid):
    differences = (-4, 0, 4)  # power tables give 34 for a t test and half a standard deviation
    row = cell(tmp_path, differences + (0,) * (planned - 3), done=lambda *run: run[2] <= 3)
    wider = cell(tmp_path, differences, anytime_valid=True)["repetitions_needed"]
    assert wider > 50
    assert row["repetitions_needed"] == (wider if anytime_valid else 34)


def overall(out, differences, gains=(10, 10, 10), **study):
    """`mine` on three datasets, each with its own differences and its own gain from training."""

    def score(dataset, strategy, repetition, labeled):
        index = list(THREE).index(dataset)
        return 20 + bool(labeled) * (gains[index] + (strategy == "mine") * differences[index][repetition - 1])

    study = {"strategies": PAIR, "repetitions": len(differences[0]), "score": score} | study
    return tabulate_overall(overall_verdicts(read_results(make(out, THREE, **study)))).iloc[0]


def test_the_overall_interval_is_welchs_for_the_shares_of_each_datasets_gain(tmp_path):
    differences = [(0.1, 0.2, 0.3), (0, 20, 40), (-9, 0, 9)]  # in percent, 20 ± 10 and 40 ± 40
    row = overall(tmp_path, differences, gains=(1, 50, -1), strategies=(*PAIR, "other", "oracle"))
    welch = ttest_ind_from_stats(20, 10, 3, -40, 40, 3, equal_var=False)  # of the sum of the two means
    assert (row["datasets"], row["mean"], row["margin"], row["confidence"]) == (2, 30, 20, 0.975)
    error, freedom = 30 / welch.statistic, 1700**2 / (100**2 + 1600**2) * 2
    assert 2 * t.sf(welch.statistic, freedom) == pytest.approx(welch.pvalue)
    assert (row["high"], row["upper_bound"]) == pytest.approx(30 + t.ppf([0.9875, 0.95], freedom) * error)


@pytest.mark.parametrize(
    ("differences", "study", "outcome", "reason"),
    [
        ((0.5, 1, 1.5), {}, "better", ""),  # though on no dataset by itself
        ((-0.5, -1, -1.5), {}, "worse", ""),
        ((-1, 0, 1), {}, "no useful gain", ""),
        ((0, 0, 0), {}, "no useful gain", ""),
        ((-5, 0, 5), {}, "undecided", "the interval is too wide"),
        ((0.5, 1, 1.5), {"anytime_valid": True, "margin": 0.01}, "better", ""),
        ((0, 1, 2), {"anytime_valid": True}, "undecided", "the interval is too wide"),
        ((3, 3), {}, "undecided", "under 3 repetitions"),
        ((1, 1, 1), {"done": lambda *run: run[:2] != ("tldr", "mine")}, "undecided", "under 3 repetitions"),
        ((1, 1, 1), {"done": lambda *run: run[1] == "random"}, "undecided", "not run"),
        ((1, 1, 1), {"gains": (0, -1, 0)}, "undecided", "no clear gain from training"),
        ((1, 1, 1), {"done": lambda *run: run[3] > 0}, "undecided", "no zero-shot score"),
    ],
)
def test_each_overall_outcome(tmp_path, differences, study, outcome, reason):
    row = overall(tmp_path, [differences] * 3, **study)
    assert (row["outcome"], row["reason"]) == (outcome, reason)
    if outcome == "better":
        assert "better" not in set(outcomes(read_results(tmp_path))["outcome"])


@pytest.mark.slow
def test_the_csv_is_drawn_from_scores_alone_and_gives_a_number_to_the_undecided(tmp_path):
    effects = {"coreset": 1, "mte": (3, 3, 3, 2, -1), "mc_dropout": (-0.1, 0.1, 0, 0, 0)}
    draw(scores_alone(planted(tmp_path, effects, datasets=ONE)), ["verdicts"])
    rows = read_csv(tmp_path / "figures/verdicts.csv")
    assert ",".join(rows[0]).startswith(
        "dataset,strategy,repetitions,mean,low,high,outcome,repetitions_needed"
    )
    assert [row["outcome"] for row in rows] == ["better", "worse", "undecided", "no useful gain"]
    assert [row["repetitions_needed"] for row in rows] == ["", "", "24", ""]
    assert len(read_csv(tmp_path / "figures/verdicts_repetitions.csv")) == 20


def test_the_rounds_of_a_warm_start_are_left_out_of_every_comparison(tmp_path):
    def score(dataset, strategy, repetition, labeled):
        return labeled + (labeled > 20) * {"random": 0, "mine": 3, "oracle": -6}[strategy]

    results = read_results(
        make(tmp_path, strategies=(*PAIR, "oracle"), repetitions=3, score=score, warm_start=1)
    )
    row = outcomes(results).iloc[0]
    assert (row["mean"], row["margin"], row["pairs"]) == (3, 0.2 * 50, 6)
    assert set(relative_gains(results)["round"]) == {2, 3}
    assert oracle_is_worse(results).evidence[0].mean == 6


def test_an_oracle_under_another_label_is_no_candidate(tmp_path):
    variants = {"upper bound": {"name": "oracle"}, "half": {"name": "idds", "parameters": {"weight": 0.5}}}
    out = make(tmp_path, strategies=("random", *variants), variants=variants)
    assert list(outcomes(read_results(out))["strategy"]) == ["half"]
