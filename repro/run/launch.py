"""The `run` stage: check, prepare, work through the jobs, and write the tables."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from repro.errors import StudyError
from repro.jobs import Job, Part, datasets_of, plan
from repro.run.hardware import Hardware, precision_on
from repro.run.memory import Peak, highest
from repro.run.preparation import Preparation, Prepared
from repro.run.processes import before_the_jobs
from repro.run.progress import Progress
from repro.run.scheduler import Scheduler, Workers, ask
from repro.run.start import check_experiment
from repro.run.worker import Attempt, Outcome
from repro.store.export import adopt_exported, check_is_no_bare_export
from repro.store.layout import Layout
from repro.store.records import write_notes
from repro.store.setup import Setup, check_code, strategy_sources
from repro.store.tables import Tables
from repro.study import Study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunSummary:
    jobs: int  # in the whole study
    done: int  # as far as the rounds that were asked for
    failures: list[str]  # the downloads and jobs that failed, in words
    unavailable: list[str]  # datasets that are given out on request and were not supplied
    peak: Peak  # the most memory that any worker of this run has held

    def raise_for_failures(self) -> None:
        if self.failures:
            advice = "Finished rounds are kept. Running again retries the rest."
            raise StudyError("\n".join([*self.failures, advice]))


def run_study(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> RunSummary:
    jobs = part.of(study)
    with hardware.workers_for(study, len(jobs)) as workers:
        preparation = Preparation(study, Layout(out.absolute()), raw, hardware.local_device())
        return run_jobs(jobs, preparation, workers, part.rounds)


def run_jobs(
    jobs: Sequence[Job], preparation: Preparation, workers: Workers, last_round: int | None = None
) -> RunSummary:
    study, layout = preparation.study, preparation.layout
    check_is_no_bare_export(layout)
    sources = strategy_sources(study)
    # A worker gets the study first, so that a fault does not show only after hours of preparation.
    precision = ask(workers, precision_on, workers.device, study)
    ready = before_the_jobs(workers, _prepare, preparation, jobs)
    setup = Setup(
        study,
        layout,
        ready.checkpoint,
        ready.engine,
        workers.device,
        precision,
        sources,
        ready.classifiers,
        last_round,
    )
    jobs = [job for job in jobs if job.dataset in ready.notes]
    adopt_exported(setup, ready.notes)
    setup.check_records()
    check_experiment(setup, jobs)
    setup.store.discard_damaged()
    for dataset, notes in ready.notes.items():
        write_notes(layout, dataset, notes)
    pending = [job for job in jobs if not setup.store.is_done(job, last_round)]
    how = f"{study.model}, {setup.engine} engine, {precision} on {setup.device}"
    log.info("%d of %d jobs to do: %s", len(pending), len(jobs), how)
    tables = Tables(layout)

    def write_tables() -> None:
        tables.write(setup.describe())

    write_tables()  # with the study, by which a run that is stopped in any job can be drawn
    with closing(Progress(setup.store, jobs, last_round)) as progress:
        attempts = Scheduler(workers, setup, progress, after_job=write_tables).run(pending)
    write_tables()
    return RunSummary(
        jobs=len(plan(study)),
        done=sum(setup.store.is_done(job, last_round) for job in plan(study)),
        failures=ready.failed_downloads + _failures(attempts, layout),
        unavailable=ready.unavailable,
        peak=highest(attempt.peak for attempt in attempts.values() if attempt.peak),
    )


def _prepare(preparation: Preparation, jobs: Sequence[Job]) -> Prepared:
    check_code(preparation.study)
    return preparation.run(datasets_of(preparation.study, jobs))


def _failures(attempts: dict[Job, Attempt], layout: Layout) -> list[str]:
    """Each reason once, with the jobs that it stopped and their logs."""
    stopped = defaultdict(list)
    for job, attempt in attempts.items():
        if attempt.outcome is not Outcome.DONE:
            stopped[attempt.reason].append(f"  failed: {job}, see {layout.log(job)}")
    return ["\n".join([reason, *jobs]) for reason, jobs in stopped.items()]
