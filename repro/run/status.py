"""Where a study stands, from its records and locks. It loads no model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import Timeout

from repro.jobs import Job
from repro.run.workload import nominal_workload
from repro.store.records import Store

State = Literal["done", "running", "failed", "waiting"]


@dataclass(frozen=True)
class JobStatus:
    job: Job
    state: State
    round_seconds: list[float]  # of the finished rounds


def job_status(store: Store, job: Job) -> JobStatus:
    state: State = "waiting"
    if store.is_done(job):
        state = "done"
    elif _is_locked(store, job):
        state = "running"
    elif store.layout.failure_reason(job):
        state = "failed"
    return JobStatus(job, state, [sum(record.seconds.values()) for record in store.rounds(job)])


def seconds_left(store: Store, statuses: Sequence[JobStatus]) -> float | None:
    """One worker's time, at the pace of the finished rounds that are most alike. None before the first."""
    workloads = {
        name: nominal_workload(store.study, store.layout, name) for name in {s.job.dataset for s in statuses}
    }
    costs = {s.job: workloads[s.job.dataset].round_seconds(s.job.strategy) for s in statuses}
    seconds: dict[tuple[str, ...], float] = defaultdict(float)
    cost_done: dict[tuple[str, ...], float] = defaultdict(float)
    for status in statuses:
        for kind in _kinds(status.job):
            seconds[kind] += sum(status.round_seconds)
            cost_done[kind] += sum(costs[status.job][: len(status.round_seconds)])
    if not cost_done[()]:
        return None
    left = 0.0
    for status in statuses:
        kind = next(kind for kind in _kinds(status.job) if cost_done[kind])
        left += sum(costs[status.job][len(status.round_seconds) :]) * seconds[kind] / cost_done[kind]
    return left


def _kinds(job: Job) -> list[tuple[str, ...]]:
    return [(job.dataset, job.strategy), (job.dataset,), ()]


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
