"""What must be run before a claim can be decided, which `plan` tells before there is any score."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from repro.jobs import Job
from repro.settings import MIN_REPETITIONS
from repro.study import Study

EARLY_SHARE = 4  # "the first few rounds" are the first quarter: 4 of the paper's 18

Enough = Callable[[int], int]  # of so many datasets that a claim covers, how many must have been run


def one(_: int) -> int:
    return 1


def two(_: int) -> int:
    return 2


def most_of(datasets: int) -> int:
    return datasets // 2 + 1


def all_but_one(datasets: int) -> int:
    return datasets - 1


def all_of(datasets: int) -> int:
    return datasets


class Basis(Enum):
    FIRST_ROUNDS = auto()  # as many as have been run
    ALL_ROUNDS = auto()
    FIRST_BATCH = auto()


@dataclass(frozen=True)
class Reach:
    """Which verdicts the scores could bring. Noise may still leave the claim open."""

    support: bool = False
    refute: bool = False


@dataclass(frozen=True)
class Needs:
    basis: Basis
    strategies: Collection[str]
    to_support: Enough = most_of
    to_refute: Enough = most_of
    tasks: Collection[str] = ()  # it covers only their datasets
    least_datasets: int = 1  # in the study

    def reach(self, study: Study, jobs: Sequence[Job], last_round: int) -> Reach:
        """Of these jobs, which are some strategies and repetitions on some datasets."""
        has_basis = {
            Basis.FIRST_ROUNDS: last_round > study.warm_start,
            Basis.ALL_ROUNDS: last_round == len(study.schedule) >= EARLY_SHARE,
            Basis.FIRST_BATCH: study.analysis_batch > 0,
        }
        if (
            not has_basis[self.basis]
            or len(study.datasets) < self.least_datasets
            or len({job.repetition for job in jobs}) < MIN_REPETITIONS
            or not {job.strategy for job in jobs}.issuperset(self.strategies)
        ):
            return Reach()
        tasks = {spec.name: spec.resolved_task.name for spec in study.datasets}
        covered = [name for name, task in tasks.items() if task in (self.tasks or [task])]
        run = len({job.dataset for job in jobs}.intersection(covered))
        questions = len(covered) + len(set(self.tasks) - set(tasks.values()))  # a lacking task stays open
        return Reach(run >= self.to_support(questions), run >= self.to_refute(questions))
