"""A results folder: the scores that exist, and the plan that they are part of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import pandas as pd

from paper_figures.errors import ResultsError
from paper_figures.names import ORACLE, RANDOM, STRATEGY_TITLES, TASK_OF_METRIC, TASK_TITLES, counted
from paper_figures.study import Study, read_study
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
    def rounds(self) -> int:
        """How many rounds train a model."""
        return len(self.labeled.keys() - {0})

    @property
    def task_title(self) -> str:
        return TASK_TITLES.get(self.task, self.task)


@dataclass(frozen=True, eq=False)
class Results:
    """The plan is all that study.json names, and whatever else has scores."""

    out: Path
    study: Study | None
    scores: pd.DataFrame
    datasets: tuple[Dataset, ...]
    strategies: tuple[str, ...]
    repetitions: int

    @property
    def compared(self) -> list[str]:
        """The strategies that are tested against random. Their number is the Bonferroni divisor."""
        return [strategy for strategy in self.strategies if strategy not in (RANDOM, ORACLE)]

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
        own = self.scores[(self.scores["dataset"] == dataset.name) & (self.scores["strategy"] == strategy)]
        trained = sorted(dataset.labeled.keys() - {0})
        table = own.pivot(index="repetition", columns="round", values="score").reindex(columns=[0, *trained])
        return table.dropna(subset=trained).astype(float)


def read_scores(out: Path) -> pd.DataFrame:
    """The checked rows of `results/scores.csv`, in the file's order."""
    path = Path(out) / "results" / "scores.csv"
    columns = {**TRAJECTORY, "round": count, "labeled": count, "metric": text, "score": number}
    scores = read_table(path, columns, key=[*TRAJECTORY, "round", "metric"])
    _require_one(path, scores, "metric", per=["dataset"], advice="keep one metric for each dataset")
    _require_one(path, scores, "labeled", per=["dataset", "round"], advice="only equal budgets compare")
    return scores.reset_index(drop=True)


def read_batches(out: Path) -> pd.DataFrame:
    measures = {"diversity": number, "outlier_score": number, "relative_performance": number_or_empty}
    batches = read_table(Path(out) / "results" / "batches.csv", {**TRAJECTORY, **measures}, list(TRAJECTORY))
    return batches.reset_index(drop=True)


def read_timings(out: Path) -> pd.DataFrame | None:
    path = Path(out) / "results" / "rounds.csv"
    columns = {**TRAJECTORY, "round": count, "select_seconds": number, "train_seconds": number}
    return read_table(path, columns, [*TRAJECTORY, "round"]) if path.exists() else None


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
    """Each name once: the paper's strategies, then users' own as they come, then Oracle."""
    present = dict.fromkeys(strategies)
    order = dict.fromkeys(name for name in (*STRATEGY_TITLES, *present) if name in present)
    return tuple(sorted(order, key=lambda name: name == ORACLE))


def _datasets(study: Study | None, scores: pd.DataFrame) -> tuple[Dataset, ...]:
    datasets = {}
    if study:
        planned = dict(enumerate(accumulate(study.settings.schedule, initial=0)))
        for entry in study.datasets:
            datasets[entry.name] = Dataset(entry.name, entry.title, entry.task, entry.metric, planned)
    for key, rows in scores.groupby("dataset", sort=False):
        name, metric = str(key), rows["metric"].iloc[0]
        known = datasets.get(name) or Dataset(name, name, TASK_OF_METRIC.get(metric, "other"), metric, {})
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
