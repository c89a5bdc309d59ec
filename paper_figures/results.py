"""A results folder: the scores that exist, and the plan that they are part of."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from paper_figures.names import RANDOM, TASK_TITLES, UNKNOWN_TASK, counted, listed, metric_title, task_title
from repro.errors import ResultsError
from repro.models.checkpoints import LOCAL
from repro.settings import StudySettings
from repro.store import tidy
from repro.store.layout import Layout
from repro.store.local_paths import PublicNames, without_paths
from repro.store.provenance import RecordedStudy, read_study
from repro.store.tidy import BASELINES, BATCHES, JOB, REPRODUCTIONS, ROUNDS, SCORES, TidyTable
from repro.strategies import ORACLE, PAPER_STRATEGIES
from repro.study import PAPER_TASKS


@dataclass(frozen=True)
class Dataset:
    name: str
    title: str
    task: str
    metric: str
    metric_title: str
    labeled: Mapping[int, int]  # the number of labels in each round that is judged
    later: Mapping[int, int] = field(default_factory=dict)  # and in those that most jobs have not reached

    @property
    def trained(self) -> list[int]:
        """The judged rounds that train a model."""
        return sorted(self.labeled.keys() - {0})

    @property
    def rounds(self) -> int:
        return len(self.trained)

    @property
    def planned_rounds(self) -> int:
        return self.rounds + len(self.later)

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
    public: PublicNames  # what these results call the study's local paths, since figures are passed on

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
        return [label for label in self.strategies if self.settings.variant(label).name == name]

    @cached_property
    def settings(self) -> StudySettings:
        """Scores that come without a study.json are judged by the defaults."""
        return self.study.settings if self.study else StudySettings(name="unknown")

    @property
    def anytime_valid(self) -> bool:
        """Whether the number of repetitions may depend on what was seen."""
        return self.settings.anytime_valid or bool(self.study and self.study.planned_repetitions)

    def compared_rounds(self, dataset: Dataset) -> list[int]:
        """In the rounds of a warm start, every strategy takes random's batch."""
        return [number for number in dataset.trained if number > self.settings.warm_start]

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
        revision = (self.study.revision or "").removeprefix(LOCAL)
        model = f"{settings.model} (revision {revision[:8]})" if revision else settings.model
        rounds = counted(len(settings.schedule), "round")
        return (
            f"Study {settings.name}, model {model}.\n{repetitions} of {rounds}; "
            f"pool up to {settings.pool_size:,}, test set up to {settings.test_size:,}."
        )

    @property
    def shortfall(self) -> str:
        """Empty once every planned round has a score."""
        planned = sum(each.planned_rounds for each in self.datasets) * len(self.strategies) * self.repetitions
        done = int((self.scores["round"] > 0).sum())
        if done >= planned:
            return ""
        return f"Incomplete: {done:,} of {counted(planned, 'round')} run. {self.judged_on}".rstrip()

    @property
    def judged_on(self) -> str:
        """Empty unless some dataset is judged on its first rounds alone."""
        scored, groups = set(self.scores["dataset"]), defaultdict(list)
        for dataset in (each for each in self.by_task if each.name in scored and each.later):
            groups[f"the first {dataset.rounds} of {dataset.planned_rounds} rounds"].append(dataset.title)
        parts = [
            rounds if len(titles) == len(scored) else f"{rounds} of {listed(titles)}"
            for rounds, titles in groups.items()
        ]
        return f"Judged on {'; '.join(parts)}." if parts else ""

    def caption(self, subject: str) -> str:
        return " ".join(f"{subject} {self.stamp} {self.shortfall}".split())

    def curves(self, dataset: Dataset, strategy: str) -> pd.DataFrame:
        """[repetitions, rounds from 0]: the scores of the repetitions that have every trained round."""
        rounds = [0, *dataset.trained]
        table = self.by_repetition(dataset, strategy, rounds)
        whole = ~np.isnan(table[:, 1:]).any(axis=1) & ~np.isnan(table).all(axis=1)
        index = pd.Index(self._runs, name="repetition")
        return pd.DataFrame(table[whole], index[whole], pd.Index(rounds, name="round"))

    def by_repetition(self, dataset: Dataset, strategy: str, rounds: Sequence[int]) -> NDArray[np.float64]:
        """[repetitions, rounds], with NaN for a missing score. All strategies have the same rows."""
        runs = (self._by_round.get((dataset.name, strategy, run), {}) for run in self._runs)
        scores = [run.get(number, math.nan) for run in runs for number in rounds]
        return np.array(scores).reshape(len(self._runs), len(rounds))

    @cached_property
    def batches(self) -> pd.DataFrame:
        return _frame(BATCHES, self.out, self.public).reset_index(drop=True)

    @cached_property
    def baselines(self) -> pd.DataFrame | None:
        return self._optional(BASELINES)

    @cached_property
    def round_details(self) -> pd.DataFrame | None:
        """Each round's seconds, and the parts that its score is made of."""
        return self._optional(ROUNDS)

    @cached_property
    def reproductions(self) -> pd.DataFrame | None:
        """The rounds that were computed a second time, and do not count."""
        return self._optional(REPRODUCTIONS)

    def _optional(self, table: TidyTable) -> pd.DataFrame | None:
        return _frame(table, self.out, self.public) if table.path(Layout(self.out)).exists() else None

    @cached_property
    def _by_round(self) -> dict[tuple[str, str, int], dict[int, float]]:
        runs: dict[tuple[str, str, int], dict[int, float]] = {}
        columns = (self.scores[name].tolist() for name in (*JOB, "round", "score"))
        for dataset, strategy, run, index, score in zip(*columns, strict=True):
            runs.setdefault((dataset, strategy, run), {})[index] = score
        return runs

    @cached_property
    def _runs(self) -> list[int]:
        return sorted({run for *_, run in self._by_round})


