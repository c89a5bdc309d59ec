"""A bar with the time left on a terminal, and a plain line for each round in a log."""

import logging
from collections.abc import Iterable, Sequence
from time import monotonic

from tqdm import tqdm

from repro.jobs import Job
from repro.run.worker import describe_round
from repro.run.workload import format_duration, nominal_workload
from repro.store.records import Store

log = logging.getLogger(__name__)


class Progress:
    """It follows the records on disk, so it sees the rounds of every worker and launcher."""

    def __init__(self, store: Store, jobs: Sequence[Job]) -> None:
        workloads = {
            name: nominal_workload(store.study, store.layout, name) for name in {j.dataset for j in jobs}
        }
        self._store, self._started = store, monotonic()
        self._costs = {job: workloads[job.dataset].round_seconds(job.strategy) for job in jobs}
        self._seen = {job: len(store.rounds(job)) for job in jobs}
        self._total, self._done = sum(map(self.cost_left, jobs)), 0.0
        layout = "{percentage:3.0f}% |{bar}| {elapsed} elapsed, {remaining} left"
        self._bar = tqdm(total=round(self._total), bar_format=layout, smoothing=0, disable=None, leave=False)

    def cost_left(self, job: Job) -> float:
        return sum(self._costs[job][self._seen[job] :])

    def refresh(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if not self._store.layout.round(job, self._seen[job] + 1).exists():
                continue
            for record in self._store.rounds(job)[self._seen[job] :]:
                self._seen[job] = record.round
                self._done += self._costs[job][record.round - 1]
                self._bar.update(int(self._done) - self._bar.n)
                log.info("[%s] %s: %s", self._outlook(), job, describe_round(record))

    def close(self) -> None:
        self._bar.close()

    def _outlook(self) -> str:
        share = min(1, self._done / self._total)
        if share < 0.05:  # too early for an estimate: startup and the shared work dominate the time so far
            return f"{share:4.0%}"
        left = (monotonic() - self._started) * (1 - share) / share
        return f"{share:4.0%}, about {format_duration(left)} left"
