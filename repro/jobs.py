"""The grid of a study: one job for each trajectory, in a fixed order, and the pool that each is given."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from data_prep.examples import Example
from data_prep.spec import DatasetSpec
from repro.errors import SettingsError
from repro.loop import Seeds
from repro.study import Study, suggestion


@dataclass(frozen=True)
class Job:
    dataset: str
    strategy: str
    repetition: int  # from 1

    def __str__(self) -> str:
        return f"{self.dataset} / {self.strategy} / repetition {self.repetition}"


@dataclass(frozen=True)
class Part:
    """The part of a grid to work on. An empty filter lets everything through."""

    datasets: Collection[str] = ()
    strategies: Collection[str] = ()
    repetitions: Collection[int] = ()
    index: int | None = None  # one entry of the whole plan, from 0
    rounds: int | None = None  # only so many of each job, which a later run can extend

    def of(self, study: Study) -> list[Job]:
        jobs = plan(study)
        if self.rounds is not None and self.rounds not in range(1, len(study.schedule) + 1):
            raise SettingsError(
                f"there is no round {self.rounds!r}: this study's rounds are 1 to {len(study.schedule)}"
            )
        if self.index is not None and not 0 <= self.index < len(jobs):
            raise SettingsError(f"there is no job {self.index}: this study's jobs are 0 to {len(jobs) - 1}")
        _check("dataset", self.datasets, [spec.name for spec in study.datasets])
        _check("strategy", self.strategies, study.strategies)
        _check(
            "repetition", [str(n) for n in self.repetitions], [str(n + 1) for n in range(study.repetitions)]
        )
        chosen = [
            job
            for index, job in enumerate(jobs)
            if self.index in (None, index)
            and job.dataset in (self.datasets or [job.dataset])
            and job.strategy in (self.strategies or [job.strategy])
            and job.repetition in (self.repetitions or [job.repetition])
        ]
        if self.index is not None and not chosen:
            raise SettingsError(f"job {self.index} is {jobs[self.index]}, which the other filters leave out")
        return chosen

    def last_round(self, study: Study) -> int:
        return self.rounds or len(study.schedule)


def plan(study: Study) -> list[Job]:
    """Strategies vary fastest, so that a run that is cut short leaves whole comparisons."""
    return [
        Job(spec.name, strategy, repetition)
        for spec in study.datasets
        for repetition in range(1, study.repetitions + 1)
        for strategy in study.strategies
    ]


def datasets_of(study: Study, jobs: Sequence[Job]) -> list[DatasetSpec]:
    return [spec for spec in study.datasets if any(job.dataset == spec.name for job in jobs)]


def draw_pool(study: Study, dataset: str, repetition: int, train: Sequence[Example]) -> list[Example]:
    """Drawn anew for each repetition (section 4.1), in the seeded random order that breaks ties."""
    rng = np.random.default_rng(Seeds(study.seed, dataset, repetition).of("pool"))
    return [train[index] for index in rng.permutation(len(train))[: study.pool_size]]


def _check(kind: str, wanted: Collection[str], known: Sequence[str]) -> None:
    for name in wanted:
        if name not in known:
            raise SettingsError(
                f"the study has no {kind} {name!r}{suggestion(name, known)}: it has {', '.join(known)}"
            )
