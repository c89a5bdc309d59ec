"""A single worker: the jobs run one after another, without Ray."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

from repro.jobs import Job
from repro.models.learner import Precision
from repro.run.progress import Progress
from repro.run.setup import Setup
from repro.run.worker import Outcome, attempt
from repro.run.worker_cache import WorkerCache

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class ThisProcess:
    device: str
    threads: int | None

    def resolve_precision(self, requested: Precision | Literal["auto"]) -> Precision:
        from repro.models.devices import resolve_precision

        return resolve_precision(requested, self.device)

    def ask(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        from repro.models.devices import using_threads

        with using_threads(self.threads):
            return function(*arguments)

    def run(
        self, setup: Setup, jobs: Sequence[Job], progress: Progress, after_job: Callable[[], None]
    ) -> list[Job]:
        """Return the jobs that failed. Those that another launcher holds are waited for at the end."""
        from repro.models.devices import using_threads

        outcomes, cache = dict.fromkeys(jobs, Outcome.BUSY), WorkerCache()
        refresh = partial(progress.refresh, jobs)  # all of them, because another launcher may be at work
        with using_threads(self.threads):
            for wait in (False, True):
                for job in [job for job in jobs if outcomes[job] is Outcome.BUSY]:
                    outcomes[job] = attempt(setup, job, wait=wait, on_round=refresh, cache=cache)
                    refresh()
                    if outcomes[job] is Outcome.DONE:
                        after_job()
        return [job for job in jobs if outcomes[job] is Outcome.FAILED]
