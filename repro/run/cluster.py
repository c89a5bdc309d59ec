"""Scheduling jobs on Ray, whose nodes share the output folder."""

import re
import socket
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from data_prep.atomic import write_text
from repro.errors import StudyError
from repro.jobs import Job
from repro.models.learner import Precision
from repro.run.progress import Progress
from repro.run.setup import Setup
from repro.run.worker import Outcome, attempt, is_fatal, record_failure
from repro.run.worker_cache import WorkerCache

Answer = TypeVar("Answer")

RETRIES = 3  # of a job whose worker died or whose GPU failed
REST_SECONDS = 600  # for a GPU that failed
OCCUPIED = "Another program holds much of this GPU's memory."
# The rest are PyTorch's own words. The message for an example that is too large for a free GPU has none.
GPU_FAULT = rf"{OCCUPIED}|\bCUDA |CUBLAS_STATUS|cuDNN"


class Worker:
    """A Ray actor. It holds its GPU from job to job, so that the model is loaded once."""

    def __init__(self, threads: int, gpu_share: float) -> None:
        self._threads, self._gpu_share, self._cache = threads, gpu_share, WorkerCache()

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        from repro.models.devices import limit_gpu_memory, using_threads

        if 0 < self._gpu_share < 1:
            limit_gpu_memory("cuda", self._gpu_share)
        with using_threads(self._threads):
            return function(*arguments)

    def work(self, setup: Setup, job: Job, wait: bool) -> Outcome:
        if not (setup.layout.out.is_dir() and setup.checkpoint.folder.is_dir()):
            raise StudyError(
                f"the node {socket.gethostname()} must see {setup.layout.out} and {setup.checkpoint.folder}: "
                "put the output folder and HF_HOME on storage that all nodes share"
            )
        outcome = self.call(lambda: attempt(setup, job, wait=wait, cache=self._cache))
        reason = setup.layout.failure_reason(job) or ""
        if outcome is Outcome.FAILED and "out of memory" in reason and self._is_crowded_out():
            write_text(setup.layout.failure(job), f"{reason}. {OCCUPIED}\n")
        return outcome

    def rest(self) -> None:
        self._cache.clear()
        time.sleep(REST_SECONDS)

    def _is_crowded_out(self) -> bool:
        from repro.models.devices import reachable_gpu_share

        return self._gpu_share > 0 and reachable_gpu_share() < 0.75 * self._gpu_share


@dataclass(frozen=True)
class Cluster:
    ray: Any
    device: str
    gpus_per_job: float
    cpus_per_job: int
    threads: int
    limit: int | None  # on the jobs that run at once

    def resolve_precision(self, requested: Precision | Literal["auto"]) -> Precision:
        return self.ask(_probe, requested, self.device)

    def ask(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """Call a function on a worker, since the launcher's own machine may have no GPU."""
        worker = self._new_worker()
        try:
            answer: Answer = self.ray.get(worker.call.remote(function, *arguments))
        except self.ray.exceptions.RayError as error:
            raise StudyError(f"a Ray worker cannot run the study: {self._cause(error) or error}") from error
        finally:
            self.ray.kill(worker)
        return answer

    def run(
        self, setup: Setup, jobs: Sequence[Job], progress: Progress, after_job: Callable[[], None]
    ) -> list[Job]:
        """Start the longest jobs first, and return those that failed."""
        waiting = [(job, False) for job in sorted(jobs, key=progress.workload.job_seconds_left, reverse=True)]
        running: dict[Any, Job] = {}
        busy: dict[Any, Any] = {}  # the worker behind each running job, and each that is resting
        idle: list[Any] = []
        retries, failed = Counter[Job](), []
        while waiting or running:
            # Ray's own queue keeps no order, so it gets only as many jobs as it has room for.
            while waiting and (not running or len(busy) < self._slots()):
                worker, (job, wait) = idle.pop() if idle else self._new_worker(), waiting.pop(0)
                future = worker.work.remote(setup, job, wait)
                running[future], busy[future] = job, worker
            while idle:
                self.ray.kill(idle.pop())
            ended, _ = self.ray.wait(list(busy), timeout=1)
            # Another launcher may be at work, but to look at all jobs every second would load a shared disk.
            progress.refresh(jobs if ended else running.values())
            for future in ended:
                worker = busy.pop(future)
                if future not in running:
                    self.ray.kill(worker)
                    continue
                job = running.pop(future)
                outcome = self._outcome(future, setup, job)
                if outcome is Outcome.DONE:
                    idle.append(worker)
                    after_job()
                elif outcome is Outcome.BUSY:
                    idle.append(worker)
                    waiting.append((job, True))
                else:
                    # A broken or occupied GPU would always be the free one, and fail every job.
                    must_rest = running and retries[job] < RETRIES and _gpu_failed(setup, job)
                    if must_rest:
                        busy[worker.rest.remote()] = worker
                    else:
                        self.ray.kill(worker)  # the next job must not inherit what the failure left behind
                    retries[job] += 1
                    if must_rest or (outcome is None and retries[job] <= RETRIES):
                        waiting.insert(0, (job, False))
                    else:
                        failed.append(job)
        for worker in (*idle, *busy.values()):
            self.ray.kill(worker)
        return failed

    def _outcome(self, future: Any, setup: Setup, job: Job) -> Outcome | None:
        """None if the worker died."""
        try:
            return Outcome(self.ray.get(future))
        except self.ray.exceptions.RayError as error:
            cause = self._cause(error)
            if cause and is_fatal(cause):
                raise cause from None
            record_failure(setup.layout, job, str(cause or "its worker died, perhaps for lack of memory"))
            return Outcome.FAILED if cause else None

    def _cause(self, error: Any) -> BaseException | None:
        return error.cause if isinstance(error, self.ray.exceptions.RayTaskError) else None

    def _slots(self) -> int:
        """Counted again and again, because nodes come and go."""
        resources = self.ray.cluster_resources()
        slots = resources.get("CPU", 0) / self.cpus_per_job
        if self.gpus_per_job:
            slots = min(slots, resources.get("GPU", 0) / self.gpus_per_job)
        return int(min(slots, self.limit or slots))

    def _new_worker(self) -> Any:
        actor = self.ray.remote(num_cpus=self.cpus_per_job, num_gpus=self.gpus_per_job)(Worker)
        return actor.remote(self.threads, self.gpus_per_job)


def _gpu_failed(setup: Setup, job: Job) -> bool:
    return setup.device == "cuda" and bool(re.search(GPU_FAULT, setup.layout.failure_reason(job) or ""))


def _probe(requested: Precision | Literal["auto"], device: str) -> Precision:
    from repro.models.devices import resolve_device, resolve_precision

    return resolve_precision(requested, resolve_device(device))
