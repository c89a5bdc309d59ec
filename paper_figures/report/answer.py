"""Did anything beat random? In one line, and then the facts behind it."""

from dataclasses import dataclass

import pandas as pd

from paper_figures.names import NOT_RUN, strategy_title
from paper_figures.results import Results
from paper_figures.stats.comparisons import obstacle
from paper_figures.stats.outcomes import DISPUTED, HELPS, MIN_REPETITIONS, NO_GAIN, TOO_FEW


@dataclass(frozen=True)
class Answer:
    headline: str
    details: list[str]


def answer(results: Results, outcomes: pd.DataFrame) -> Answer:
    if reason := obstacle(results):
        return Answer("These results cannot say.", [reason])
    titles = {dataset.name: dataset.title for dataset in results.datasets}
    cells: dict[str, list[str]] = {}
    for row in outcomes.to_dict("records"):
        cell = f"{strategy_title(row['strategy'])} on {titles[row['dataset']]}"
        cells.setdefault(row["outcome"], []).append(cell)
    total, lacking = len(outcomes), len(cells.get(TOO_FEW, [])) + len(cells.get(NOT_RUN, []))
    details = []
    if HELPS in cells:
        details.append(f"Better than random by both tests: {', '.join(cells[HELPS])}.")
    if DISPUTED in cells:
        details.append(f"Better by only one of the two tests: {', '.join(cells[DISPUTED])}.")
    if NO_GAIN in cells:
        details.append(
            f"In {len(cells[NO_GAIN])} of {total} comparisons, neither test shows a gain. "
            "Their intervals say how large a gain could have been missed."
        )
    if lacking:
        details.append(
            f"Too few runs in {lacking} of {total} comparisons. One takes {MIN_REPETITIONS} whole "
            "repetitions and enough pairs for the paper's test to be able to fire, and only all planned "
            "repetitions can show that there is no gain."
        )
    if HELPS in cells:
        return Answer(f"Yes, in {len(cells[HELPS])} of {total} comparisons.", details)
    if lacking == total:
        return Answer("These results cannot say.", details)
    return Answer("Not clearly." if DISPUTED in cells else "Not so far." if lacking else "No.", details)
