"""The tidy tables under `results/`: their columns, and reading them strictly, with the line of each fault."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.csv_writing import csv_text
from data_prep.errors import DataError
from data_prep.files import home_expanded
from data_prep.tables.cells import as_text, unprotect
from data_prep.tables.reading import read_table
from repro.errors import MissingResultsError, ResultsError
from repro.metrics.metric import Score
from repro.store.layout import Layout

Cells = dict[str, Any]  # a row, by column
Parser = Callable[[str], Any]  # its ValueError says what the cell must be


def text(cell: str) -> str:
    return unprotect(cell)


def name(cell: str) -> str:
    if not cell:
        raise ValueError("a name")
    return text(cell)


def number(cell: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("a finite number such as 12.5")
    return value


def count(cell: str) -> int:
    digits = cell.removesuffix(".0")  # as pandas writes whole numbers in a column of floats
    if not digits.isdecimal() or len(digits) > 18:
        raise ValueError("a whole number such as 0 or 1000")
    return int(digits)


def amount(cell: str) -> float:
    """A number that is written back without decimals if it has none."""
    return int(value) if (value := number(cell)).is_integer() else value


def or_empty(parse: Parser) -> Parser:
    return lambda cell: parse(cell) if cell else None


@dataclass(frozen=True)
class TidyTable:
    file: str
    key: tuple[str, ...]  # no two rows agree in all of these
    columns: Mapping[str, Parser]
    optional: Mapping[str, Parser] = field(default_factory=dict)  # which older or users' own tables lack

    def path(self, layout: Layout) -> Path:
        return layout.results / self.file

    def parser(self, column: str) -> Parser:
        return self.columns.get(column) or self.optional[column]

    def as_csv(self, rows: Sequence[Cells]) -> str:
        """Rows may have further cells, so that one row can serve several tables."""
        header = [*self.columns, *(column for column in self.optional if not rows or column in rows[0])]
        return csv_text(header, ([_written(column, row[column]) for column in header] for row in rows))

    def read(self, layout: Layout) -> dict[str, Cells]:
        """The rows by their place in the file. They have only those `optional` columns that it has."""
        path = self.path(layout)
        if not path.exists():
            raise MissingResultsError(f"there is no {path}")
        try:
            table = read_table(path, list(self.columns))
            at = {column: table.require(column) for column in self.columns}
            at |= {column: found for column in self.optional if (found := table.find(column)) is not None}
        except DataError as error:
            raise ResultsError(str(error)) from error
        rows, keys = {}, set()
        for row in table.rows:
            if any(x not in row.cells for x in at.values()):  # its last number may have been cut too
                raise ResultsError(
                    f"{row.place}: {len(row.cells)} cells, but the header has {len(table.header)}"
                )
            cells = {column: self._parse(column, row.cells[x], row.place) for column, x in at.items()}
            if (key := tuple(cells[column] for column in self.key)) in keys:
                what = ", ".join(f"{column} {cells[column]}" for column in self.key)
                raise ResultsError(f"{row.place}: a second row for {what}")
            keys.add(key)
            rows[row.place] = cells
        return rows

    def _parse(self, column: str, value: object, place: str) -> Any:
        cell = as_text(value).strip()
        try:
            return self.parser(column)(cell)
        except ValueError as error:
            raise ResultsError(f"{place}: {column} must be {error}, not {cell!r}") from None


def _written(column: str, value: object) -> object:
    return f"{value:.2f}" if column.endswith("_seconds") else value


JOB: Mapping[str, Parser] = {"dataset": name, "strategy": name, "repetition": count}
# The fingerprint tells a copy of a round from another computation of it.
ORIGIN: Mapping[str, Parser] = {"by": text, "hardware": text, "commit": text, "fingerprint": text}
SCORES = TidyTable(
    "scores.csv",
    (*JOB, "round", "metric"),
    {**JOB, "round": count, "labeled": count, "metric": name, "score": number},
    {"labeled_words": or_empty(amount)},
)
SELECTIONS = TidyTable(
    "selections.csv", (*JOB, "round", "rank"), {**JOB, "round": count, "rank": count, "id": name}
)
BATCHES = TidyTable(
    "batches.csv",
    (*JOB,),
    {**JOB, "diversity": number, "outlier_score": number, "relative_performance": or_empty(number)},
)
BASELINES = TidyTable(
    "baselines.csv",
    ("dataset", "baseline", "metric"),
    {"dataset": name, "baseline": name, "metric": name, "score": number},
    {"parts": text, "signature": text},
)
ROUNDS = TidyTable(
    "rounds.csv",
    (*JOB, "round"),
    {**JOB, "round": count, "select_seconds": number, "train_seconds": number},
    {"test_seconds": number, "outputs_at_limit": count, "parts": text, "signature": text}
    | {**ORIGIN, "early_loss": or_empty(number)},
)
_COMPUTATION = {"select_seconds": number, "train_seconds": number, "test_seconds": number, **ORIGIN}
REPRODUCTIONS = TidyTable(
    "reproductions.csv",
    (*JOB, "round", "score", *_COMPUTATION),
    {**JOB, "round": count, "score": number, **_COMPUTATION},
)
TABLES = (SCORES, ROUNDS, SELECTIONS, BATCHES, BASELINES, REPRODUCTIONS)


def score_cells(metric: str, score: Score) -> Cells:
    """The cells that state a score, in whichever table."""
    parts = " ".join(f"{part}={value:.6g}" for part, value in score.parts.items())
    return {"metric": metric, "score": score.value, "parts": parts, "signature": score.signature}


def score_in(row: Cells) -> Score:
    """The score that `score_cells` has stated."""
    parts = (part.rpartition("=") for part in row.get("parts", "").split())
    return Score(row["score"], {part: float(value) for part, _, value in parts}, row.get("signature", ""))


class ScoreRow(NamedTuple):
    dataset: str
    strategy: str
    repetition: int
    round: int
    labeled: int
    metric: str
    score: float


def read_scores(out: str | Path) -> list[ScoreRow]:
    """The rows of a run's `results/scores.csv`. `pandas.DataFrame(rows)` makes a frame of them."""
    rows = SCORES.read(Layout(home_expanded(out))).values()
    return [ScoreRow(*(row[column] for column in ScoreRow._fields)) for row in rows]
