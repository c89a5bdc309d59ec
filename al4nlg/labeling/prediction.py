"""A model's outputs for a user's rows."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from al4nlg.labeling.files import (
    Rows,
    check_replaceable,
    paths_in,
    records_in,
    table_of,
    write_rows,
)
from al4nlg.labeling.folders import FORMATS
from al4nlg.labeling.model import NotedOutput, SessionModel
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.tables.columns import ColumnLayout, Names, find_layout, names_sought
from data_prep.tables.reading import stream_table
from data_prep.tables.table import Row, Table, name_key
from data_prep.tables.text_files import format_of, uncompressed
from repro.models.batches import progress_bar

log = logging.getLogger(__name__)

OUTPUT = "output"
COLUMNS = (OUTPUT, "output_note")
_NO_TEXT = NotedOutput("", "The row has no text.")
_ROWS_AT_ONCE = 1_000
_EXCEL_ROWS = 1_048_575  # below the header


class Prediction:
    def __init__(self, model: SessionModel, names: Names) -> None:
        self._model, self._task, self._names = model, model.task, names
        self._sought = names_sought(model.task, names)
        self._notes: Counter[str] = Counter()

    def texts(self, rows: Rows) -> list[str]:
        if not paths_in(rows):  # a further column keeps an empty row from being dropped
            records = enumerate(records_in(rows, self._task))
            rows = [{**row, "": at} if isinstance(row, dict) else row for at, row in records]
            if not rows:
                return []
        table = table_of(rows, "the rows", self._task, self._sought)
        layout = self._layout(table)
        self._model.check_readable("The rows", _examples(table.rows, layout))
        outputs = self._outputs(table.rows, layout)
        self._report()
        return [output.text for output in outputs]

    def write(self, files: list[Path], output: Path, *, progress: bool) -> int:
        suffix = format_of(output)
        if suffix not in FORMATS or (suffix in (".xlsx", ".parquet") and uncompressed(output) != output):
            raise DataError(f"{output}: the output's name must end in one of {', '.join(FORMATS)}")
        check_replaceable(output)
        layout, count, width = self._survey(files)
        if count > _EXCEL_ROWS and suffix == ".xlsx":
            raise DataError(
                f"{output}: a worksheet cannot hold {count:,} rows; write a .csv or .parquet file"
            )
        titles = [*layout.header, *[""] * (width - len(layout.header))]
        header = [f"{title} (original)" if name_key(title) in COLUMNS else title for title in titles]

        def rows() -> Iterator[list[object]]:
            # Within a piece, the model shows a bar of its own.
            with progress_bar("All rows", count, progress and count > _ROWS_AT_ONCE) as bar:
                for piece in stream_table(files, self._sought, _ROWS_AT_ONCE):
                    for row, noted in zip(piece.rows, self._outputs(piece.rows, layout), strict=True):
                        yield [*map(row.cells.get, range(width)), *noted]
                    bar.update(len(piece.rows))

        write_rows(output, [*header, *COLUMNS], rows())
        self._report()
        return count

    def _survey(self, files: list[Path]) -> tuple[ColumnLayout, int, int]:
        """The layout, and the numbers of rows and columns. A bad row stops the work before the model runs."""
        first = next(pieces := stream_table(files, self._sought, _ROWS_AT_ONCE))
        if not first.rows:
            raise DataError(f"{first.name} has a header but no rows")
        layout, count, width = self._layout(first), 0, len(first.header)
        for piece in chain([first], pieces):
            _examples(piece.rows, layout)
            count, width = count + len(piece.rows), max(width, *(max(row.cells) + 1 for row in piece.rows))
        self._model.check_readable(
            "The first rows" if count > _ROWS_AT_ONCE else "The rows", _examples(first.rows, layout)
        )
        return layout, count, width

    def _layout(self, table: Table) -> ColumnLayout:
        """New rows may lack the id and the target that the training rows had."""
        return replace(find_layout(table, self._task, self._names, lenient=True), id=None, targets=())

    def _outputs(self, rows: Sequence[Row], layout: ColumnLayout) -> list[NotedOutput]:
        examples = _examples(rows, layout)
        written = iter(self._model.outputs(examples) if examples else [])
        outputs = [next(written) if layout.has_text(row) else _NO_TEXT for row in rows]
        self._notes.update(output.note for output in outputs if output.note)
        return outputs

    def _report(self) -> None:
        for note, count in self._notes.most_common():
            log.warning("For %d of the rows: %s", count, note)


def _examples(rows: Sequence[Row], layout: ColumnLayout) -> list[Example]:
    return [layout.example(row) for row in rows if layout.has_text(row)]
