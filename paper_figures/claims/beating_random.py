"""Claims 1 to 3 (section 5), which count the datasets on which a strategy beats random."""

from collections.abc import Callable, Sequence

from paper_figures.claims.verdicts import Evidence, Finding, Truth, at_least, every, finding, not_tested
from paper_figures.names import counted, strategy_title
from paper_figures.results import Dataset, Results
from paper_figures.stats.outcomes import DISPUTED, HELPS, NO_GAIN, outcomes

PAPER_FOUR = ("coreset", "idds", "mte", "mc_dropout")
ONE_DATASET = "It is about several datasets, and this study has one."


def none_wins_everywhere(results: Results) -> Finding:
    if len(results.datasets) < 2:
        return not_tested(ONE_DATASET)
    return _count(results, results.by_task, PAPER_FOUR, lambda no_gain: at_least(1, no_gain))


def none_helps_rewriting(results: Results) -> Finding:
    datasets = [dataset for dataset in results.by_task if dataset.task in ("paraphrase", "formality")]
    if not datasets:
        return not_tested("This study has no paraphrase or formality dataset.")
    return _count(results, datasets, PAPER_FOUR, every)


def two_help_once_at_most(results: Results) -> Finding:
    if len(results.datasets) < 2:
        return not_tested(ONE_DATASET)
    return _count(
        results,
        results.by_task,
        ("coreset", "mc_dropout"),
        lambda no_gain: at_least(len(no_gain) - 1, no_gain),
    )


def _count(
    results: Results,
    datasets: Sequence[Dataset],
    strategies: Sequence[str],
    rule: Callable[[list[Truth]], Truth],
) -> Finding:
    """Each strategy must meet `rule`, which is told for each dataset whether it showed no gain there."""
    cells = {(cell["dataset"], cell["strategy"]): cell for cell in outcomes(results).to_dict("records")}
    truths, evidence, tallies = [], list[Evidence](), []
    for strategy in strategies:
        title, rows = strategy_title(strategy), []
        for dataset in datasets:
            cell = cells.get((dataset.name, strategy))
            keys = ("outcome", "repetitions", "mean", "low", "high", "p_adjusted")
            rows.append(Evidence(dataset.title, f"{title} − Random", *(cell[key] for key in keys if cell)))
        readings = [row.reading for row in rows]
        truths.append(rule([{NO_GAIN: True, HELPS: False}.get(reading) for reading in readings]))
        tallies.append(f"{title} {_tally(readings)}")
        evidence += rows
    summary = f"Of {counted(len(datasets), 'dataset')}, the number on which each helps: {'; '.join(tallies)}."
    titles = [dataset.title for dataset in datasets]
    return finding(every(truths), summary, sorted(evidence, key=lambda row: titles.index(row.dataset)))


def _tally(readings: list[str]) -> str:
    helps, disputed = readings.count(HELPS), readings.count(DISPUTED)
    lacking = len(readings) - helps - disputed - readings.count(NO_GAIN)
    doubts = [
        f"{count} {what}" for count, what in ((disputed, "disputed"), (lacking, "lacking runs")) if count
    ]
    return f"{helps} ({', '.join(doubts)})" if doubts else str(helps)