def read_results(out: Path) -> Results:
    layout = Layout(out)
    recorded = read_study(layout) if layout.study.exists() else None
    study = _with_bare_names(without_paths(recorded)) if recorded else None
    public = PublicNames.of(recorded.settings, recorded.datasets) if recorded else PublicNames({})
    scores = _frame(SCORES, out, public)
    _require_one(scores, "metric", per=["dataset"], advice="keep one metric for each dataset")
    _require_one(scores, "labeled", per=["dataset", "round"], advice="only equal budgets compare")
    scores = scores.reset_index(drop=True)
    if study is None and scores.empty:
        raise ResultsError(f"{SCORES.path(layout)} holds no scores")
    strategies = in_paper_order([*(study.settings.strategies if study else ()), *scores["strategy"]])
    seen = scores.groupby("dataset")["repetition"].nunique()
    repetitions = max([study.settings.repetitions if study else 0, *seen])
    return Results(out, study, scores, _datasets(study, scores), strategies, repetitions, public)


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
            title = (entry.metric_title or "").strip() or metric_title(entry.metric)
            datasets[entry.name] = Dataset(entry.name, entry.title, entry.task, entry.metric, title, planned)
    for key, rows in scores.groupby("dataset", sort=False):
        name, metric = str(key), rows["metric"].iloc[0]
        task = PAPER_TASKS.get(name, UNKNOWN_TASK)
        known = datasets.get(name) or Dataset(name, name, task, metric, metric_title(metric), {})
        if known.metric != metric:
            known = replace(known, metric=metric, metric_title=metric_title(metric))
        labeled = {**known.labeled, **dict(zip(rows["round"], rows["labeled"], strict=True))}
        whole = replace(known, labeled=dict(sorted(labeled.items())))
        datasets[name] = _as_far_as_most_jobs(whole, rows)
    return tuple(datasets.values())


def _as_far_as_most_jobs(dataset: Dataset, scores: pd.DataFrame) -> Dataset:
    """Judge the rounds that more than half of the begun jobs have reached. No score has a say in this."""
    reached = scores[scores["round"] > 0].groupby(["strategy", "repetition"])["round"].max()
    if reached.empty:
        return dataset
    last, labeled = median_low(reached), dataset.labeled.items()
    return replace(
        dataset,
        labeled={number: labels for number, labels in labeled if number <= last},
        later={number: labels for number, labels in labeled if number > last},
    )


def _with_bare_names(study: RecordedStudy) -> RecordedStudy:
    """Without space around them, as names are read from the tables."""
    study.settings.strategies = tuple(label.strip() for label in study.settings.strategies)
    for dataset in study.datasets:
        dataset.name, dataset.title = dataset.name.strip(), dataset.title.strip()
    return study


def _frame(table: TidyTable, out: Path, public: PublicNames) -> pd.DataFrame:
    """Indexed by each row's place in the file. A file with no rows gets the same types."""
    rows = table.read(Layout(out))
    cells = public(list(rows.values()))
    frame = pd.DataFrame(cells or {column: [] for column in table.columns}, index=list(rows))
    types: dict[tidy.Parser, str | type] = {tidy.name: str, tidy.text: str, tidy.count: "int64"}
    return frame.astype({column: types.get(table.parser(column), "float64") for column in frame.columns})


def _require_one(scores: pd.DataFrame, column: str, per: list[str], advice: str) -> None:
    first = scores.groupby(per)[column].transform("first")
    others = scores.index[scores[column] != first]
    if len(others):
        place = others[0]
        group = ", ".join(f"{name} {scores.at[place, name]!s}" for name in per)
        raise ResultsError(
            f"{place}: {group} has {column} {scores.at[place, column]!s} here "
            f"and {first[place]} above; {advice}"
        )
