"""One try at one job, under its lock, with its log."""

import errno
import gc
import logging
import os
import re
import socket
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from enum import Enum

from filelock import Timeout

from data_prep.atomic import write_text
from data_prep.errors import DataError
from repro.errors import StudyError
from repro.jobs import Job
from repro.models import out_of_memory
from repro.run.memory import Peak, peak_memory
from repro.run.setup import Setup
from repro.run.trajectory import run_trajectory
from repro.run.worker_cache import WorkerCache
from repro.store.layout import Layout
from repro.store.records import RoundRecord

PEAK_LINE = "peak memory: {} bytes of main memory, {} on the GPU"


class Outcome(Enum):
    DONE = "done"
    BUSY = "busy"  # another launcher has the job
    FAILED = "failed"


def attempt(
    setup: Setup,
    job: Job,
    *,
    wait: bool,
    on_round: Callable[[], None] = lambda: None,
    cache: WorkerCache | None = None,
) -> Outcome:
    layout = setup.layout
    try:
        held = layout.lock(job).acquire(blocking=wait)
    except Timeout:
        return Outcome.BUSY

    def report(record: RoundRecord) -> None:
        _log(layout, job, describe_round(record))
        on_round()

    with held:
        try:
            layout.failure(job).unlink(missing_ok=True)
            setup.check_job(job)  # another launcher may have worked on it with another study file
            if not setup.store.is_done(job):
                _log(layout, job, f"started on {socket.gethostname()}, process {os.getpid()}")
                with _logging_splits(layout, job):
                    run_trajectory(setup, job, report, cache)
                _log(layout, job, PEAK_LINE.format(*peak_memory(setup.device)))
        except Exception as error:
            if is_fatal(error):
                raise
            known = isinstance(error, StudyError | DataError)
            record_failure(layout, job, str(error) if known else f"an unexpected error: {error}")
            return Outcome.FAILED
        finally:
            gc.collect()  # the next job needs the GPU's memory
    return Outcome.DONE


def is_fatal(error: BaseException) -> bool:
    """A full disk would fail every other job too, each after minutes of work."""
    return isinstance(error, OSError) and error.errno in (
        errno.ENOSPC,
        errno.EDQUOT,
        errno.EFBIG,
        errno.EROFS,
    )


def record_failure(layout: Layout, job: Job, reason: str) -> None:
    """Called while the exception is being handled: its traceback goes to the log."""
    _log(layout, job, f"failed\n{traceback.format_exc()}")
    write_text(layout.failure(job), reason + "\n")


def describe_round(record: RoundRecord) -> str:
    metric, seconds = record.settings["metric"], sum(record.seconds.values())
    return f"round {record.round}, {record.labeled} labels, {metric} {record.score:.2f} ({seconds:.0f} s)"


def logged_peaks(layout: Layout, job: Job) -> list[Peak]:
    """What the job's worker had used by the end of each attempt that finished it."""
    log = layout.log(job).read_text("utf-8") if layout.log(job).exists() else ""
    return [Peak(*map(int, found)) for found in re.findall(PEAK_LINE.format(r"(\d+)", r"(\d+)"), log)]


@contextmanager
def _logging_splits(layout: Layout, job: Job) -> Iterator[None]:
    """A split batch draws other dropout masks, and nobody sees what a Ray worker prints."""

    def keep(record: logging.LogRecord) -> bool:
        _log(layout, job, record.getMessage())
        return True

    level = out_of_memory.log.level
    out_of_memory.log.setLevel(logging.INFO)
    out_of_memory.log.addFilter(keep)
    try:
        yield
    finally:
        out_of_memory.log.removeFilter(keep)
        out_of_memory.log.setLevel(level)


def _log(layout: Layout, job: Job, line: str) -> None:
    layout.log(job).parent.mkdir(exist_ok=True)
    with layout.log(job).open("a", encoding="utf-8") as file:
        file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} {line}\n")
