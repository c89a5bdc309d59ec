"""Did anything beat random? In one line, and then the facts behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from paper_figures.names import NOT_RUN, counted, listed, strategy_title
from paper_figures.results import Results
from paper_figures.stats.comparisons import obstacle
from paper_figures.stats.estimators import MOST_REPETITIONS
from paper_figures.stats.outcomes import (
    BETTER,
    NO_MARGIN,
    NO_USEFUL_GAIN,
    NOTHING_GAINED,
    TOO_FEW,
    TOO_WIDE,
    UNDECIDED,
    WORSE,
    Cell,
    Overall,
    Verdict,
    verdict_cells,
)
from repro.settings import MIN_REPETITIONS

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
    question: str
    headline: str
    details: list[str]


def answer(results: Results, cells: Sequence[Cell]) -> Answer:
    question = f"Did anything beat random{' on any one dataset' * (len(results.datasets) > 1)}?"
    if reason := obstacle(results):
        return Answer(question, CANNOT_TELL, [reason])
    lacks_repetitions = not results.anytime_valid and any(
        cell.outcome != UNDECIDED and cell.repetitions < results.repetitions for cell in cells
    )
    details = list(_details(results, cells))
    if results.judged_on:
        details.append(f"{results.judged_on} This says nothing about the later rounds.")
    if lacks_repetitions:
        details.append(f"This is provisional until all {results.repetitions} planned repetitions have run.")
    provisional = lacks_repetitions or bool(results.judged_on)
    return Answer(question, _headline(cells, "in", counted(len(cells), "comparison"), provisional), details)


def overall_answer(results: Results, verdicts: Sequence[Overall]) -> Answer:
    question = "Did anything beat random across datasets?"
    if reason := obstacle(results):
        return Answer(question, CANNOT_TELL, [reason])
    details = list(_details(results, verdicts))
    if scope := " ".join(_scope(verdicts[0])):
        details.append(scope)
    if results.shortfall:
        details.append("This is provisional until the whole study has run.")
    headline = _headline(verdicts, "for", f"{len(verdicts)} strategies", bool(results.shortfall))
    if wins := [cell for cell in verdict_cells(results) if cell.outcome == BETTER]:
        details.append(f"Dataset by dataset, these beat random: {_named(wins)}.")
        if all(each.outcome != BETTER for each in verdicts):
            headline += f" But on a single dataset yes, in {counted(len(wins), 'comparison')}."
    return Answer(question, headline, details)


def _headline(verdicts: Sequence[Verdict], preposition: str, total: str, provisional: bool) -> str:
    found = [each.outcome for each in verdicts]
    better, undecided = found.count(BETTER), found.count(UNDECIDED)
    if better:
        yes = "So far yes" if provisional else "Yes"
        return f"{yes}, {preposition} {better} of {total}." if len(found) > 1 else f"{yes}."
    if undecided == len(found):
        return CANNOT_TELL
    if 2 * undecided > len(found):
        return f"We cannot tell {preposition} {undecided} of {total}. {preposition.title()} the rest, no."
    if undecided:
        return f"Not {preposition} {len(found) - undecided} of {total}. For the rest, we cannot tell."
    return "Not so far." if provisional else "No."


def _scope(verdict: Overall) -> Iterator[str]:
    titles = [cell.dataset.title for cell in verdict.counted]
    others = [cell for cell in verdict.cells if cell not in verdict.counted]
    if not (titles and others):
        return
    yield f"This rests on {listed(titles)}."
    if no_gain := [cell.dataset.title for cell in others if len(cell.gains) >= MIN_REPETITIONS]:
        yield f"Training has shown no clear gain on {listed(no_gain)}."
    if unknown := [cell.dataset.title for cell in others if len(cell.gains) < MIN_REPETITIONS]:
        yield f"Too little has run to measure training's gain on {listed(unknown)}."


def _details(results: Results, verdicts: Sequence[Verdict]) -> Iterator[str]:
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
        if own := [each for each in verdicts if each.outcome == outcome]:
            yield f"{heading}: {_named(own)}.{remark}"
    for reason, why in WHY_UNDECIDED.items():
        if own := [each for each in verdicts if each.reason == reason]:
            yield f"Undecided: {_named(own)}. {why}{_what_it_takes(own, reason)}"


def _named(verdicts: Sequence[Verdict]) -> str:
    if len(verdicts) > MOST_NAMED and verdicts[0].outcome != BETTER:
        return counted(len(verdicts), "comparison")
    groups = groupby(verdicts, lambda each: f" on {each.dataset.title}" if isinstance(each, Cell) else "")
    return "; ".join(listed([strategy_title(each.strategy) for each in own]) + where for where, own in groups)


def _what_it_takes(verdicts: Sequence[Verdict], reason: str) -> str:
    needed = [each.repetitions_needed for each in verdicts if each.repetitions_needed]
    if not needed:
        return f" Even {MOST_REPETITIONS:,} repetitions would not decide." if reason == TOO_WIDE else ""
    span = " to ".join(f"{count:,}" for count in sorted({min(needed), max(needed)}))
    return f" To decide would take about {span} repetitions in all."
