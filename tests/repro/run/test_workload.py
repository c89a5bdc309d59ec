"""How long it will take, from a measurement or from the records."""

import json
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from tqdm import tqdm

from repro.jobs import Job, plan
from repro.run import progress
from repro.run.measurement import seconds_each
from repro.run.workload import DatasetCosts, Rates, Workload, recorded_workload
from repro.store.layout import Layout
from repro.store.records import Store
from repro.study import load_study

RATES = Rates(train=1, generate=2, entropy=3, sample=7, embed=0.5)


@pytest.fixture
def costs():
    study = load_study("paper").model_copy(update={"schedule": (10, 20), "analysis_batch": 0})
    return DatasetCosts(study, pool=100, test=5, rates=RATES)


def round_of(number, seconds):
    return SimpleNamespace(round=number, seconds={"train": seconds})


def test_a_jobs_time_is_the_sum_of_its_steps(costs):
    assert costs.rounds("random") == [3 * 10 + 10, 3 * 30 + 10]
    assert costs.rounds("mc_dropout") == [40 + 700, 100 + 630]
    assert costs.rounds("coreset") == [40 + 50, 100 + 50]
    analyzed = replace(costs, study=costs.study.model_copy(update={"analysis_batch": 10}))
    assert analyzed.rounds("oracle") == [40, 100 + 180]
    assert analyzed.shared(5) == 10 + 5 * 100 * 2.5


def test_workers_divide_the_time_down_to_that_of_the_longest_job(costs):
    workload = Workload([Job("d", "random", 1), Job("d", "random", 2), Job("d", "coreset", 1)], {"d": costs})
    total = 10 + 140 + 140 + 240
    assert [workload.seconds_left(workers) for workers in (1, 2, 9)] == [total, total / 2, 240]


def test_the_time_left_follows_the_pace_of_like_jobs(costs):
    begun, other = Job("d", "coreset", 1), Job("d", "random", 1)
    alike, same_dataset, unlike = Job("d", "coreset", 2), Job("d", "mc_dropout", 1), Job("e", "random", 1)
    workload = Workload([begun, other, alike, same_dataset, unlike], {"d": costs, "e": costs})
    workload.finish(begun, round_of(1, 2 * 90))
    workload.finish(other, round_of(1, 15 * 40))
    assert (workload.job_seconds_left(begun), workload.job_seconds_left(alike)) == (2 * 150, 2 * 240)
    assert workload.job_seconds_left(same_dataset) == 6 * 1470
    assert workload.job_seconds_left(unlike) == 6 * 140


def test_the_progress_line_counts_the_workers_by_what_they_have_recorded(finished, monkeypatch):
    store, lines, clock = Store(Layout(finished.out), load_study(finished.study)), [], iter([0, 10])
    jobs = plan(store.study)
    for job in jobs:
        store.layout.round(job, 3).rename(finished.folder / job.strategy)
    for path in [*finished.rounds(), finished.folder / jobs[0].strategy]:
        header, outputs = path.read_text().split("\n", 1)
        path.write_text(json.dumps(json.loads(header) | {"seconds": {"train": 20}}) + "\n" + outputs)
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    monkeypatch.setattr(progress.log, "info", lambda line, *values: lines.append(line % values))

    with closing(progress.Progress(store, jobs)) as shown:
        (finished.folder / jobs[0].strategy).rename(store.layout.round(jobs[0], 3))
        shown.refresh()
    left = tqdm.format_interval(recorded_workload(store, jobs).seconds_left(workers=2))  # 20 s in 10 s
    assert left != "00:00"
    (line,) = lines
    assert f"%, about {left} left] {jobs[0]}: round 3, 8 labels" in line


@pytest.mark.parametrize(("wait", "each"), [(0, 0.5), (2.5, 0.04), (4, 0.001), (0.1, 0.001)])
def test_the_wait_for_a_batchs_longest_output_is_not_charged_to_every_example(wait, each):
    estimated = seconds_each(lambda count: wait + each * count, first=16, most=10_000)
    assert 10_000 * estimated == pytest.approx(wait + each * 10_000)
