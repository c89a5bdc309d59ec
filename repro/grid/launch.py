"""The `run` stage: check, prepare, work through the jobs, and write the tables."""

import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from repro.errors import SettingsError, StudyError
from repro.grid.attempt import Outcome, attempt
from repro.grid.cluster import Cluster, local_cluster, remote_cluster
from repro.grid.progress import Progress
from repro.jobs import Job, Part, plan
from repro.models.engines import resolve_engine
from repro.preparation import Preparation
from repro.run_setup import Setup
from repro.store.layout import Layout
from repro.store.tables import write_tables
from repro.strategies import BUILT_IN
from repro.strategies.custom import source_digest
from repro.study import Study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    """Where to run. None leaves the choice to us."""

    device: str | None = None
    workers: int | None = None  # by default one for each visible GPU
    threads: int | None = None  # for each job; by default OMP_NUM_THREADS, else an equal share of the cores
    ray: str | None = None  # a cluster's address

    def workers_on(self, device: str) -> int:
        from repro.models.devices import gpu_count

        return self.workers or (gpu_count() if device == "cuda" else 1)

    def threads_for(self, workers: int) -> int | None:
        """None leaves a single worker with PyTorch's choice."""
        asked = os.environ.get("OMP_NUM_THREADS", "")
        if self.threads or asked.isdigit():
            return self.threads or int(asked)
        return max(1, (os.cpu_count() or 1) // workers) if workers > 1 else None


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

    def raise_for_failures(self) -> None:
        """Give each reason once, with the jobs that it stopped and their logs."""
        lines = []
        for reason in dict.fromkeys(failure.reason for failure in self.failures):
            lines += [
                reason,
                *(f"  failed: {f.job}, see {f.log}" for f in self.failures if f.reason == reason),
            ]
        if lines:
            raise StudyError(
                "\n".join([*lines, "Finished rounds are kept. Running again retries the failed jobs."])
            )


def run_study(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> RunSummary:
    jobs, layout = part.of(study), Layout(out.absolute())
    sources = {name: source_digest(name, study.folder) for name in study.strategies if name not in BUILT_IN}
    layout.check_writable()

    from repro.models.devices import checked_gpus, resolve_device, resolve_precision, using_threads

    device = resolve_device(None if hardware.ray and hardware.device != "cpu" else hardware.device)
    if not hardware.ray:
        check_gpu_need(study, device, hardware.device)
        checked_gpus(device)
    prepared = Preparation(study, layout, raw, device).run([job.dataset for job in jobs])
    engine = resolve_engine(study.engine, prepared.checkpoint)
    jobs = [job for job in jobs if job.dataset not in prepared.unavailable]

    with _cluster(hardware, device, len(jobs)) as cluster:
        if cluster:
            device, precision = cluster.device, cluster.resolve_precision(study.precision)
            check_gpu_need(study, device, hardware.device)
        else:
            precision = resolve_precision(study.precision, device)
        setup = Setup(
            study, layout, prepared.checkpoint, engine, device, precision, sources, prepared.classifiers
        )
        setup.check_records()
        for path in setup.store.damaged():
            log.warning("%s is cut short or damaged, so it counts as not done and is computed again", path)
        pending = [job for job in jobs if not setup.store.is_done(job)]
        log.info(
            "%d of %d jobs to do: %s, %s engine, %s on %s",
            len(pending),
            len(jobs),
            study.model,
            engine,
            precision,
            device,
        )
        with closing(Progress(setup.store, pending)) as progress, using_threads(hardware.threads_for(1)):
            if cluster:
                failed = cluster.run(
                    setup, sorted(pending, key=progress.cost_left, reverse=True), progress.refresh
                )
            else:
                failed = _run_here(setup, pending, progress)

    write_tables(setup)
    failures = [Failure(job, layout.failure_reason(job) or "see its log", layout.log(job)) for job in failed]
    return RunSummary(
        len(plan(study)), sum(map(setup.store.is_done, plan(study))), failures, prepared.unavailable
    )


def check_gpu_need(study: Study, device: str, requested: str | None) -> None:
    if study.needs_gpu and device == "cpu" and requested != "cpu":
        raise SettingsError(
            f"the study {study.name!r} needs a GPU, and none is visible. "
            "On a CPU, try `make demo` (minutes) or `make reproduce STUDY=pilot` (hours). "
            "To run it here all the same, add DEVICE=cpu or --device cpu."
        )


def _run_here(setup: Setup, jobs: Sequence[Job], progress: Progress) -> list[Job]:
    """Jobs that another launcher holds are left for last, and then waited for. Returns those that failed."""
    outcomes = dict.fromkeys(jobs, Outcome.BUSY)
    for wait in (False, True):
        for job in [job for job in jobs if outcomes[job] is Outcome.BUSY]:
            outcomes[job] = attempt(setup, job, wait=wait, on_round=partial(progress.refresh, [job]))
            progress.refresh([job])
    return [job for job in jobs if outcomes[job] is Outcome.FAILED]


def _cluster(hardware: Hardware, device: str, jobs: int) -> AbstractContextManager[Cluster | None]:
    if hardware.ray:
        return remote_cluster(hardware.ray, hardware.device, hardware.workers, hardware.threads_for(1))
    workers = hardware.workers_on(device)
    if min(jobs, workers) > 1:
        return local_cluster(device, workers, hardware.threads_for(workers) or 1)
    return nullcontext()
