"""Did a strategy beat random? The paper's test and the interval over repetitions answer together."""

import pandas as pd

from paper_figures.names import NOT_RUN
from paper_figures.results import Results
from paper_figures.stats.comparisons import repetition_intervals, significance
from paper_figures.stats.estimators import ALPHA

HELPS, NO_GAIN, DISPUTED, TOO_FEW = "helps", "no gain shown", "the tests disagree", "too few runs"
MIN_REPETITIONS = 3


def outcomes(results: Results) -> pd.DataFrame:
    """Figure 1's rows, with the interval over repetitions and an `outcome`."""
    runs = repetition_intervals(results)
    rows = []
    for test in significance(results).to_dict("records"):
        own = runs[(runs["dataset"] == test["dataset"]) & (runs["strategy"] == test["strategy"])]
        interval = own.iloc[0][["repetitions", "mean", "low", "high"]].to_dict()
        could_fire = 0.5 ** test["pairs"] * len(results.compared) < ALPHA  # if every pair were a win
        if not test["pairs"]:
            outcome = NOT_RUN
        elif interval["repetitions"] < MIN_REPETITIONS or not could_fire:
            outcome = TOO_FEW
        else:
            outcome = (NO_GAIN, DISPUTED, HELPS)[int(test["significant"]) + int(interval["low"] > 0)]
        if outcome == NO_GAIN and interval["repetitions"] < results.repetitions:
            outcome = TOO_FEW  # the repetitions that are still to come may show one
        rows.append({**test, **interval, "outcome": outcome})
    columns = "dataset strategy pairs p_value p_adjusted significant repetitions mean low high outcome"
    return pd.DataFrame(rows, columns=columns.split())
