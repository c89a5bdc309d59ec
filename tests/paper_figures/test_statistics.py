import numpy as np
import pandas as pd
import pytest

from paper_figures.markup import to_csv
from paper_figures.results import read_results
from paper_figures.stats.batches import batch_means
from paper_figures.stats.comparisons import relative_gains, repetition_intervals, significance
from paper_figures.stats.curves import learning_curves
from paper_figures.summary import score_summary
from tests.support.made_up import BATCHES_HEADER, NINE, SCORES_HEADER, SIX, make, rising, write_csv

TWO = {name: NINE[name] for name in ("mscoco", "mlqa")}


def planted(dataset, strategy, repetition, labeled):
    """Core-Set and Oracle win every pair, IDDS loses every pair, and the others tie with random."""
    sign = {"coreset": 1, "oracle": 1, "idds": -1}.get(strategy, 0)
    return 10 * repetition + labeled + sign * labeled * (1 + repetition / 100) / 10


def lines(frame):
    return to_csv(frame).decode().splitlines()


def from_rows(out, *rows):
    rows = [("d", strategy, run, index, 20 * index, "chrf", score) for strategy, run, index, score in rows]
    write_csv(out / "results/scores.csv", SCORES_HEADER, rows)
    return read_results(out)


def test_figure_1_tests_trained_rounds_one_sidedly_and_leaves_out_oracle(tmp_path):
    assert lines(significance(read_results(make(tmp_path, repetitions=3, score=planted)))) == [
        "dataset,strategy,pairs,p_value,p_adjusted,significant",
        f"mlqa,coreset,9,{1 / 512},{4 / 512},True",
        "mlqa,idds,9,1,1,False",
        "mlqa,mte,9,1,1,False",
        "mlqa,mc_dropout,9,1,1,False",
    ]


def test_the_correction_counts_own_strategies_before_they_have_run(tmp_path):
    def done(dataset, strategy, repetition, index):
        return strategy in ("random", "coreset")

    tests = significance(read_results(make(tmp_path, strategies=(*SIX, "a.py:f"), score=planted, done=done)))
    assert lines(tests)[1] == f"mlqa,coreset,6,{1 / 64},{5 / 64},False"
    assert lines(tests)[-1] == "mlqa,a.py:f,0,,,"


def test_pairs_are_matched_by_repetition_and_round_not_by_position(tmp_path):
    random = [("random", 7, 1, 10), ("random", 7, 2, 20), ("random", 0, 1, 30)]
    mine = [("mine", 0, 2, -99), ("mine", 0, 1, 31), ("mine", 7, 2, 22), ("mine", 3, 1, -99)]
    assert lines(significance(from_rows(tmp_path, *random, *mine)))[1] == "d,mine,2,0.25,0.25,False"


def test_rounding_noise_is_no_difference(tmp_path):
    rows = [
        (name, 1, index, score) for name, score in (("random", 0.3), ("a", 0.1 + 0.2)) for index in range(9)
    ]
    assert significance(from_rows(tmp_path, *rows))["p_value"].tolist() == [1]


def test_repetition_intervals_use_the_corrected_t_quantile(tmp_path):
    rows = repetition_intervals(read_results(make(tmp_path, repetitions=5, score=planted)))
    coreset = rows[rows["strategy"] == "coreset"]
    assert coreset["difference"].tolist() == pytest.approx([4.04, 4.08, 4.12, 4.16, 4.2])
    reach = 4.314656 * 0.04 * 0.5**0.5  # t with 4 degrees of freedom, at 1 - 0.05 / 4 / 2
    interval = coreset[["mean", "low", "high", "confidence"]].iloc[0].tolist()
    assert interval == pytest.approx([4.12, 4.12 - reach, 4.12 + reach, 0.9875])
    assert rows["status"].tolist()[::5] == ["better", "worse", "inconclusive", "inconclusive"]


def test_a_repetition_that_is_under_way_stays_out_of_the_interval(tmp_path):
    out = make(tmp_path, repetitions=4, score=planted, done=lambda *run: run[2] < 4 or run[3] < 2)
    coreset = repetition_intervals(read_results(out)).query("strategy == 'coreset'")
    assert coreset["pairs"].tolist() == [3, 3, 3, 1]
    assert coreset[["repetitions", "mean"]].iloc[0].tolist() == pytest.approx([3, 4.08])


