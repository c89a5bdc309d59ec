"""The recorded studies are whole runs of their presets, and the manual reports what they hold."""

import json
import re

import pytest

from paper_figures.results import read_results
from paper_figures.stats.chance import false_alarms
from repro.study import load_study
from tests.support.workbench import RECORDS, ROOT


def row_of_the_manual(heading):
    page = (ROOT / "docs/results.md").read_text()
    (cells,) = re.findall(rf"^\| {re.escape(heading)} \| (.*) \|$", page, re.MULTILINE)
    return cells.split(" | ")


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_is_a_whole_run_of_its_preset(name):
    recorded = json.loads((ROOT / "results" / name / "results/study.json").read_text())["settings"]
    shared = set(recorded) - {"engine", "precision"}  # a preset leaves these to the machine
    preset = load_study(name).model_dump(mode="json", include=shared)
    assert {"schedule", "repetitions", "learning_rate", "seed"} <= set(preset)
    assert preset == {key: recorded[key] for key in preset}
    assert not read_results(ROOT / "results" / name).shortfall


@pytest.mark.parametrize("name", ["redundant", "redundant_high_rate"])
def test_the_false_alarms_in_the_manual_are_the_recorded_ones(name):
    (found,) = false_alarms(read_results(ROOT / "results" / name)).itertuples()
    assert row_of_the_manual(f"`{name}`") == [f"{found.wilcoxon_share:.1%}", f"{found.interval_share:.1%}"]
    assert (found.wilcoxon, found.interval) == (False, False)


@pytest.mark.parametrize(
    ("heading", "strategy", "budgets"),
    [
        ("Zero-shot", "random", [0]),
        ("Random, with 8 and with 32 labels", "random", [8, 32]),
        ("Random again, with 32 labels", "random_again", [32]),
        ("Core-Set, with 32 labels", "coreset", [32]),
        ("Facility location, with 32 labels", "facility_location", [32]),
    ],
)
def test_the_controls_scores_in_the_manual_are_the_recorded_ones(heading, strategy, budgets):
    for name, cell in zip(("redundant", "redundant_high_rate"), row_of_the_manual(heading), strict=True):
        means = read_results(ROOT / "results" / name).scores.groupby(["strategy", "labeled"])["score"].mean()
        assert cell == ", ".join(f"{means[strategy, labeled]:.1f}" for labeled in budgets)
