"""A results folder: the scores that exist, and the plan that they are part of."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd

from paper_figures.errors import ResultsError
from paper_figures.names import (
    ORACLE,
    PAPER_STRATEGIES,
    PAPER_TASKS,
    RANDOM,
    TASK_TITLES,
    UNKNOWN_TASK,
    counted,
    task_title,
)
from paper_figures.stats.estimators import Floats
from paper_figures.study import MARGIN, RecordedStudy, read_study
from paper_figures.tidy import Parser, count, number, number_or_empty, read_table, text

TRAJECTORY: Mapping[str, Parser] = {"dataset": text, "strategy": text, "repetition": count}


@dataclass(frozen=True)
class Dataset:
    name: str
    title: str
    task: str
    metric: str
    labeled: Mapping[int, int]  # the number of labels in each planned round

    @property
    def trained(self) -> list[int]:
        """The rounds that train a model."""
        return sorted(self.labeled.keys() - {0})

    @property
    def rounds(self) -> int:
        return len(self.trained)

    @property
    def task_title(self) -> str:
        return task_title(self.task)


@dataclass(frozen=True, eq=False)
class Results:
    """The plan is all that study.json names, and whatever else has scores."""

    out: Path
    study: RecordedStudy | None
    scores: pd.DataFrame
    datasets: tuple[Dataset, ...]
    strategies: tuple[str, ...]
    repetitions: int

    @property
    def compared(self) -> list[str]:
        """The strategies that are tested against random. Their number is the Bonferroni divisor."""
        return [strategy for strategy in self.strategies if strategy not in (RANDOM, *self.oracles)]

    @property
    def oracles(self) -> list[str]:
        """Oracle reads the references, so under any label it is no candidate."""
        return self.labels_of(ORACLE)

    def labels_of(self, name: str) -> list[str]:
        """The labels under which the study runs a built-in strategy."""
        variants = self.study.settings.variants if self.study else {}
        names = {label: variant.name for label, variant in variants.items()}
        return [label for label in self.strategies if names.get(label, label) == name]

    @property
    def warm_start(self) -> int:
        return self.study.settings.warm_start if self.study else 0

    @property
    def margin(self) -> float:
        return self.study.settings.margin if self.study else MARGIN

    @property
    def anytime_valid(self) -> bool:
        return self.study.settings.anytime_valid if self.study else False

    def compared_rounds(self, dataset: Dataset) -> list[int]:
        """In the rounds of a warm start, every strategy takes random's batch."""
        return [number for number in dataset.trained if number > self.warm_start]

    @property
    def by_task(self) -> list[Dataset]:
        tasks = [*TASK_TITLES, *(dataset.task for dataset in self.datasets)]
        return sorted(self.datasets, key=lambda dataset: tasks.index(dataset.task))

    @property
    def stamp(self) -> str:
        """What every output says about itself, so that a small run cannot pass for the paper's."""
        repetitions = counted(self.repetitions, "repetition")
        if self.study is None:
            return f"Study and model unknown (no study.json); {repetitions}."
        settings = self.study.settings
        revision = (self.study.model_revisions.get(settings.model) or "").removeprefix("sha256:")
        model = f"{settings.model} (revision {revision[:8]})" if revision else settings.model
        rounds = counted(len(settings.schedule), "round")
        return (
            f"Study {settings.name}, model {model}.\n{repetitions} of {rounds}; "
            f"pool up to {settings.pool_size:,}, test set up to {settings.test_size:,}."
        )

    @property
    def shortfall(self) -> str:
        """Empty once every planned round has a score."""
        planned = sum(dataset.rounds for dataset in self.datasets) * len(self.strategies) * self.repetitions
        done = int((self.scores["round"] > 0).sum())
        return f"Incomplete: {done:,} of {counted(planned, 'round')} run." if done < planned else ""

    def caption(self, subject: str) -> str:
        return " ".join(f"{subject} {self.stamp} {self.shortfall}".split())

    def curves(self, dataset: Dataset, strategy: str) -> pd.DataFrame:
        """[repetitions, rounds from 0]: the scores of the repetitions that have every trained round."""
        rounds = [0, *dataset.trained]
        table = self.by_repetition(dataset, strategy, rounds)
        whole = ~np.isnan(table[:, 1:]).any(axis=1) & ~np.isnan(table).all(axis=1)
        index = pd.Index(self._runs, name="repetition")
        return pd.DataFrame(table[whole], index[whole], pd.Index(rounds, name="round"))

    def by_repetition(self, dataset: Dataset, strategy: str, rounds: Sequence[int]) -> Floats:
        """[repetitions, rounds], with NaN for a missing score. All strategies have the same rows."""
        runs = (self._by_round.get((dataset.name, strategy, run), {}) for run in self._runs)
        scores = [run.get(number, math.nan) for run in runs for number in rounds]
        return np.array(scores).reshape(len(self._runs), len(rounds))

    @cached_property
    def batches(self) -> pd.DataFrame:
        return read_batches(self.out)

    @cached_property
    def _by_round(self) -> dict[tuple[str, str, int], dict[int, float]]:
        runs: dict[tuple[str, str, int], dict[int, float]] = {}
        columns = (self.scores[name].tolist() for name in (*TRAJECTORY, "round", "score"))
        for dataset, strategy, run, index, score in zip(*columns, strict=True):
            runs.setdefault((dataset, strategy, run), {})[index] = score
        return runs

    @cached_property
    def _runs(self) -> list[int]:
        return sorted({run for *_, run in self._by_round})


