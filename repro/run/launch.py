"""The `run` stage: check, prepare, work through the jobs, and write the tables."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from repro.errors import StudyError
from repro.jobs import Job, Part, datasets_of, plan
from repro.run.hardware import Hardware
from repro.run.preparation import Preparation
from repro.run.progress import Progress
from repro.run.setup import Setup
from repro.store.layout import Layout
from repro.store.tables import write_tables
from repro.studies.code import check_code
from repro.study import Study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    job: Job
    reason: str
    log: Path


@dataclass(frozen=True)
class RunSummary:
    jobs: int  # in the whole study
    done: int
    failures: list[Failure]
    unavailable: list[str]  # datasets that are given out on request and were not supplied
    failed_downloads: dict[str, str]  # a dataset's name, and what to do about it

    def raise_for_failures(self) -> None:
        """Give each reason once, with the jobs that it stopped and their logs."""
        lines = list(self.failed_downloads.values())
        for reason in dict.fromkeys(failure.reason for failure in self.failures):
            lines.append(reason)
            lines += [f"  failed: {f.job}, see {f.log}" for f in self.failures if f.reason == reason]
        if lines:
            raise StudyError("\n".join([*lines, "Finished rounds are kept. Running again retries the rest."]))


def run_study(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> RunSummary:
    jobs, layout = part.of(study), Layout(out.absolute())
    sources = check_code(study)
    layout.check_writable()
    # The workers come first, so that a fault of theirs does not show only after hours of preparation.
    with hardware.start(study, len(jobs)) as workers:
        precision = workers.resolve_precision(study.precision)
        ready = Preparation(study, layout, raw, hardware.local_device()).run(datasets_of(study, jobs))
        setup = Setup(
            study,
            layout,
            ready.checkpoint,
            ready.engine,
            workers.device,
            precision,
            sources,
            ready.classifiers,
        )
        setup.check_records()
        setup.store.discard_damaged()
        ready.save_notes(layout)
        jobs = [job for job in jobs if job.dataset in ready.notes]
        pending = _pending(setup, jobs)
        with closing(Progress(setup.store, jobs)) as progress:
            # The tables follow each job, so that a running or stopped grid can be drawn.
            failed = workers.run(setup, pending, progress, after_job=lambda: write_tables(setup))
    write_tables(setup)
    failures = [Failure(job, layout.failure_reason(job) or "see its log", layout.log(job)) for job in failed]
    done = sum(map(setup.store.is_done, plan(study)))
    return RunSummary(len(plan(study)), done, failures, ready.unavailable, ready.failed_downloads)


def _pending(setup: Setup, jobs: Sequence[Job]) -> list[Job]:
    pending = [job for job in jobs if not setup.store.is_done(job)]
    how = f"{setup.study.model}, {setup.engine} engine, {setup.precision} on {setup.device}"
    log.info("%d of %d jobs to do: %s", len(pending), len(jobs), how)
    return pending
