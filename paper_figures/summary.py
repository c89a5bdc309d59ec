"""The scores at a glance, for a terminal."""

from pathlib import Path

import pandas as pd

from paper_figures.names import strategy_title
from paper_figures.results import read_results


def score_summary(out: Path) -> str:
    """For each dataset: its metric, the zero-shot score, and each strategy's mean at the final round."""
    results = read_results(out)
    headings = ("Labels", "Zero-shot", *map(strategy_title, results.strategies))
    rows = [["Dataset", "Metric", *(f"{heading} " for heading in headings)]]
    for dataset in results.by_task:
        scores = results.scores[results.scores["dataset"] == dataset.name]
        last = max(dataset.labeled)
        final = scores[scores["round"] == last]
        rows.append(
            [
                dataset.title,
                dataset.metric_title,
                f"{dataset.labeled[last]:,} ",
                _mean(scores[scores["round"] == 0], 1),
                *(
                    _mean(final[final["strategy"] == name], results.repetitions)
                    for name in results.strategies
                ),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    when = "the last round that is judged" if results.judged_on else "the final round"
    lines = [results.stamp, f"Mean scores after {when}:", *(_line(row, widths) for row in rows)]
    if results.shortfall:
        lines.append(f"{results.shortfall} (* some repetitions are missing, - all are)")
    return "\n".join(lines)


def _mean(rows: pd.DataFrame, planned: int) -> str:
    """The last character is kept for a mark, so that digits line up."""
    if rows.empty:
        return "- "
    return f"{rows['score'].mean():.2f}{'*' if len(rows) < planned else ' '}"


def _line(cells: list[str], widths: list[int]) -> str:
    names = (cell.ljust(width + 1) for cell, width in zip(cells[:2], widths[:2], strict=True))
    numbers = (cell.rjust(width) for cell, width in zip(cells[2:], widths[2:], strict=True))
    return " ".join([*names, *numbers]).rstrip()
