"""The recorded studies are runs of their presets, and the manual reports what they hold."""

import json
import re

import pytest

from paper_figures.names import strategy_title
from paper_figures.results import read_results
from paper_figures.stats.baselines import copy_scores
from paper_figures.stats.chance import false_alarms
from paper_figures.stats.outcomes import BETTER, NO_USEFUL_GAIN, UNDECIDED, outcomes, overall_verdicts
from repro.study import load_study
from tests.support.workbench import RECORDS, ROOT


def row_of_the_manual(heading, section=""):
    page = (ROOT / "docs/results.md").read_text()
    if section:
        page = page.partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    (cells,) = re.findall(rf"^\| {re.escape(heading)} \| (.*) \|$", page, re.MULTILINE)
    return cells.split(" | ")


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_is_a_run_of_its_preset_and_whole(name):
    recorded = json.loads((ROOT / "results" / name / "results/study.json").read_text())["settings"]
    shared = set(recorded) - {"engine", "precision"}  # a preset leaves these to the machine
    preset = load_study(name).model_dump(mode="json", include=shared)
    assert {"schedule", "repetitions", "learning_rate", "seed"} <= set(preset)
    assert preset == {key: recorded[key] for key in preset}
    assert not read_results(ROOT / "results" / name).shortfall


@pytest.mark.parametrize("name", ["control", "long_tail", "redundant", "redundant_high_rate", "tournament"])
def test_the_false_alarms_in_the_manual_are_the_recorded_ones(name):
    results = read_results(ROOT / "results" / name)
    alarms = false_alarms(results)
    assert len(alarms) == len(results.datasets)
    for found in alarms.itertuples():
        cells = row_of_the_manual(f"`{name}`" + f", `{found.dataset}`" * (len(alarms) > 1))
        assert cells == [f"{found.swaps:,}", f"{found.wilcoxon_share:.1%}", f"{found.interval_share:.1%}"]
        assert (found.wilcoxon, found.interval) == (name == "control",) * 2


@pytest.mark.parametrize("name", ["redundant", "redundant_high_rate", "large", "pilot"])
def test_nothing_beat_random_where_the_manual_says_so(name):
    assert BETTER not in set(outcomes(read_results(ROOT / "results" / name))["outcome"])


@pytest.mark.parametrize(
    ("name", "undecided"), [("pilot", set()), ("tournament", {"facility_location", "dual"})]
)
def test_the_verdicts_across_datasets_in_the_manual_are_the_recorded_ones(name, undecided):
    for verdict in overall_verdicts(read_results(ROOT / "results" / name)):
        assert verdict.outcome == (UNDECIDED if verdict.strategy in undecided else NO_USEFUL_GAIN)


def test_the_long_tail_in_the_manual_is_the_recorded_one():
    results = read_results(ROOT / "results/long_tail")
    means = results.scores.groupby(["strategy", "labeled"])["score"].mean()
    for found in outcomes(results).itertuples():
        scores = ", ".join(f"{means[found.strategy, labeled]:.1f}" for labeled in (32, 64, 96))
        gain = f"{found.mean:+.1f} ({found.low:+.1f} to {found.high:+.1f})"
        assert row_of_the_manual(strategy_title(found.strategy), "A real long tail") == [
            scores,
            gain,
            found.outcome,
        ]


def test_the_control_in_the_manual_is_the_recorded_one():
    results = read_results(ROOT / "results/control")
    verdicts = outcomes(results).set_index("strategy")
    winners = set(verdicts.index[verdicts["outcome"] == BETTER])
    assert winners == {"coreset", "mte", "mc_dropout", "facility_location"}
    final = results.scores.query("labeled == 16").groupby("strategy")["score"].mean()
    for strategy, gain in verdicts["mean"].items():
        cells = row_of_the_manual(strategy_title(strategy), "The positive control")
        assert cells[:2] == [f"{final[strategy]:.1f}", f"{gain:+.1f}"]


def test_the_tournament_in_the_manual_is_the_recorded_one():
    results = read_results(ROOT / "results/tournament")
    verdicts = outcomes(results)
    assert BETTER not in set(verdicts["outcome"])
    assert not verdicts["significant"].any()
    assert (sum(verdicts["outcome"] == UNDECIDED), len(verdicts)) == (15, 18)

    random = results.scores.query("strategy == 'random'").groupby(["dataset", "labeled"])["score"].mean()
    again = verdicts.query("strategy == 'random_again'").set_index("dataset")["mean"]
    others = verdicts.query("strategy != 'random_again'")
    highest = others.groupby("dataset")[["mean", "high", "upper_bound"]].max()
    for column, name in enumerate(("scitldr", "disflqa", "reframing")):
        gain, high, bound = highest.loc[name]
        expected = {
            "The untouched model": f"{random[name, 0]:.1f}",
            "A copy of the input": f"{copy_scores(results)[name]:.1f}",
            "Random, with 16 and with 48 labels": f"{random[name, 16]:.1f}, {random[name, 48]:.1f}",
            "The gain of `random_again` over random": f"{again[name]:+.1f}",
            "The highest gain of the other five": f"{gain:+.1f}",
            "The largest gain that any of their intervals allows": f"{high:.1f}",
            "The largest that any of their one-sided 95% bounds allows": f"{bound:.1f}",
        }
        assert {heading: row_of_the_manual(heading)[column] for heading in expected} == expected
