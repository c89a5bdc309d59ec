"""Who runs the next job. One loop serves this process, its subprocesses and a Ray cluster alike.

It decides the order and the retries. Whoever holds a job's lock runs it, so launchers can share a folder.
"""

import logging
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from pickle import PicklingError
from time import sleep
from typing import Any, Protocol, TypeVar

from repro.errors import SettingsError, StudyError
from repro.jobs import Job
from repro.run.progress import Progress
from repro.run.worker import Attempt, Outcome, Worker, WorkerDiedError, explain, is_fatal, record_failure
from repro.store.setup import Setup

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

RETRIES = 3  # of a job whose worker died or whose GPU failed
REST_SECONDS = 600  # for a GPU that failed
POLL_SECONDS = 0.5


class Handle(Protocol):
    """The launcher's end of one worker, which takes one call at a time."""

    def send(self, method: Callable[..., Any], *arguments: Any) -> None:
        """Have it call `method(worker, *arguments)`."""

    def is_ready(self) -> bool:
        """Whether to receive now."""

    def receive(self) -> Any:
        """Return or raise what the call did, or raise WorkerDiedError."""

    def close(self) -> None:
        """End the worker at once, and give up its device."""


class Workers(Protocol):
    """A place where workers can be started."""

    @property
    def device(self) -> str:
        """What the workers call theirs."""

    def room(self) -> int:
        """For how many workers there is room now, those that are running included."""

    def start(self, on_round: Callable[[], None] = ...) -> Handle:
        """A worker that keeps the launcher waiting calls `on_round`, so that progress is still shown."""


def ask(workers: Workers, function: Callable[..., Answer], *arguments: Any) -> Answer:
    """Call a function on a worker, since the launcher's own machine may have no GPU."""
    with closing(workers.start()) as worker:
        try:
            worker.send(Worker.call, function, *arguments)
        except (PicklingError, TypeError) as error:
            raise SettingsError(
                f"a strategy cannot be sent to other processes ({error}): "
                "name it as file.py:function, or use one worker"
            ) from error
        try:
            answer: Answer = worker.receive()
        except WorkerDiedError as error:
            raise StudyError(f"a worker cannot run the study: {error}") from error
    return answer


class Scheduler:
    def __init__(
        self, workers: Workers, setup: Setup, progress: Progress, after_job: Callable[[], None]
    ) -> None:
        self._workers, self._setup, self._progress, self._after_job = workers, setup, progress, after_job
        self._waiting: deque[Job] = deque()
        self._held_elsewhere: set[Job] = set()  # these come last, and then their locks are waited for
        self._running: dict[Handle, Job] = {}
        self._idle: list[Handle] = []
        self._resting: list[Handle] = []
        self._moved_from: dict[Job, Handle] = {}
        self._failures = Counter[Job]()
        self._attempts: dict[Job, Attempt] = {}

    def run(self, jobs: Sequence[Job]) -> dict[Job, Attempt]:
        """Return each job's last attempt. Several workers start with the longest, so as to end together."""
        longest_first = sorted(jobs, key=self._progress.workload.job_seconds_left, reverse=True)
        self._waiting.extend(longest_first if self._workers.room() > 1 else jobs)
        try:
            while self._waiting or self._running:
                self._hand_out()
                if not (ready := [worker for worker in self._running if worker.is_ready()]):
                    sleep(POLL_SECONDS)
                    self._progress.refresh(self._running.values())  # all jobs would load a shared disk
                for worker in ready:
                    self._collect(worker)
        finally:
            for worker in (*self._running, *self._idle, *self._resting):
                worker.close()
        return {job: self._attempts[job] for job in jobs}

    def _hand_out(self) -> None:
        """Ray's own queue keeps no order, so only as many jobs start as there is room for, or one."""
        for worker in [worker for worker in self._resting if worker.is_ready()]:
            self._resting.remove(worker)
            worker.close()
        while not self._running or len(self._running) < self._room_for_jobs():
            if (job := next(filter(self._may_start, self._waiting), None)) is None:
                break
            self._waiting.remove(job)
            worker = self._idle.pop() if self._idle else self._workers.start(self._progress.refresh)
            self._running[worker] = job
            worker.send(Worker.attempt, self._setup, job, job in self._held_elsewhere)
        while self._idle:
            self._idle.pop().close()

    def _may_start(self, job: Job) -> bool:
        """Once the GPU that failed a job has rested, a new worker would get that very GPU again."""
        may_meet_it_again = job in self._moved_from and self._moved_from[job] not in self._resting
        return not may_meet_it_again or bool(self._idle) or not self._running

    def _room_for_jobs(self) -> int:
        return self._workers.room() - len(self._resting)

    def _collect(self, worker: Handle) -> None:
        job = self._running[worker]
        self._attempts[job] = attempt = self._receive(worker, job)
        del self._running[worker]
        if attempt.outcome is Outcome.DONE:
            self._idle.append(worker)
        elif attempt.outcome is Outcome.BUSY:
            self._idle.append(worker)
            self._held_elsewhere.add(job)
            self._waiting.append(job)
        else:
            self._recover(worker, job, attempt.outcome)
        self._progress.refresh()
        if attempt.splits:
            log.warning("%s ran with split batches: see %s", job, self._setup.layout.log(job))
        if attempt.outcome is Outcome.DONE:
            self._after_job()

    def _receive(self, worker: Handle, job: Job) -> Attempt:
        try:
            attempt: Attempt = worker.receive()
        except WorkerDiedError:
            died = Attempt(Outcome.DIED, "its worker died, perhaps for lack of memory")
            return record_failure(self._setup.layout, job, died)
        except Exception as error:
            if is_fatal(error):
                raise
            return record_failure(self._setup.layout, job, Attempt(Outcome.FAILED, explain(error)))
        return attempt

    def _recover(self, worker: Handle, job: Job, outcome: Outcome) -> None:
        """The worker gets no other job, which would inherit what the failure left behind."""
        self._failures[job] += 1
        may_retry = self._failures[job] <= RETRIES
        # Unless its worker holds on to it, a bad GPU would always be the free one, and fail every job.
        moves = may_retry and outcome is Outcome.GPU_FAILED and self._room_for_jobs() > 1
        if moves:
            self._resting.append(worker)
            self._moved_from[job] = worker
            worker.send(_rest, REST_SECONDS)
        else:
            worker.close()
        if moves or (may_retry and outcome is Outcome.DIED):
            self._waiting.appendleft(job)


def _rest(_: Worker, seconds: float) -> None:
    sleep(seconds)
