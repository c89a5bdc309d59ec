"""Claims 1 to 3 and 10 (section 5), which count the datasets on which a strategy beats random."""

from collections import Counter
from collections.abc import Sequence

from paper_figures.claims.verdicts import (
    ONE_DATASET,
    Evidence,
    Finding,
    Truth,
    at_least,
    every,
    finding,
    not_tested,
)
from paper_figures.names import NOT_RUN, counted, strategy_title, task_title
from paper_figures.results import Results
from paper_figures.stats.comparisons import paper_test
from paper_figures.stats.outcomes import BETTER, NO_USEFUL_GAIN, UNDECIDED, WORSE, Cell, judge_cells

PAPER_FOUR = ("coreset", "idds", "mte", "mc_dropout")
REWRITING, SUMMARIES_OR_QUESTIONS = ("paraphrase", "formality"), ("summarization", "question_generation")
HELPS: dict[str, Truth] = {BETTER: True, WORSE: False, NO_USEFUL_GAIN: False, UNDECIDED: None}


def none_wins_everywhere(results: Results) -> Finding:
    return _each_helps_at_most(results, PAPER_FOUR, len(results.datasets) - 1)


def none_helps_rewriting(results: Results) -> Finding:
    return _some_strategy_helps(results, REWRITING, claimed=False)


def two_help_once_at_most(results: Results) -> Finding:
    return _each_helps_at_most(results, ("coreset", "mc_dropout"), 1)


def some_win_on_summaries_or_questions(results: Results) -> Finding:
    return _some_strategy_helps(results, SUMMARIES_OR_QUESTIONS, claimed=True)


def _each_helps_at_most(results: Results, strategies: Sequence[str], times: int) -> Finding:
    if len(results.datasets) < 2:
        return not_tested(ONE_DATASET)
    # To show no gain on all but k datasets, whichever they are, is corrected for k + 1 chances.
    cells = judge_cells(results, results.by_task, strategies, chances=times + 1)
    helps = [[HELPS[cell.outcome] for cell in cells if cell.strategy == name] for name in strategies]
    truth = every(_negated(at_least(times + 1, truths)) for truths in helps)
    return _finding(results, truth, cells)


def _some_strategy_helps(results: Results, tasks: Sequence[str], claimed: bool) -> Finding:
    """A task that the study lacks is an open question, so the other alone cannot show that none helps."""
    datasets = [dataset for dataset in results.by_task if dataset.task in tasks]
    present = {dataset.task for dataset in datasets}
    tested, lacking = (
        [task_title(task).lower() for task in tasks if (task in present) == wanted]
        for wanted in (True, False)
    )
    if not tested:
        return not_tested(f"This study has no {' or '.join(lacking)} dataset.")
    cells = judge_cells(results, datasets, PAPER_FOUR)
    helps = at_least(1, [*(HELPS[cell.outcome] for cell in cells), *[None] * len(lacking)])
    scope = f"Only {tested[0]} was tested: the study has no {lacking[0]} dataset. " if lacking else ""
    return _finding(results, helps if claimed else _negated(helps), cells, scope)


def _negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def _finding(results: Results, truth: Truth, cells: Sequence[Cell], scope: str = "") -> Finding:
    evidence = [
        Evidence(
            cell.dataset.title,
            f"{strategy_title(cell.strategy)} − Random",
            NOT_RUN if cell.obstacle == NOT_RUN else cell.outcome,
            len(cell.values),
            cell.mean,
            *cell.interval,
            paper_test(results, cell.dataset, cell.strategy).p_adjusted,
        )
        for cell in cells
    ]
    counts = Counter(row.reading for row in evidence)
    tally = ", ".join(f"{reading} in {counts[reading]}" for reading in (*HELPS, NOT_RUN) if counts[reading])
    return finding(truth, f"{scope}Of {counted(len(cells), 'comparison')} with random: {tally}.", evidence)
