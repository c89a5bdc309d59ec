"""A study that has run only its first rounds is judged on those, and says so."""

import pytest

from paper_figures.claims import CLAIMS, judge_claims
from paper_figures.draw import draw
from paper_figures.figures import fig6
from paper_figures.report.answer import answer
from paper_figures.results import read_results
from paper_figures.stats.comparisons import repetition_intervals
from paper_figures.stats.outcomes import outcomes, verdict_cells
from repro.jobs import Part
from repro.study import load_study
from tests.support.made_up import NINE, SIX, THREE, make, planted, read_csv, write_csv

SCHEDULE = (20,) * 6


def begun(out, reached, **changes):
    def done(dataset, strategy, repetition, index):
        return index <= reached(dataset, repetition) > 0

    return read_results(make(out, THREE, schedule=SCHEDULE, repetitions=5, done=done, **changes))


@pytest.mark.parametrize("further", [0, 2])
def test_the_first_rounds_get_the_verdicts_of_a_study_that_ends_there(tmp_path, further):
    part = begun(tmp_path / "part", lambda _, repetition: 6 if repetition <= further else 2)
    short = read_results(make(tmp_path / "short", THREE, schedule=SCHEDULE[:2], repetitions=5))
    assert outcomes(part).equals(outcomes(short))
    assert set(outcomes(part)["repetitions"]) == {5}
    assert repetition_intervals(part).equals(repetition_intervals(short))
    figure, curves = fig6(part)
    assert curves["labeled"].max() == 120
    assert max(axes.get_xlim()[1] for axes in figure.axes) == pytest.approx(1.03 * (120 if further else 40))


def test_each_dataset_is_judged_as_far_as_most_of_its_jobs_have_come(tmp_path):
    reached = {"mscoco": (6, 6, 6, 2, 2), "tldr": (6, 3, 3, 0, 0), "mlqa": (1, 1, 1, 1, 1)}
    results = begun(tmp_path, lambda dataset, repetition: reached[dataset][repetition - 1])
    verdicts = outcomes(results).set_index("dataset")[["rounds", "repetitions"]].drop_duplicates()
    assert verdicts.to_numpy().tolist() == [[6, 3], [3, 3], [1, 5]]
    assert results.shortfall == (
        "Incomplete: 234 of 540 rounds run. "
        "Judged on the first 3 of 6 rounds of Reddit TL;DR; the first 1 of 6 rounds of MLQA."
    )


def test_the_answer_and_the_claims_say_which_rounds_they_rest_on(tmp_path):
    def done(dataset, strategy, repetition, index):
        return index <= 4

    whole = read_results(planted(tmp_path / "whole", curve=(0, 8, 9, 9.5, 10, 10)))
    part = read_results(planted(tmp_path / "part", curve=(0, 8, 9, 9.5, 10, 10), done=done))
    assert [answer(each, verdict_cells(each)).headline for each in (whole, part)] == ["No.", "Not so far."]
    note = "Judged on the first 4 of 5 rounds."
    assert f"{note} This says nothing about the later rounds." in answer(part, verdict_cells(part)).details

    before, after = ([finding for _, finding in judge_claims(each)] for each in (whole, part))
    assert [n for n, finding in enumerate(after, 1) if finding.summary.endswith(note)] == [1, 2, 3, 9, 10]
    assert (before.pop(3).verdict, after.pop(3).verdict) == ("supported", "not tested")
    assert [finding.verdict for finding in before] == [finding.verdict for finding in after]
    draw(part.out, ["claims"])
    assert note in (part.out / "figures/claims.md").read_text().splitlines()[0]


@pytest.mark.parametrize(
    "part",
    [
        Part(rounds=2),
        Part(datasets=["mscoco"]),
        Part(datasets=["tldr", "mlqa"], rounds=1),
        Part(datasets=["mscoco", "parabank1", "parabank2", "gyafc_em", "gyafc_fr"], repetitions=[1, 2, 3]),
        Part(datasets=[name for name in NINE if name != "newsqa"], rounds=3),
        Part(repetitions=[1, 2]),
    ],
)
def test_a_part_can_bring_exactly_the_verdicts_that_are_promised_for_it(tmp_path, part):
    study = load_study("paper", schedule=[20] * 4)
    jobs, last_round = part.of(study), part.last_round(study)
    runs = {(job.dataset, job.repetition) for job in jobs}
    opposite = {"coreset": (0.9, 0.9, 0), "idds": (1.1, 1.1, 0), "mte": (3, 3, -1), "mc_dropout": (3, 3, 1)}
    truths = [
        {"batches": {"mte": (1.1, 1.1, 0.5), ("mlqa", "mte"): (1.1, 1.1, 0.5)}},
        {"effects": dict.fromkeys(SIX[1:], 1), "batches": opposite, "curve": (0, 1, 2, 3, 10)},
    ]
    seen = set()
    for index, truth in enumerate(truths):
        out = planted(
            tmp_path / str(index),
            datasets=NINE,
            done=lambda dataset, _, repetition, number: (
                (dataset, repetition) in runs and number <= last_round
            ),
            **truth,
        )
        rows = read_csv(path := out / "results/batches.csv")
        write_csv(path, rows[0], [r.values() for r in rows if (r["dataset"], int(r["repetition"])) in runs])
        seen |= {(claim.text, finding.verdict) for claim, finding in judge_claims(read_results(out))}
    for claim in CLAIMS:
        reach = claim.needs.reach(study, jobs, last_round)
        found = ((claim.text, "supported") in seen, (claim.text, "not supported") in seen)
        assert (reach.support, reach.refute) == found, claim.text
