"""Outputs that the session's model did not write: another system's in a table, and a baseline's."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from al4nlg.labeling.damage import ALIKE, likeness
from al4nlg.labeling.files import Rows, table_of
from al4nlg.labeling.keys import text_key
from al4nlg.labeling.model import NotedOutput
from al4nlg.labeling.prediction import OUTPUT
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.tables.columns import ColumnLayout, Names, find_layout, names_sought, present
from data_prep.tables.table import Table
from data_prep.tasks import Task
from repro.metrics.words import MIXED, plain_words

Outputs = Rows | Mapping[Any, Any]  # a table with a column `output`, or a dict from id to text
_ROWS_AT_ONCE = 256


class GivenOutputs:
    """A row's output is found by its text. Its id counts if the table has no texts, or a similar one."""

    def __init__(self, outputs: Outputs, title: str, task: Task, names: Names) -> None:
        if isinstance(outputs, Mapping):
            outputs = [{"id": identifier, OUTPUT: text} for identifier, text in outputs.items()]
        table = table_of(outputs, title, task, [OUTPUT, *names_sought(task, names)])
        self._name, layout = table.name, _layout(table, task, names)
        self._has_texts = bool(layout.fields)
        self._by_text: dict[str, list[Example]] = {}
        self._by_id: dict[str, list[Example]] = {}
        for row in table.rows:
            if not self._has_texts:
                example = Example(layout.text(row, layout.id), "", layout.references(row))
            elif layout.has_text(row):
                example = layout.example(row)
                self._by_text.setdefault(text_key(example), []).append(example)
            else:
                continue
            self._by_id.setdefault(example.id, []).append(example)

    def of_all(self, test: Sequence[Example]) -> list[str]:
        """A score on only some of the test rows could not be compared."""
        texts = [*map(self._text_for, test)]
        if missing := [example for example, text in zip(test, texts, strict=True) if text is None]:
            raise DataError(
                f"{self._name} lacks {len(missing)} of the {len(test)} test rows, such as the id "
                f"{missing[0].id!r} ({missing[0].input[:60]!r}). Add their outputs"
            )
        return [text or "" for text in texts]

    def drafts(self, picks: Sequence[Example]) -> list[NotedOutput]:
        texts = [*map(self._text_for, picks)]
        if not any(texts):
            raise DataError(f"{self._name} has no output for any picked row, such as the id {picks[0].id!r}")
        return [NotedOutput(text or "", "" if text else "No draft was given for this row.") for text in texts]

    def _text_for(self, example: Example) -> str | None:
        with_id = self._by_id.get(example.id, [])
        alike = [row for row in with_id if not self._has_texts or likeness(row, example) >= ALIKE]
        with_text = self._by_text.get(text_key(example), [])
        rows = [row for row in with_text if row in alike] or with_text or alike
        texts = {text for row in rows for text in row.references}
        if len(texts) > 1:
            raise DataError(f"{self._name} has {len(texts)} outputs for the id {example.id!r}: keep one")
        return min(texts, default="") if rows else None


def _layout(table: Table, task: Task, names: Names) -> ColumnLayout:
    """The outputs are read as a sheet's labels are."""

    def column_of(name: str) -> int | None:
        return next(iter(present(table, [*names.get(name, ()), name])), None)

    output, identifier = table.require(OUTPUT), column_of("id")
    has_texts = None not in map(column_of, (*task.fields, *task.extra_fields))
    if has_texts or identifier is None:  # with neither, this names the missing column
        layout = find_layout(table, task, names, lenient=True)
    else:
        layout = ColumnLayout(table.header, identifier, (), None, ())
    return replace(layout, targets=(output,), lists=(), labels_are_texts=True)


def nearest_labels(labeled: Sequence[Example], test: Sequence[Example]) -> list[str]:
    """For each test row, the label of the training row that is nearest by the cosine of TF-IDF vectors."""
    from scipy.sparse import csr_matrix, diags

    columns: dict[str, int] = {}
    cells = [
        (count, row, columns.setdefault(word, len(columns)))
        for row, example in enumerate((*labeled, *test))
        for word, count in Counter(plain_words(" ".join(example.content), MIXED) or [""]).items()
    ]
    counts, *places = zip(*cells, strict=True)
    words = csr_matrix((counts, places), dtype=float)  # [labeled + test, words]
    words = words @ diags(1 + np.log(len(labeled) / words[: len(labeled)].getnnz(axis=0).clip(min=1)))
    known, asked = words[: len(labeled)], words[len(labeled) :]
    known = diags(known.power(2).sum(axis=1).A1 ** -0.5) @ known
    pieces = (asked[start : start + _ROWS_AT_ONCE] @ known.T for start in range(0, len(test), _ROWS_AT_ONCE))
    return [labeled[row].references[0] for piece in pieces for row in piece.toarray().argmax(axis=1)]
