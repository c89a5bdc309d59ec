"""Who ran what, and how far apart two computations of one job are."""

import math
from dataclasses import dataclass

import pandas as pd

from paper_figures.names import counted, listed, strategy_title
from paper_figures.reruns import ROUNDING, Comparison, tolerance
from paper_figures.results import Dataset, Results
from paper_figures.stats.baselines import copy_scores
from repro.store.tidy import JOB
from repro.store.trajectories import EITHER

HERE, UNKNOWN = "this folder", "not known"


@dataclass(frozen=True)
class Contribution:
    what: str
    rounds: int
    by: str
    hardware: str
    commit: str


def contributions(results: Results) -> list[Contribution]:
    """Of the trained rounds that count. Older tables tell only the hardware of the whole folder."""
    if results.round_details is None:
        return []
    rounds = results.round_details[results.round_details["round"] > 0]
    machines = EITHER.join(results.study.hardware) if results.study else ""
    unless_told = {"by": HERE, "hardware": machines or UNKNOWN, "commit": UNKNOWN}
    cells = rounds.reindex(columns=list(unless_told), fill_value="")
    origins = [cells[column].replace("", text) for column, text in unless_told.items()]
    return [
        Contribution(_what(results, own), len(own), *map(str, origin))
        for origin, own in rounds.groupby(origins)
    ]


def reproductions(results: Results) -> list[str]:
    """A sentence or two for each dataset and each folder that has run some of its jobs again."""
    if results.reproductions is None:
        return []
    both = results.reproductions.merge(results.scores, on=[*JOB, "round"], suffixes=("_again", ""))
    jobs = both.groupby([*JOB, "by"]).ngroups
    return [
        _reproduced(results, dataset, str(by) or HERE, rounds, jobs)
        for dataset in results.by_task
        for by, rounds in both[both["dataset"] == dataset.name].groupby("by")
    ]


def _what(results: Results, rounds: pd.DataFrame) -> str:
    datasets = [dataset.title for dataset in results.by_task if dataset.name in set(rounds["dataset"])]
    strategies = [strategy_title(name) for name in results.strategies if name in set(rounds["strategy"])]
    parts = [listed(datasets), listed(strategies) if len(strategies) < len(results.strategies) else ""]
    return "; ".join(
        [*filter(None, parts), *(_numbers(rounds, column) for column in ("repetition", "round"))]
    )


def _numbers(rounds: pd.DataFrame, column: str) -> str:
    first, *_, last = 2 * (numbers := sorted(set(rounds[column])))
    is_range = 2 < len(numbers) == last - first + 1
    return (
        f"{column}{'s' * (first < last)} {f'{first} to {last}' if is_range else listed([*map(str, numbers)])}"
    )


def _reproduced(results: Results, dataset: Dataset, by: str, rounds: pd.DataFrame, comparisons: int) -> str:
    gaps, jobs = (rounds["score_again"] - rounds["score"]).abs(), rounds.groupby(["strategy", "repetition"])
    subject = (
        f"{dataset.title}: {by} reproduced {counted(len(rounds), 'round')} of {counted(len(jobs), 'job')}"
    )
    if gaps.max() <= ROUNDING:
        return f"{subject}, with equal scores."
    means = [_compare(results, dataset, each, comparisons) for _, each in jobs]
    if wrong := [f"{each.strategy}, {each.measure}" for each in means if each.is_wrong]:
        verdict = f"Too far apart for a rerun, or not trained: {'; '.join(wrong)}."
    elif any(math.isnan(each.tolerance) for each in means):
        verdict = "There is no spread between repetitions to judge that by."
    else:
        verdict = "Each job's mean is within the tolerance of a rerun."
    apart = f"{gaps.mean():.3f} on average and {gaps.max():.3f} at most"
    return f"{subject}. A round's {dataset.metric_title} differs by {apart}. {verdict}"


def _compare(results: Results, dataset: Dataset, rounds: pd.DataFrame, comparisons: int) -> Comparison:
    """One job's two means, over the rounds for which the other repetitions give a spread."""
    strategy, repetition = rounds[["strategy", "repetition"]].iloc[0]
    judged = rounds[rounds["round"].isin(dataset.trained)]
    numbers = sorted(set(judged["round"]))
    reach = tolerance(results, dataset, strategy, numbers, 1, comparisons) if numbers else math.nan
    zero_shots = results.scores[(results.scores["dataset"] == dataset.name) & (results.scores["round"] == 0)]
    return Comparison(
        dataset.title,
        strategy_title(strategy),
        f"repetition {repetition}",
        recorded=judged["score"].mean(),
        rerun=judged["score_again"].mean(),
        untrained=zero_shots["score"].mean(),
        copy=copy_scores(results).get(dataset.name, math.nan),
        tolerance=reach,
    )
