"""The most useful part of a study that fits into a given time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from repro.jobs import Job


@dataclass(frozen=True)
class Portion:
    """The first rounds of some jobs, and how long they will take."""

    jobs: list[Job]
    last_round: int
    seconds: float


def portions(
    jobs: Sequence[Job], rounds: range, seconds_for: Callable[[Sequence[Job], int], float]
) -> Iterator[Portion]:
    """From the most useful to the least: rounds are given up first, then datasets, and repetitions last.

    A verdict needs repetitions, and most claims count datasets, so the dearest of those go first.
    """
    repetitions = sorted({job.repetition for job in jobs})
    datasets = sorted(
        dict.fromkeys(job.dataset for job in jobs),
        key=lambda name: seconds_for([job for job in jobs if job.dataset == name], rounds[0]),
    )
    for kept_repetitions in _ever_fewer(repetitions):
        for kept_datasets in _ever_fewer(datasets):
            kept = [
                job for job in jobs if job.repetition in kept_repetitions and job.dataset in kept_datasets
            ]
            for last_round in reversed(rounds):
                yield Portion(kept, last_round, seconds_for(kept, last_round))


def _ever_fewer(items: Sequence[object]) -> Iterator[set[object]]:
    return (set(items[:count]) for count in range(len(items), 0, -1))
