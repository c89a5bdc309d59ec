"""Each strategy against random selection, paired by repetition and round (section 5)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from paper_figures.names import NOT_RUN, RANDOM
from paper_figures.results import Dataset, Results
from paper_figures.stats.estimators import ALPHA, Floats, t_interval, wilcoxon_p

# Subtraction leaves noise in the last bits, which would hide zeros and break ties.
DECIMALS = 12
GAIN_LIMITS = (10, 20, 50, 100, 200, 500, 1000)
SHOWN, ABOVE, BELOW, DROPPED, NO_ZERO_SHOT = "shown", "above axis", "below axis", "R = Z", "no zero-shot"


class PaperTest(NamedTuple):
    pairs: int = 0
    p_value: float = math.nan
    p_adjusted: float = math.nan
    significant: bool | None = None


def differences(results: Results, dataset: Dataset, strategy: str) -> Floats:
    """[repetitions, compared rounds]: the strategy's score minus random's, and NaN where one is missing."""
    rounds = results.compared_rounds(dataset)
    own, random = (results.by_repetition(dataset, name, rounds) for name in (strategy, RANDOM))
    return np.round(own - random, DECIMALS)


def paired(scores: pd.DataFrame) -> pd.DataFrame:
    """The trained rounds that random has too, with `difference` (S - R) and `random_gain` (R - Z)."""
    random = scores[scores["strategy"] == RANDOM]
    run = ["dataset", "repetition"]
    baseline = random[[*run, "round", "score"]].rename(columns={"score": "random"})
    zero_shot = random.loc[random["round"] == 0, [*run, "score"]].rename(columns={"score": "zero_shot"})
    pairs = scores[scores["round"] > 0].merge(baseline, on=[*run, "round"]).merge(zero_shot, "left", on=run)
    return pairs.assign(
        difference=(pairs["score"] - pairs["random"]).round(DECIMALS),
        random_gain=(pairs["random"] - pairs["zero_shot"]).round(DECIMALS),
    ).sort_values(["repetition", "round"])


def obstacle(results: Results) -> str:
    """Why nothing can be compared; empty if something can."""
    if RANDOM not in results.strategies:
        return f'No random baseline: these results have no strategy named "{RANDOM}" to compare with.'
    if not results.compared:
        return "These results have no strategy to compare with random selection."
    if not any(map(results.compared_rounds, results.datasets)):
        return "These results have no trained round after the warm start to compare."
    if not results.scores.empty and not (results.scores["strategy"] == RANDOM).any():
        return "No random baseline yet: random selection has not been run."
    return ""


def paper_test(results: Results, dataset: Dataset, strategy: str) -> PaperTest:
    """The signed-rank test over all pairs, corrected for the strategies that the study compares."""
    table = differences(results, dataset, strategy)
    pairs = table[~np.isnan(table)]
    if not len(pairs):
        return PaperTest()
    p = wilcoxon_p(pairs)
    adjusted = min(1.0, p * len(results.compared))
    return PaperTest(len(pairs), p, adjusted, adjusted < ALPHA)


def significance(results: Results) -> pd.DataFrame:
    """Figure 1."""
    rows = [
        (dataset.name, strategy, *paper_test(results, dataset, strategy))
        for dataset in results.by_task
        for strategy in results.compared
    ]
    return pd.DataFrame(rows, columns=["dataset", "strategy", *PaperTest._fields])


def repetition_intervals(results: Results) -> pd.DataFrame:
    """Each repetition's mean difference from random, and a corrected t interval over those that are whole.

    The rounds of one run share their labels, so only repetitions are independent.
    """
    rows = []
    for dataset, strategy, all_pairs in _cells(results):
        pairs = all_pairs[all_pairs["round"].isin(dataset.trained)]
        cell = {"dataset": dataset.name, "strategy": strategy}
        if pairs.empty:
            rows.append({**cell, "pairs": 0, "repetitions": 0, "status": NOT_RUN})
            continue
        runs = pairs.groupby("repetition")["difference"].agg(pairs="size", difference="mean").reset_index()
        runs["difference"] = runs["difference"].round(DECIMALS)
        whole = runs.loc[runs["pairs"] == len(results.compared_rounds(dataset)), "difference"]
        confidence = 1 - ALPHA / len(results.compared)
        low, high = t_interval(whole.to_numpy(), confidence)
        interval = {
            "repetitions": len(whole),
            "mean": round(whole.mean(), DECIMALS),
            "low": low,
            "high": high,
            "confidence": confidence,
            "status": "better" if low > 0 else "worse" if high < 0 else "inconclusive",
        }
        each = runs.to_dict("records")
        rows += [{**cell, **{str(key): value for key, value in run.items()}, **interval} for run in each]
    columns = "dataset strategy repetition pairs difference repetitions mean low high confidence status"
    return _frame(rows, columns.split(), whole=["repetition"])


def relative_gains(results: Results) -> pd.DataFrame:
    """Figure 3: 100 (S - R) / |R - Z| for each pair. `status` says whether the figure can show it."""
    rows = []
    for dataset, strategy, pairs in _cells(results):
        cell: dict[str, object] = {"task": dataset.task, "dataset": dataset.name, "strategy": strategy}
        if pairs.empty:
            rows.append({**cell, "status": NOT_RUN})
        for pair in pairs.to_dict("records"):
            gained = abs(pair["random_gain"])
            point = {name: pair[name] for name in ("repetition", "round", "labeled")}
            status = NO_ZERO_SHOT if math.isnan(gained) else SHOWN if gained else DROPPED
            gain = 100 * pair["difference"] / gained if status == SHOWN else math.nan
            rows.append({**cell, **point, "gain": gain, "status": status})
    whole = ["repetition", "round", "labeled"]
    gains = _frame(rows, ["task", "dataset", "strategy", *whole, "gain", "status"], whole)
    limits = gains["dataset"].map({name: gain_limit(own) for name, own in gains.groupby("dataset")})
    gains.loc[gains["gain"] > limits, "status"] = ABOVE
    gains.loc[gains["gain"] < -limits, "status"] = BELOW
    return gains


def gain_limit(gains: pd.DataFrame) -> int:
    """How far a dataset's axis in Figure 3 reaches: the first round figure that holds 95% of its points."""
    sizes = gains["gain"].dropna().abs()
    return next((limit for limit in GAIN_LIMITS if 20 * (sizes > limit).sum() <= len(sizes)), GAIN_LIMITS[-1])


def _cells(results: Results) -> Iterator[tuple[Dataset, str, pd.DataFrame]]:
    """Every planned comparison with its pairs, which may be none."""
    pairs = paired(results.scores)
    for dataset in results.by_task:
        rows = pairs[(pairs["dataset"] == dataset.name) & (pairs["round"] > results.settings.warm_start)]
        for strategy in results.compared:
            yield dataset, strategy, rows[rows["strategy"] == strategy]


def _frame(rows: list[dict[str, object]], columns: list[str], whole: list[str]) -> pd.DataFrame:
    """The `whole` columns keep their integers, although cells that were not run leave gaps in them."""
    frame = pd.DataFrame(rows, columns=columns, dtype=object)
    return frame.astype(dict.fromkeys(whole, "Int64")).infer_objects()
