"""What the manual says about the claims and the pilot is what the code finds."""

import re
from dataclasses import replace

from paper_figures.claims import CLAIMS, judge_claims
from paper_figures.reruns import compare_runs
from paper_figures.results import read_results
from tests.support.workbench import ROOT


def test_the_rules_in_the_manual_are_those_that_are_applied():
    page = (ROOT / "docs/figures.md").read_text()
    documented = re.findall(r"^\| \d+ \| (.*) \| (.*) \|$", page, re.MULTILINE)
    assert documented == [(claim.text, claim.rule) for claim in CLAIMS]


def test_the_verdicts_in_the_manual_are_those_of_the_pilot():
    pilot = read_results(ROOT / "results/pilot")
    page = (ROOT / "docs/results.md").read_text()
    documented = re.findall(r"^\| (\d+) \| (.*) \| .* \|$", page, re.MULTILINE)
    verdicts = [finding.verdict for _, finding in judge_claims(pilot)]
    assert documented == [(str(number), verdict) for number, verdict in enumerate(verdicts, 1)]


def test_the_pilot_can_judge_any_strategy_in_the_repetition_that_the_guide_reruns():
    pilot = read_results(ROOT / "results/pilot")
    guide = (ROOT / "docs/reviewing.md").read_text()
    ((dataset, number),) = re.findall(
        r'reproduce STUDY=pilot ARGS="--dataset (\w+) .* --repetition (\d)', guide
    )
    jobs = pilot.scores.query(f"dataset == '{dataset}' and repetition == {number}").groupby("strategy")
    comparisons = [each for _, job in jobs for each in compare_runs(replace(pilot, scores=job), pilot)]
    assert len(comparisons) == 12
    assert [each for each in comparisons if not each.detects_training] == []
