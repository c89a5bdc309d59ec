"""The tables that the paper does not have: verdicts on its claims, baselines, costs and false alarms."""

import math
from dataclasses import asdict, fields

import pandas as pd

from paper_figures.claims import judge_claims
from paper_figures.claims.verdicts import Evidence
from paper_figures.markup import Column, PrintedTable
from paper_figures.names import strategy_title
from paper_figures.results import Results
from paper_figures.stats import costs as cost_statistics
from paper_figures.stats.baselines import training
from paper_figures.stats.chance import false_alarms


def claims(results: Results) -> tuple[PrintedTable, pd.DataFrame]:
    """The CSV has a row for each piece of evidence."""
    rows, numbers = [], []
    for number, (claim, finding) in enumerate(judge_claims(results), 1):
        rows.append([str(number), claim.text, claim.rule, finding.verdict, finding.summary])
        evidence = [asdict(row) for row in finding.evidence] or [{}]
        numbers += [{"claim": number, "verdict": finding.verdict, **row} for row in evidence]
    titles, shares = ("", "Claim", "Rule", "Verdict", "Why"), (0.03, 0.26, 0.32, 0.12, 0.27)
    table = PrintedTable(
        "Claims", results.caption("A verdict on each claim."), [*map(Column, titles, shares)], rows
    )
    columns = ["claim", "verdict", *(field.name for field in fields(Evidence))]
    return table, pd.DataFrame(numbers, columns=columns, dtype=object)


def baselines(results: Results) -> tuple[PrintedTable, pd.DataFrame]:
    rows, numbers = [], []
    for dataset, each in training(results):
        scores = asdict(each.score)
        labeled = dataset.labeled[max(dataset.labeled)]
        cells = (points(value) for value in scores.values())
        rows.append([dataset.title, dataset.metric_title, f"{labeled:,}", *cells])
        numbers.append(
            {"dataset": dataset.name, "metric": dataset.metric, "labeled": labeled, **scores}
            | {"mostly_copying": None if math.isnan(each.score.copy) else each.mostly_copying}
            | {f"bleu_{key}": value for key, value in asdict(each.bleu).items()}
            | {f"self_bleu_{key}": value for key, value in asdict(each.self_bleu).items()}
        )
    measures = ("Labels", "Zero-shot", "Trained on random's labels", "Copying the input")
    columns = [
        Column("Dataset", 0.2),
        Column("Metric", 0.2),
        *(Column(name, 0.15, True) for name in measures),
    ]
    subject = "What training gains, beside the score of copying the input."
    return PrintedTable("Baselines", results.caption(subject), columns, rows), pd.DataFrame(numbers)


def costs(results: Results) -> tuple[PrintedTable, pd.DataFrame]:
    numbers = cost_statistics.costs(results)
    titles = {dataset.name: dataset.title for dataset in results.datasets}
    rows = [
        [
            titles[row["dataset"]],
            strategy_title(row["strategy"]),
            str(row["repetitions"]),
            points(row["target"]),
            f"{row['labels']:,}" if row["status"] == cost_statistics.REACHED else row["status"],
            decimal(row["select_seconds"], 1),
            decimal(row["train_seconds"], 1),
        ]
        for row in numbers.to_dict("records")
    ]
    measures = ("Random's final score", "Labels to reach it", "Selection (s a round)", "Training (s a round)")
    columns = [Column("Dataset", 0.16), Column("Strategy", 0.16), Column("Repetitions", 0.12, True)]
    columns += [Column(measure, 0.14, True) for measure in measures]
    subject = "The labels that each strategy needs, and the time that it takes to choose them."
    return PrintedTable("Costs", results.caption(subject), columns, rows), numbers


def chance(results: Results) -> tuple[PrintedTable, pd.DataFrame]:
    numbers = false_alarms(results)
    titles = {dataset.name: dataset.title for dataset in results.datasets}
    rows = [
        [
            titles[row["dataset"]],
            strategy_title(row["strategy"]),
            *("different" if row[test] else "not different" for test in ("wilcoxon", "interval")),
            f"{row['swaps']:,}",
            *(f"{row[share]:.1%}" for share in ("wilcoxon_share", "interval_share")),
        ]
        for row in numbers.to_dict("records")
    ]
    columns = [Column(title, 0.15) for title in ("Dataset", "Strategy", "Paper's test", "Interval")]
    measures = ("Swaps", "False alarms, paper's test", "False alarms, interval")
    columns += [Column(measure, 0.13, True) for measure in measures]
    subject = "How often each test, at a level of 5%, calls two random strategies different."
    return PrintedTable("Chance", results.caption(subject), columns, rows), numbers


def points(score: float) -> str:
    """A user's own metric may run from 0 to 1."""
    return decimal(score, 3 if abs(score) < 1 else 2)


def decimal(value: float, places: int) -> str:
    return "" if math.isnan(value) else f"{value:,.{places}f}"
