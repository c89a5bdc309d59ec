"""A worker, wherever it lives: it takes a job's lock, runs the job, and returns how that went."""

import errno
import gc
import os
import re
import socket
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Any, TypeVar

from filelock import Timeout

from data_prep.atomic import write_text
from data_prep.errors import DataError
from repro.errors import StudyError
from repro.jobs import Job
from repro.models.out_of_memory import memory_needed_for, recording_splits
from repro.run.memory import Peak, peak_memory
from repro.run.trajectory import WorkerCache, run_trajectory
from repro.store.layout import Layout
from repro.store.records import RoundRecord
from repro.store.setup import Setup

Answer = TypeVar("Answer")

# PyTorch tells a GPU's errors from others only by their words. Our message for an example that is too large
# has none of these.
_GPU_ERROR = re.compile(r"\bCUDA |CUBLAS_STATUS|cuDNN")


class Outcome(Enum):
    DONE = auto()
    BUSY = auto()  # another launcher has the job
    FAILED = auto()
    GPU_FAILED = auto()  # it is broken or occupied, so the job may well run on another
    DIED = auto()


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    reason: str = ""  # why it failed
    peak: Peak | None = None  # of the worker's process, once the job is done
    splits: int = 0  # how often a batch did not fit in memory


class WorkerDiedError(StudyError):
    """A worker's process ended before it answered."""


class Worker:
    """It holds its device from job to job, so that the model is loaded once.

    `gpu_share` is of the memory of the only GPU that its process sees, if it was given one.
    """

    def __init__(
        self, threads: int | None, gpu_share: float | None, on_round: Callable[[], None] = lambda: None
    ) -> None:
        self._threads, self._gpu_share, self._on_round = threads, gpu_share, on_round
        self._cache = WorkerCache()

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """Run a function within this worker's threads and GPU memory."""
        from repro.models.devices import limit_gpu_memory, using_threads

        with using_threads(self._threads), memory_needed_for("running the study", quote=True):
            if self._gpu_share and self._gpu_share < 1:
                limit_gpu_memory("cuda", self._gpu_share)
            return function(*arguments)

    def attempt(self, setup: Setup, job: Job, wait: bool) -> Attempt:
        """`wait` is for the job's lock, which another launcher may hold."""
        layout = setup.layout
        if not (layout.out.is_dir() and setup.checkpoint.folder.is_dir()):
            raise StudyError(
                f"the node {socket.gethostname()} must see {layout.out} and {setup.checkpoint.folder}: "
                "put the output folder and HF_HOME on storage that all nodes share"
            )
        try:
            held = layout.lock(job).acquire(blocking=wait)
        except Timeout:
            return Attempt(Outcome.BUSY)
        with held:
            try:
                layout.failure(job).unlink(missing_ok=True)
                setup.check_job(job)  # another launcher may have worked on it with another study file
                if setup.store.is_done(job, setup.last_round):
                    return Attempt(Outcome.DONE)
                return self._run(setup, job)
            except Exception as error:
                if is_fatal(error):
                    raise
                return record_failure(layout, job, self._diagnose(error))
            finally:
                gc.collect()  # the next job needs the GPU's memory

    def _run(self, setup: Setup, job: Job) -> Attempt:
        layout, logged = setup.layout, 0

        def log_splits() -> None:
            """A split batch draws other dropout masks, so the log says in which round it was."""
            nonlocal logged
            for rows in splits[logged:]:
                _log(layout, job, f"a batch of {rows} did not fit in memory, so it was split")
            logged = len(splits)

        def report(record: RoundRecord) -> None:
            log_splits()
            _log(layout, job, describe_round(record))
            self._on_round()

        _log(layout, job, f"started on {socket.gethostname()}, process {os.getpid()}")
        with recording_splits() as splits:
            try:
                self.call(run_trajectory, setup, job, report, self._cache)
            finally:
                log_splits()
        peak = peak_memory(setup.device)
        _log(layout, job, f"peak memory: {peak}")
        return Attempt(Outcome.DONE, peak=peak, splits=len(splits))

    def _diagnose(self, error: Exception) -> Attempt:
        from repro.models.devices import reachable_gpu_share

        reason = explain(error)
        if self._gpu_share and _GPU_ERROR.search(reason):
            return Attempt(Outcome.GPU_FAILED, reason)
        if self._gpu_share and "out of memory" in reason and reachable_gpu_share() < 0.75 * self._gpu_share:
            return Attempt(Outcome.GPU_FAILED, f"{reason}. Another program holds much of this GPU's memory.")
        return Attempt(Outcome.FAILED, reason)


def is_fatal(error: BaseException) -> bool:
    """A full disk would fail every other job too, each after minutes of work."""
    return isinstance(error, OSError) and error.errno in (
        errno.ENOSPC,
        errno.EDQUOT,
        errno.EFBIG,
        errno.EROFS,
    )


def for_the_launcher(error: Exception) -> Exception:
    """What to raise there when a call has failed in another process."""
    if is_fatal(error) or isinstance(error, StudyError | DataError):
        return error
    return StudyError(f"a worker cannot run the study: {error}")


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, StudyError | DataError) else f"an unexpected error: {error}"


def record_failure(layout: Layout, job: Job, attempt: Attempt) -> Attempt:
    """Keep the reason for `status`. The exception that is being handled goes to the log."""
    _log(layout, job, f"failed\n{traceback.format_exc()}")
    write_text(layout.failure(job), attempt.reason + "\n")
    return attempt


def describe_round(record: RoundRecord) -> str:
    metric, seconds = record.settings["metric"], sum(record.seconds.values())
    return f"round {record.round}, {record.labeled} labels, {metric} {record.score:.2f} ({seconds:.0f} s)"


def _log(layout: Layout, job: Job, line: str) -> None:
    layout.log(job).parent.mkdir(exist_ok=True)
    with layout.log(job).open("a", encoding="utf-8") as file:
        file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} {line}\n")
