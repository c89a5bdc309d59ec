"""Before and during a run: `doctor`, `plan`, `rehearse` and `status`."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click
from tqdm import tqdm

from al4nlg.cli import options
from al4nlg.cli.drawing import draw_and_pin
from al4nlg.cli.reviewing import verify_hashes
from data_prep.spec import DatasetSpec
from repro import jobs as grid
from repro.errors import SettingsError, StudyError
from repro.jobs import Job, Part, datasets_of
from repro.models.checkpoints import fetch_checkpoint
from repro.run.doctor import examine
from repro.run.hardware import Hardware
from repro.run.measurement import Measurement, measure
from repro.run.memory import highest, peak_memory
from repro.run.preparation import Preparation
from repro.run.progress import job_status
from repro.run.rehearsal import Rehearsal
from repro.run.workload import Workload, download_bytes, output_bytes, recorded_workload
from repro.store.layout import Layout
from repro.store.records import Store
from repro.store.setup import check_code
from repro.study import Study


@click.command()
@options.study
@options.raw
@options.hardware
@options.part
def doctor(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> None:
    """Check the GPU, data, models, memory and disk, and take one full-size training step."""
    failed = False
    for finding in examine(study, Layout(out), raw, hardware, part.of(study)):
        click.echo(f"{finding.verdict:<5}{finding.topic:<10} {finding.text}")
        failed |= finding.verdict == "FAIL"
    if failed:
        raise StudyError("the study cannot run here as it is: see FAIL above")


@click.command()
@options.study
@options.raw
@options.hardware
@options.part
def plan(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> None:
    """List the jobs, and estimate hours and disk from a short measurement on this machine."""
    layout, jobs, device = Layout(out), part.of(study), hardware.local_device()
    try:
        hardware.check_fit(study, device)
    except SettingsError as error:
        _list_jobs(study, dict.fromkeys(jobs, ""))
        click.echo(f"Nothing was measured: {error}")
        return
    layout.check_writable()
    specs = datasets_of(study, jobs)
    measured = _measure(specs, partial(measure, Preparation(study, layout, raw, device)), hardware)
    workload = _workload(jobs, measured)
    _list_jobs(study, {job: tqdm.format_interval(workload.job_seconds_left(job)) for job in jobs})
    _say_hours(jobs, measured, hardware)
    config = fetch_checkpoint(study.locate(study.model), study.revision).config
    width = config.get("d_model") or config.get("hidden_size")
    size = tqdm.format_sizeof(output_bytes(study, layout, jobs, width), "B")
    downloads = tqdm.format_sizeof(download_bytes(specs, layout, raw), "B")
    click.echo(f"Estimated disk: {size} in {out}, and {downloads} of corpora to download")
    if rough := _on_stand_in_text(measured):
        click.echo(f"Measured on stand-in text, so rough until `make data` has run: {rough}")


@click.command()
@options.study
@options.raw
@options.hardware
@options.part
def rehearse(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> None:
    """Take the study from data to figures at toy size, on each dataset's longest inputs.

    It works in OUT/rehearsal, and ends with the peak memory and the hours that the whole study would take.
    """
    jobs = part.of(study)
    check_code(study)
    with hardware.workers_for(study, len(jobs)) as workers:
        rehearsal = Rehearsal(study, out / "rehearsal", raw, hardware.local_device(), workers.device)
        summary, toy = rehearsal.run(jobs, workers), rehearsal.layout.out
    summary.raise_for_failures()
    if not summary.done:
        raise StudyError("nothing was rehearsed, because every corpus is missing")
    draw_and_pin(toy, ())
    verify_hashes(toy)
    jobs = [job for job in jobs if job.dataset not in summary.unavailable]
    measured = _measure(datasets_of(study, jobs), rehearsal.measure, hardware)
    click.echo(f"\nThe rehearsal passed: {summary.done} jobs are in {toy}. Their scores mean nothing.")
    if summary.unavailable:
        missing = ", ".join(summary.unavailable)
        click.echo(f"Left out of the rehearsal and the time, because the corpus is missing: {missing}")
    if rough := _on_stand_in_text(measured):
        click.echo(f"Timed on stand-in text, because the paraphrase filter was stopped early: {rough}")
    click.echo(f"Peak memory of one process: {highest([summary.peak, peak_memory(rehearsal.device)])}")
    _say_hours(jobs, measured, hardware)


@click.command()
@options.study
@options.part
def status(study: Study, out: Path, part: Part) -> None:
    """Show what is done, running and failed, and the time left."""
    store = Store(Layout(out), study)
    statuses = [job_status(store, job) for job in part.of(study)]
    counts, rounds = Counter(each.state for each in statuses), len(study.schedule)
    states = ", ".join(f"{counts[state]} {state}" for state in ("done", "running", "failed", "waiting"))
    finished = sum(each.rounds for each in statuses)
    click.echo(f"{study.name} in {out}: {states}; {finished:,} of {len(statuses) * rounds:,} rounds")
    for each in statuses:
        if each.state == "running":
            click.echo(f"running  {each.job}: {each.rounds} of {rounds} rounds")
        elif each.state == "failed":
            click.echo(
                f"failed   {each.job}: {store.layout.failure_reason(each.job)} ({store.layout.log(each.job)})"
            )
    if absent := [spec.name for spec in study.datasets if not store.layout.is_prepared(spec.name)]:
        click.echo(f"Not prepared, so left out of the time: {', '.join(absent)}")
    for path in store.damaged():
        click.echo(f"damaged  {path}: the next run computes it again")
    workload = recorded_workload(store, [each.job for each in statuses if each.job.dataset not in absent])
    if workload.seconds_spent() and workload.cost_left():
        workers = max(1, counts["running"])
        left = tqdm.format_interval(workload.seconds_left(workers))
        click.echo(f"Time left: about {left} with {workers} running at once")


COMMANDS = (doctor, plan, rehearse, status)


def _measure(
    specs: Sequence[DatasetSpec], measure: Callable[[DatasetSpec], Measurement], hardware: Hardware
) -> dict[str, Measurement]:
    from repro.models.devices import using_threads

    with using_threads(hardware.threads_for(hardware.workers_on(hardware.local_device()))):
        return {spec.name: measure(spec) for spec in specs}


def _on_stand_in_text(measured: dict[str, Measurement]) -> str:
    return ", ".join(name for name, each in measured.items() if not each.on_real_data)


def _workload(jobs: Sequence[Job], measured: dict[str, Measurement]) -> Workload:
    return Workload(jobs, {name: each.costs for name, each in measured.items()})


def _say_hours(jobs: Sequence[Job], measured: dict[str, Measurement], hardware: Hardware) -> None:
    workload, machine = _workload(jobs, measured), measured[jobs[0].dataset].hardware
    alone = tqdm.format_interval(workload.seconds_left(workers=1))
    click.echo(f"Estimated time: {alone} on one worker ({machine}), without preparing the data")
    if (workers := hardware.workers_on(hardware.local_device())) > 1:
        click.echo(f"With {workers} workers: {tqdm.format_interval(workload.seconds_left(workers))}")


def _list_jobs(study: Study, times: dict[Job, str]) -> None:
    width = max(len(str(job)) for job in times)
    for index, job in enumerate(grid.plan(study)):
        if job in times:
            click.echo(f"{index:>4}  {job!s:<{width}}  {times[job]:>9}".rstrip())
    click.echo(f"{len(times)} jobs, {len(times) * len(study.schedule):,} rounds")
