"""When a rerun is accepted: it is the same experiment, no score is off, and the check could have failed.

Dropout masks and near-ties differ between machines, so a true rerun is at worst one more independent
repetition. The tolerance is the prediction interval for such a repetition. It cannot tell one strategy's
picks from another's, which the loss of training's first steps can.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

import pandas as pd
from scipy import stats

from paper_figures.results import Dataset, Results
from paper_figures.stats.baselines import copy_scores
from repro.errors import StudyError
from repro.models.learner import EarlyLoss
from repro.store.identity import differences, lacks_code, with_strategy_code
from repro.store.layout import Layout
from repro.store.local_paths import without_paths
from repro.store.tidy import JOB

FALSE_ALARMS = 0.01  # the share of true reruns that may fail, over all of their comparisons
ROUNDING = 1e-5  # of the tables' six decimals
LOSS_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Comparison:
    dataset: str
    strategy: str
    measure: str
    recorded: float
    rerun: float
    untrained: float  # the zero-shot score
    copy: float  # the score of copying the input, or NaN
    tolerance: float  # NaN if the record has no two repetitions to take it from

    @property
    def is_equal(self) -> bool:
        return abs(self.rerun - self.recorded) <= ROUNDING

    @property
    def is_outside(self) -> bool:
        return abs(self.rerun - self.recorded) > self.tolerance

    @property
    def is_untrained(self) -> bool:
        """However wide the tolerance, training that changed the record's score must change the rerun's."""
        return not self.is_equal and self._takes_no_training(self.rerun)

    @property
    def is_wrong(self) -> bool:
        return self.is_outside or self.is_untrained

    @property
    def detects_training(self) -> bool:
        """Neither the untouched model nor a copy of the input would pass."""
        return all(replace(self, rerun=score).is_outside for score in self._baselines)

    @property
    def can_be_judged(self) -> bool:
        return self.detects_training or (self.is_equal and not self._takes_no_training(self.recorded))

    @property
    def _baselines(self) -> list[float]:
        return [self.untrained] if math.isnan(self.copy) else [self.untrained, self.copy]

    def _takes_no_training(self, score: float) -> bool:
        return any(abs(score - baseline) <= ROUNDING for baseline in self._baselines)


def require_same_experiment(rerun: Results, record: Results) -> None:
    datasets, labels = (set(rerun.scores[key]) & set(record.scores[key]) for key in ("dataset", "strategy"))
    then, now = (without_paths(with_strategy_code(Layout(each.out))) for each in (record, rerun))
    if found := differences(then, now, datasets):
        raise StudyError(f"{rerun.out} is not the same experiment as {record.out}: {'; '.join(found)}")
    for out, study in ((record.out, then), (rerun.out, now)):
        for label in sorted(labels.intersection(study.settings.strategies)):
            if lacks_code(study, label):
                raise StudyError(
                    f"{out} holds no hash of the code of {label}, so there is no telling whether this is the "
                    "same experiment. Name the folder that has its records, or export that folder again."
                )


def accept_rerun(out: Path, record: Path, comparisons: Sequence[Comparison]) -> str:
    """Say what has been shown, or raise an error that says why the rerun is refused."""
    if not comparisons:
        raise StudyError(f"{out} and {record} have no finished job in common")
    if wrong := sum(each.is_wrong for each in comparisons):
        raise StudyError(f"{out} is no rerun of {record}: {wrong} of {len(comparisons)} means are off")
    if lacking := sorted({c.dataset for c in comparisons if math.isnan(c.tolerance) and not c.is_equal}):
        raise StudyError(f"too few repetitions to judge: the record has no spread on {', '.join(lacking)}")
    if not (judged := [each for each in comparisons if each.can_be_judged]):
        raise StudyError(
            "too few repetitions to judge: the untouched model or a copy of the input would pass as well. "
            "Rerun more repetitions, or another strategy or dataset."
        )
    message = f"Accepted: {len(judged)} of {len(comparisons)} means could be judged, and agree with {record}"
    if weak := sorted({each.dataset for each in comparisons} - {each.dataset for each in judged}):
        message += (
            f"\nThis says little about {', '.join(weak)}, where training gains less than the tolerance."
        )
    return message


def accept_round(comparison: Comparison) -> None:
    if comparison.is_wrong:
        raise StudyError("the score is not the recorded one")
    if not comparison.can_be_judged:
        raise StudyError(
            "this round cannot be judged: the untouched model or a copy of the input would pass as well. "
            "Try a later round or another dataset."
        )


def accept_loss(recorded: EarlyLoss | None, rerun: EarlyLoss) -> str:
    """Say what the loss shows, or raise an error if it shows other training."""
    if recorded is None:
        return "This round has no recorded loss, so the check cannot tell its picks from others."
    found = f"The loss of training's first steps is {rerun.value:.6f}, and {recorded.value:.6f} in the record"
    if abs(rerun.value - recorded.value) <= LOSS_TOLERANCE:
        return f"{found}: both began with the same picks, in the same order."
    if recorded.is_portable and rerun.is_portable:
        raise StudyError(f"the recorded round was trained on other picks, or in another way. {found}.")
    return f"{found}. They have to agree only between CPUs, with the fast engine in fp32."


def recorded_losses(record: Results) -> dict[tuple[str, str, int, int], EarlyLoss]:
    """By dataset, strategy, repetition and round, for the rounds that have one."""
    if record.round_details is None or "early_loss" not in record.round_details:
        return {}
    settings, key = record.settings, itemgetter(*JOB, "round")
    return {
        key(row): EarlyLoss(row["early_loss"], settings.engine, settings.precision, row.get("hardware", ""))
        for row in record.round_details.dropna(subset="early_loss").to_dict("records")
    }


def compare_runs(rerun: Results, record: Results) -> list[Comparison]:
    """Each strategy's final score and its mean over the rounds, on the repetitions that both have run."""
    cells, copies = list(_shared_cells(rerun, record)), copy_scores(record)
    comparisons = []
    for dataset, strategy, again in cells:
        recorded = record.curves(dataset, strategy).loc[again.index]
        baselines = again[0].mean(), copies.get(dataset.name, math.nan)
        trained = [int(number) for number in again.columns[1:]]
        for measure, rounds in (("mean of the rounds", trained), (f"round {trained[-1]}", trained[-1:])):
            reach = tolerance(record, dataset, strategy, rounds, len(again), comparisons=2 * len(cells))
            means = [float(runs[rounds].to_numpy().mean()) for runs in (recorded, again)]
            comparisons.append(
                Comparison(dataset.title, strategy, measure, means[0], means[1], *baselines, reach)
            )
    return comparisons


