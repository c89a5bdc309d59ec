"""Where a study stands. It is read from the records and locks, so it covers every worker and launcher."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from time import monotonic
from typing import Literal

from filelock import Timeout
from tqdm import tqdm

from repro.jobs import Job
from repro.run.worker import describe_round
from repro.run.workload import recorded_workload
from repro.store.records import Store

log = logging.getLogger(__name__)

State = Literal["done", "running", "failed", "waiting"]

EARLY_SHARE = 0.05  # until this much of a run is done, startup and the shared work dominate its time


class Progress:
    """During a run: a line for each round, and on a terminal a bar below them."""

    def __init__(self, store: Store, jobs: Sequence[Job], last_round: int | None = None) -> None:
        self.workload = recorded_workload(store, jobs, last_round)
        self._store, self._jobs, self._started = store, jobs, monotonic()
        self._cost_at_start, self._spent_at_start = self.workload.cost_left(), self.workload.seconds_spent()
        layout = "|{bar}| {desc}, {elapsed} elapsed"
        self._bar = tqdm(total=1, desc="0%", bar_format=layout, disable=None, leave=False)

    def refresh(self, only: Collection[Job] = ()) -> None:
        """Show the new rounds of all jobs, since another launcher may be at work, or of some."""
        for job in only or self._jobs:
            seen = self.workload.rounds_done[job]
            if self._store.layout.round(job, seen + 1).exists():
                for record in self._store.rounds(job)[seen:]:
                    self.workload.finish(job, record)
                    share = 1 - self.workload.cost_left() / (self._cost_at_start or 1)
                    outlook = f"{share:4.0%}" + (self._time_left() if share >= EARLY_SHARE else "")
                    self._bar.n = share
                    self._bar.set_description_str(outlook)
                    log.info("[%s] %s: %s", outlook, job, describe_round(record))

    def close(self) -> None:
        self._bar.close()

    def _time_left(self) -> str:
        """The seconds recorded in each second count the workers of all launchers, less their pauses."""
        workers = (self.workload.seconds_spent() - self._spent_at_start) / (monotonic() - self._started)
        return f", about {tqdm.format_interval(self.workload.seconds_left(workers))} left"


def job_state(store: Store, job: Job, last_round: int | None = None) -> State:
    if store.is_done(job, last_round):
        return "done"
    if _is_locked(store, job):
        return "running"
    return "failed" if store.layout.failure_reason(job) else "waiting"


def _is_locked(store: Store, job: Job) -> bool:
    lock = store.layout.lock(job)
    try:
        if Path(lock.lock_file).exists():
            lock.acquire(blocking=False)
            lock.release()
    except Timeout:
        return True
    except PermissionError:  # somebody else's folder, where we cannot tell
        return False
    return False
