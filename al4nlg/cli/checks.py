"""Before and during a run: `doctor`, `rehearse` and `status`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import get_args

import click
from tqdm import tqdm

from al4nlg.cli import options
from al4nlg.cli.drawing import draw_and_pin
from al4nlg.cli.planning import say_hours
from al4nlg.cli.reviewing import verify_hashes
from repro.errors import StudyError
from repro.jobs import Part
from repro.run import rehearsal
from repro.run.doctor import examine
from repro.run.hardware import Hardware
from repro.run.measurement import estimate
from repro.run.memory import highest, peak_memory
from repro.run.preparation import Preparation
from repro.run.progress import State, job_state
from repro.run.workload import Workload, recorded_workload
from repro.store.layout import Layout
from repro.store.records import Store
from repro.study import Study


@click.command()
@options.launch
def doctor(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> None:
    """Check the GPU, data, models, memory and disk, and briefly try all that the jobs will run."""
    failed = False
    for check in examine(study, Layout(out), raw, hardware, part.of(study)):
        click.echo(f"{check.verdict:<5}{check.topic:<10} {check.text}")
        failed |= check.verdict == "FAIL"
    if failed:
        raise StudyError("the study cannot run here as it is: see FAIL above")


@click.command()
@options.launch
def rehearse(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> None:
    """Take the study from data to figures at toy size, on each dataset's longest inputs.

    It works in OUT/rehearsal, and ends with the peak memory and the hours that the whole study would take.
    """
    jobs, folder = part.of(study), out / "rehearsal"
    toy = folder / rehearsal.TOY
    with hardware.workers_for(study, len(jobs)) as workers:
        preparation = Preparation(study, Layout(folder), raw, hardware.local_device())
        summary = rehearsal.rehearse(preparation, jobs, workers)
    summary.raise_for_failures()
    if not summary.done:
        raise StudyError("nothing was rehearsed, because every corpus is missing")
    draw_and_pin(toy, ())
    verify_hashes(toy)
    jobs = [job for job in jobs if job.dataset not in summary.unavailable]
    measured = estimate(study, jobs, hardware, partial(rehearsal.with_rehearsed_data, preparation))
    click.echo(f"\nThe rehearsal passed: {summary.done} jobs are in {toy}. Their scores mean nothing.")
    if summary.unavailable:
        missing = ", ".join(summary.unavailable)
        click.echo(f"Left out of the rehearsal and the time, because the corpus is missing: {missing}")
    if rough := ", ".join(measured.on_stand_ins):
        click.echo(f"Timed on stand-in text, because the paraphrase filter was stopped early: {rough}")
    click.echo(f"Peak memory of one process: {highest([summary.peak, peak_memory(preparation.device)])}")
    say_hours(Workload(jobs, measured.costs, part.rounds), measured)


@click.command()
@options.study
@options.part
def status(study: Study, out: Path, part: Part) -> None:
    """Show what is done, running and failed, and the time left."""
    layout, rounds = Layout(out), part.last_round(study)
    store = Store(layout, study)
    states = {job: job_state(store, job, rounds) for job in part.of(study)}
    done = recorded_workload(store, list(states), rounds).rounds_done
    finished, counts = {job: min(done[job], rounds) for job in states}, Counter(states.values())
    jobs = ", ".join(f"{counts[state]} {state}" for state in get_args(State))
    click.echo(
        f"{study.name} in {out}: {jobs}; {sum(finished.values()):,} of {len(states) * rounds:,} rounds"
    )
    for job, state in states.items():
        if state == "running":
            click.echo(f"running  {job}: {finished[job]} of {rounds} rounds")
        elif state == "failed":
            click.echo(f"failed   {job}: {layout.failure_reason(job)} ({layout.log(job)})")
    if absent := [spec.name for spec in study.datasets if not layout.is_prepared(spec.name)]:
        click.echo(f"Not prepared, so left out of the time: {', '.join(absent)}")
    for path in store.damaged():
        click.echo(f"damaged  {path}: the next run computes it again")
    workload = recorded_workload(store, [job for job in states if job.dataset not in absent], rounds)
    if workload.seconds_spent() and workload.cost_left():
        workers = max(1, counts["running"])
        left = tqdm.format_interval(workload.seconds_left(workers))
        click.echo(f"Time left: about {left} with {workers} running at once")


COMMANDS = (doctor, rehearse, status)
