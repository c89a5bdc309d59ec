"""The first rounds of a study, and the part that fits into a given time."""

import shlex
from dataclasses import replace

import pytest

import al4nlg as library
from al4nlg.cli import planning
from repro.run.hardware import Hardware
from repro.run.measurement import Estimate
from repro.run.workload import DatasetCosts, Rates
from tests.support.workbench import al4nlg

LONG = ("debatesum", "tldr", "newsqa", "mlqa")


def test_a_later_run_extends_the_first_rounds_to_the_undivided_result(bench, undisturbed):
    assert "This run stopped at round 1 of 3." in bench.succeeds("run", "--rounds", 1)
    first = bench.rounds()
    assert [path.name for path in first] == ["round-01.jsonl"] * 6
    assert "6 done, 0 running, 0 failed, 0 waiting; 6 of 6 rounds" in bench.succeeds("status", "--rounds", 1)
    assert "0 done, 0 running, 0 failed, 6 waiting; 6 of 18 rounds" in bench.succeeds("status")

    assert "stopped" not in bench.succeeds("run")
    assert bench.rounds().items() > first.items()
    assert bench.results() == undisturbed.results()


def test_asking_for_fewer_rounds_than_a_folder_has_loses_none(finished):
    rounds, results = finished.rounds(), finished.results()
    summary = library.run(finished.study, finished.out, device="cpu", threads=1, rounds=2)
    assert (summary.done, finished.rounds(), finished.results()) == (6, rounds, results)
    assert "there is no round 4: this study's rounds are 1 to 3" in finished.fails("run", "--rounds", 4)


@pytest.fixture
def timed(monkeypatch):
    """Only training takes time: a second for a label and epoch, and ten on a long dataset."""

    def estimate(study, jobs, hardware, _):
        rates = Rates(train=1, generate=0, entropy=0, sample=0, embed=0)
        costs = {
            job.dataset: DatasetCosts(
                study, 10_000, 1, replace(rates, train=10) if job.dataset in LONG else rates
            )
            for job in jobs
        }
        return Estimate(costs, "a stopwatch", hardware.workers or 1, None, [])

    monkeypatch.setattr(planning, "estimate", estimate)
    monkeypatch.setattr(Hardware, "check_fit", lambda *_: None)


def options_of(output):
    (command,) = (line for line in output.splitlines() if " reproduce " in line)
    return shlex.split(command)[2:]


# One round of 20 labels takes a short dataset 6 minutes a repetition, and K rounds K (K + 1) / 2 times that.
# Two short datasets are given out on request, which leaves 43 times as much.
@pytest.mark.parametrize(
    ("hours", "datasets", "repetitions", "rounds"),
    [
        (130, "mscoco parabank1 parabank2 debatesum tldr newsqa mlqa", "", "3"),
        (128, "mscoco parabank1 parabank2 debatesum tldr newsqa mlqa", "", "2"),
        (21.6, "mscoco parabank1 parabank2 debatesum tldr newsqa mlqa", "", "1"),
        (21.4, "mscoco parabank1 parabank2 debatesum tldr newsqa", "", "1"),
        (5, "mscoco parabank1 parabank2", "", "2"),
        (0.31, "mscoco", "1 2 3", "1"),
    ],
)
def test_rounds_are_given_up_first_then_datasets_then_repetitions(
    tmp_path, timed, hours, datasets, repetitions, rounds
):
    output = al4nlg("plan", "paper", "--out", tmp_path, "--hours", hours).output
    assert "Left out, because the corpus must be requested first: gyafc_em, gyafc_fr\n" in output
    words = options_of(output)
    given = list(zip(words[1::2], words[2::2], strict=True))
    found = [" ".join(v for o, v in given if o == name) for name in ("--dataset", "--repetition", "--rounds")]
    assert found == [datasets, repetitions, rounds]


def test_the_plan_says_what_its_part_can_decide(tmp_path, timed):
    def plan(hours):
        return al4nlg("plan", "paper", "--out", tmp_path, "--hours", hours)

    claims = [line.split("  ")[1:3] for line in plan(24).output.splitlines() if line[:4].strip().isdigit()]
    assert {int(number): way for number, way in claims} == {
        1: "only for",
        **dict.fromkeys((2, 3), "only against"),
        **dict.fromkeys((5, 6, 7, 8, 9, 10), "either way"),
    }
    assert "It decides nothing by itself, because a verdict takes 3 repetitions." in plan(0.25).output
    refused = plan(0.01)
    assert refused.exit_code == 1
    assert "nothing fits into 0.01 hours: the smallest part takes an estimated 06:00" in refused.output


def test_the_printed_command_runs_and_the_next_plan_goes_on_from_it(bench, timed):
    bench.out = bench.folder / "it's $my out"
    budget = ("--strategy", "mte", "--hours", 9.5 / 3600)  # the rounds take 3, 6 and 8 seconds
    first = options_of(bench.succeeds("plan", *budget))
    assert first[-2:] == ["--rounds", "2"]
    assert al4nlg("run", *first).exit_code == 0
    assert {(path.parts[-3], path.name) for path in bench.rounds()} == {
        ("mte", f"round-0{n}.jsonl") for n in (1, 2)
    }

    assert options_of(bench.succeeds("plan", *budget)) == first[:-2]
    assert "nothing is left to run" in bench.fails("plan", *budget, "--rounds", 2)
