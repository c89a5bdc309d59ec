"""The four outcomes of a comparison with random."""

import math

import pytest

from paper_figures.claims.tendencies import oracle_is_worse
from paper_figures.draw import draw
from paper_figures.results import read_results
from paper_figures.stats.comparisons import relative_gains
from paper_figures.stats.outcomes import outcomes
from tests.support.made_up import NINE, ONE, make, planted, read_csv, scores_alone, with_copy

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


@pytest.mark.slow
def test_the_csv_is_drawn_from_scores_alone_and_gives_a_number_to_the_undecided(tmp_path):
    effects = {"coreset": 1, "mte": (3, 3, 3, 2, -1), "mc_dropout": (-0.1, 0.1, 0, 0, 0)}
    draw(scores_alone(planted(tmp_path, effects, datasets=ONE)), ["verdicts"])
    rows = read_csv(tmp_path / "figures/verdicts.csv")
    assert ",".join(rows[0]).startswith(
        "dataset,strategy,repetitions,mean,low,high,outcome,repetitions_needed"
    )
    assert [row["outcome"] for row in rows] == ["better", "worse", "undecided", "no useful gain"]
    assert [row["repetitions_needed"] for row in rows] == ["", "", "14", ""]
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