def read_scores(out: Path) -> pd.DataFrame:
    """The checked rows of `results/scores.csv`, in the file's order."""
    path = Path(out) / "results" / "scores.csv"
    columns = {**TRAJECTORY, "round": count, "labeled": count, "metric": text, "score": number}
    scores = read_table(path, columns, [*TRAJECTORY, "round", "metric"], {"labeled_words": number_or_empty})
    _require_one(path, scores, "metric", per=["dataset"], advice="keep one metric for each dataset")
    _require_one(path, scores, "labeled", per=["dataset", "round"], advice="only equal budgets compare")
    return scores.reset_index(drop=True)


def read_batches(out: Path) -> pd.DataFrame:
    measures = {"diversity": number, "outlier_score": number, "relative_performance": number_or_empty}
    batches = read_table(Path(out) / "results" / "batches.csv", {**TRAJECTORY, **measures}, list(TRAJECTORY))
    return batches.reset_index(drop=True)


def read_baselines(out: Path) -> pd.DataFrame | None:
    """Folders of al4nlg 0.1 have none."""
    path = Path(out) / "results" / "baselines.csv"
    columns: dict[str, Parser] = {"dataset": text, "baseline": text, "metric": text, "score": number}
    return read_table(path, columns, list(columns)[:3], {"parts": str}) if path.exists() else None


def read_timings(out: Path) -> pd.DataFrame | None:
    """`rounds.csv`, which also has the parts that each score is made of."""
    path = Path(out) / "results" / "rounds.csv"
    columns = {**TRAJECTORY, "round": count, "select_seconds": number, "train_seconds": number}
    return read_table(path, columns, [*TRAJECTORY, "round"], {"parts": str}) if path.exists() else None


def read_results(out: Path) -> Results:
    out = Path(out)
    study = read_study(out)
    scores = read_scores(out)
    if study is None and scores.empty:
        raise ResultsError(f"{out / 'results' / 'scores.csv'} holds no scores")
    strategies = in_paper_order([*(study.settings.strategies if study else ()), *scores["strategy"]])
    seen = scores.groupby("dataset")["repetition"].nunique()
    repetitions = max([study.settings.repetitions if study else 0, *seen])
    return Results(out, study, scores, _datasets(study, scores), strategies, repetitions)


def in_paper_order(strategies: Iterable[str]) -> tuple[str, ...]:
    """Each name once: the paper's strategies, then the others as they come, then Oracle."""
    present = dict.fromkeys(strategies)
    order = dict.fromkeys(name for name in (*PAPER_STRATEGIES, *present) if name in present)
    return tuple(sorted(order, key=lambda name: name == ORACLE))


def _datasets(study: RecordedStudy | None, scores: pd.DataFrame) -> tuple[Dataset, ...]:
    datasets = {}
    if study:
        planned = dict(enumerate(accumulate(study.settings.schedule, initial=0)))
        for entry in study.datasets:
            datasets[entry.name] = Dataset(entry.name, entry.title, entry.task, entry.metric, planned)
    for key, rows in scores.groupby("dataset", sort=False):
        name, metric = str(key), rows["metric"].iloc[0]
        known = datasets.get(name) or Dataset(name, name, PAPER_TASKS.get(name, UNKNOWN_TASK), metric, {})
        labeled = {**known.labeled, **dict(zip(rows["round"], rows["labeled"], strict=True))}
        datasets[name] = Dataset(name, known.title, known.task, metric, dict(sorted(labeled.items())))
    return tuple(datasets.values())


def _require_one(path: Path, scores: pd.DataFrame, column: str, per: list[str], advice: str) -> None:
    first = scores.groupby(per)[column].transform("first")
    others = scores.index[scores[column] != first]
    if len(others):
        line = others[0]
        group = ", ".join(f"{name} {scores.at[line, name]!s}" for name in per)
        raise ResultsError(
            f"{path}, line {line}: {group} has {column} {scores.at[line, column]!s} here "
            f"and {first[line]} above; {advice}"
        )