def test_one_repetition_has_no_interval_and_none_is_not_run(tmp_path):
    results = from_rows(tmp_path, ("random", 1, 1, 5), ("a", 1, 1, 7), ("b", 1, 0, 1))
    assert lines(repetition_intervals(results))[1:] == [
        "d,a,1,1,2,1,2,,,0.975,inconclusive",
        "d,b,,0,,0,,,,,not run",
    ]


def test_gains_are_relative_to_the_size_of_random_s_change(tmp_path):
    random = [("random", 1, index, score) for index, score in enumerate([10, 14, 8, 10, 10.01, 10.01])]
    mine = [("mine", 1, index, score) for index, score in enumerate([10, 15, 9, 11, 11.01, 9.01])]
    results = from_rows(tmp_path, *random, *mine, ("random", 2, 1, 1), ("mine", 2, 1, 2))
    assert [line.removeprefix("other,d,mine,") for line in lines(relative_gains(results))[1:]] == [
        "1,1,20,25,shown",
        "1,2,40,50,shown",
        "1,3,60,,R = Z",
        "1,4,80,10000,above axis",
        "1,5,100,-10000,below axis",
        "2,1,20,,no zero-shot",
    ]


def test_curves_average_what_has_been_run_and_list_what_has_not(tmp_path):
    results = read_results(make(tmp_path, done=lambda dataset, strategy, run, index: run + index < 4))
    curve = learning_curves(results, results.datasets, ["mte"])
    scores = np.array([[rising("mlqa", "mte", run, labeled) for run in (1, 2)] for labeled in (20, 40)])
    assert curve["status"].tolist() == ["complete", "complete", "partial", "not run"]
    assert curve["mean"].tolist()[1:3] == pytest.approx([scores[0].mean(), scores[1, 0]])
    assert curve.loc[1, ["low", "high"]].tolist() == pytest.approx(sorted(scores[0]))
    assert lines(curve)[-1] == "mlqa,mte,bleu,3,60,0,,,,not run"


def test_batch_averages_weigh_datasets_equally_and_take_only_shared_ones(tmp_path):
    make(tmp_path, {**TWO, "tldr": NINE["tldr"]}, strategies=("random", "idds", "mte"))
    rows = [
        *(("mscoco", name, run, 2 * run, 0, "") for name in ("random", "idds") for run in (1, 2)),
        *(("mlqa", name, 1, 7, 0, -1) for name in ("random", "idds")),
        ("tldr", "random", 1, 1000, 0, 5),
    ]
    write_csv(tmp_path / "results/batches.csv", BATCHES_HEADER, rows)
    means = batch_means(
        read_results(tmp_path), read_results(tmp_path).batches, ["diversity", "relative_performance"]
    )
    assert {
        "diversity,random,mscoco,2,3,complete",
        "diversity,random,tldr,1,1000,partial",
        "diversity,random,,2,5,partial",
        "diversity,idds,tldr,0,,not run",
        "diversity,mte,,0,,not run",
        "relative_performance,random,mscoco,0,,undefined",
        "relative_performance,random,,1,-1,partial",
    } <= set(lines(means))


def test_the_summary_marks_what_is_unfinished(tmp_path):
    def done(dataset, strategy, repetition, index):
        return dataset == "mlqa" and (strategy, repetition, index) != ("coreset", 2, 3)

    make(tmp_path, TWO, ("coreset", "random"), score=planted, done=done)
    assert score_summary(tmp_path).splitlines()[3:] == [
        "Dataset  Metric  Labels  Zero-shot  Random  Core-Set",
        "MSCOCO   iBLEU       60          -       -         -",
        "MLQA     BLEU        60      15.00   75.00     76.06*",
        "Incomplete: 11 of 24 rounds run. (* some repetitions are missing, - all are)",
    ]


def test_csv_numbers_ignore_the_last_bits_and_names_are_no_formulas():
    tie = 2.0**-12  # its ninth digit is its last, and a 5
    frame = pd.DataFrame(
        {"name": ["=1+1", "a,b", "NA"], "p": [np.nextafter(tie, 1), np.nextafter(tie, 0), -0.0]}
    )
    assert lines(frame)[1:] == ["'=1+1,0.00024414062", '"a,b",0.00024414062', "NA,0"]
