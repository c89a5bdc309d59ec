"""Did anything beat random? In one line, and then the facts behind it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from paper_figures.names import NOT_RUN, counted, listed, strategy_title
from paper_figures.results import Results
from paper_figures.stats.comparisons import obstacle
from paper_figures.stats.estimators import MIN_REPETITIONS, MOST_REPETITIONS
from paper_figures.stats.outcomes import (
    BETTER,
    NO_MARGIN,
    NO_USEFUL_GAIN,
    NOTHING_GAINED,
    TOO_FEW,
    TOO_WIDE,
    UNDECIDED,
    WORSE,
)

Rows = Sequence[Mapping[Hashable, Any]]

CANNOT_TELL = "These results cannot tell."
MOST_NAMED = 8
WHY_UNDECIDED = {
    TOO_WIDE: "The results fit both no gain and a useful one.",
    TOO_FEW: f"A verdict takes at least {MIN_REPETITIONS} finished repetitions.",
    NOTHING_GAINED: (
        "Training does not clearly gain over both zero-shot and copying, so no strategy can show its worth."
    ),
    NO_MARGIN: "Without random's score in round 0, there is no margin to judge by.",
    NOT_RUN: "No repetition has finished for both the strategy and random.",
}


@dataclass(frozen=True)
class Answer:
    headline: str
    details: list[str]


def answer(results: Results, outcomes: pd.DataFrame) -> Answer:
    if reason := obstacle(results):
        return Answer(CANNOT_TELL, [reason])
    rows = outcomes.to_dict("records")
    total, found = len(rows), outcomes["outcome"].tolist()
    better, undecided = found.count(BETTER), found.count(UNDECIDED)
    lacks_repetitions = not results.settings.anytime_valid and any(
        row["outcome"] != UNDECIDED and row["repetitions"] < results.repetitions for row in rows
    )
    provisional = lacks_repetitions or results.judged_on
    if better:
        headline = f"{'So far yes' if provisional else 'Yes'}, in {better} of {counted(total, 'comparison')}."
    elif undecided == total:
        headline = CANNOT_TELL
    elif 2 * undecided > total:
        headline = f"We cannot tell in {undecided} of {total} comparisons. In the rest, no."
    elif undecided:
        headline = f"Not in {total - undecided} of {total} comparisons. For the rest, we cannot tell."
    else:
        headline = "Not so far." if provisional else "No."
    details = list(_details(results, rows))
    if results.judged_on:
        details.append(f"{results.judged_on} This says nothing about the later rounds.")
    if lacks_repetitions:
        details.append(f"This is provisional until all {results.repetitions} planned repetitions have run.")
    return Answer(headline, details)


def _details(results: Results, rows: Rows) -> Iterator[str]:
    share = f"{100 * results.settings.margin:g}%"
    for outcome, heading, remark in (
        (BETTER, "Better than random", ""),
        (WORSE, "Worse than random", ""),
        (
            NO_USEFUL_GAIN,
            "No useful gain",
            f" Any gain there is under {share} of what training gains over zero-shot and copying.",
        ),
    ):
        if own := [row for row in rows if row["outcome"] == outcome]:
            yield f"{heading}: {_named(results, own)}.{remark}"
    for reason, why in WHY_UNDECIDED.items():
        if own := [row for row in rows if row["reason"] == reason]:
            yield f"Undecided: {_named(results, own)}. {why}{_what_it_takes(own, reason)}"


def _named(results: Results, rows: Rows) -> str:
    if len(rows) > MOST_NAMED and rows[0]["outcome"] != BETTER:
        return counted(len(rows), "comparison")
    groups = (
        (dataset.title, [strategy_title(row["strategy"]) for row in rows if row["dataset"] == dataset.name])
        for dataset in results.by_task
    )
    return "; ".join(f"{listed(names)} on {title}" for title, names in groups if names)


def _what_it_takes(rows: Rows, reason: str) -> str:
    needed = [row["repetitions_needed"] for row in rows if pd.notna(row["repetitions_needed"])]
    if not needed:
        return f" Even {MOST_REPETITIONS:,} repetitions would not decide." if reason == TOO_WIDE else ""
    span = " to ".join(f"{count:,}" for count in sorted({min(needed), max(needed)}))
    return f" To decide would take about {span} repetitions in all."
