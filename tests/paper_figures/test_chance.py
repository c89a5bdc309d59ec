"""How often each test calls two random strategies different."""

import pytest

from paper_figures.draw import draw
from paper_figures.results import read_results
from paper_figures.stats.chance import false_alarms
from repro.errors import ResultsError
from tests.support.made_up import make, noise, read_csv


def twins(out, difference, repetitions, rounds, **study):
    def score(dataset, strategy, repetition, labeled):
        return 20 + bool(labeled) * (5 + (strategy != "random") * difference(repetition, labeled))

    study = {"strategies": ("random", "random_again")} | study
    return make(out, schedule=(10,) * rounds, repetitions=repetitions, score=score, **study)


def test_the_shares_are_those_of_a_count_by_hand(tmp_path):
    """Of the 8 swaps, 2 give all three repetitions one sign. Their means of 1, 2 and 3 have t = 3.5 < 4.3.

    The ranks of the repetitions add up to 3, 7 and 11, and six pairs are significant only at a sum of 0.
    """
    out = twins(tmp_path, lambda repetition, labeled: repetition + (labeled - 15) / 100, 3, rounds=2)
    draw(out, ["chance"])
    [row] = read_csv(out / "figures/chance.csv")
    assert (row["swaps"], float(row["wilcoxon_share"]), float(row["interval_share"])) == ("8", 0.25, 0)
    assert "| different | not different | 8 | 25.0% | 0.0% |" in (out / "figures/chance.md").read_text()


@pytest.mark.parametrize(("shared", "lowest", "highest"), [(0, 0, 0.15), (5, 0.25, 1)])
def test_only_the_papers_test_is_misled_by_rounds_that_share_their_luck(tmp_path, shared, lowest, highest):
    out = twins(tmp_path, lambda run, labeled: shared * noise(run) + noise(run, labeled), 7, rounds=10)
    row = false_alarms(read_results(out)).iloc[0]
    assert lowest <= row["wilcoxon_share"] <= highest
    assert row["interval_share"] < 0.08


def test_many_repetitions_get_a_sample_of_the_swaps_and_any_label_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("paper_figures.stats.chance.ALL_SWAPS_UP_TO", 4)
    study = {"strategies": ("random", "twin"), "variants": {"twin": {"name": "random_again"}}}
    out = twins(tmp_path, noise, 6, rounds=2, done=lambda *run: run[2:] != (6, 2), **study)
    row = false_alarms(read_results(out)).iloc[0]
    assert (row["strategy"], row["repetitions"], row["swaps"]) == ("twin", 5, 16)


@pytest.mark.parametrize("study", [{"repetitions": 2}, {"repetitions": 3, "strategies": ("random", "idds")}])
def test_it_says_what_it_needs(tmp_path, study):
    with pytest.raises(ResultsError, match="needs 3 repetitions of random and random_again"):
        draw(twins(tmp_path, noise, rounds=2, **study), ["chance"])