def compare_round(record: Results, run: tuple[str, str, int], number: int, score: float) -> Comparison:
    """`run` is a dataset's name, a strategy and a repetition."""
    name, strategy, repetition = run
    dataset = next(dataset for dataset in record.datasets if dataset.name == name)
    scores = record.scores.set_index(["dataset", "strategy", "repetition", "round"])["score"].to_dict()
    recorded, untrained = (scores[name, strategy, repetition, n] for n in (number, 0))
    reach = tolerance(record, dataset, strategy, [number], averaged=1, comparisons=1)
    copy = copy_scores(record).get(name, math.nan)
    return Comparison(dataset.title, strategy, f"round {number}", recorded, score, untrained, copy, reach)


def tolerance(
    record: Results, dataset: Dataset, strategy: str, rounds: list[int], averaged: int, comparisons: int
) -> float:
    """How far two means, each of `averaged` repetitions and over `rounds`, may lie apart.

    Five repetitions say little about a spread, so it is pooled over strategies, unless this one's is larger.
    """
    tables = {name: pd.DataFrame(record.by_repetition(dataset, name, rounds)) for name in record.strategies}
    runs = {name: table.dropna().mean(axis=1) for name, table in tables.items()}
    spreads = {name: (values.var(), len(values) - 1) for name, values in runs.items() if len(values) > 1}
    freedom = sum(degrees for _, degrees in spreads.values())
    if not freedom:
        return math.nan
    pooled = sum(variance * degrees for variance, degrees in spreads.values()) / freedom
    variance = max(pooled, spreads.get(strategy, (0, 0))[0])
    t = stats.t.ppf(1 - FALSE_ALARMS / comparisons / 2, freedom)
    return float(t * math.sqrt(2 * variance / averaged)) + ROUNDING


def _shared_cells(rerun: Results, record: Results) -> Iterator[tuple[Dataset, str, pd.DataFrame]]:
    """The rerun's curves, cut to the repetitions and rounds that the record has too."""
    planned = {dataset.name: dataset for dataset in rerun.datasets}
    for dataset in record.by_task:
        if dataset.name not in planned:
            continue
        labeled = dict(sorted(dataset.labeled.items() & planned[dataset.name].labeled.items()))
        for strategy in record.strategies:
            again = rerun.curves(replace(dataset, labeled=labeled), strategy)
            again = again.loc[again.index.intersection(record.curves(dataset, strategy).index)]
            if len(again) and labeled.keys() - {0}:
                yield dataset, strategy, again
