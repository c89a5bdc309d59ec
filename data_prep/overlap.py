"""When two rows overlap, so that a model must not be trained on one and tested on the other.

Studies' splits, labeling's held-out rows and `evaluate --test` all ask here.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeVar

from data_prep.corpora.rows import CorpusRow
from data_prep.examples import Example
from data_prep.hashing import wording
from data_prep.tasks import Task

AnyRow = TypeVar("AnyRow", Example, CorpusRow)


class Overlap:
    """Rows overlap if they have the same origin, or the same input up to case, spacing and punctuation.

    A paraphrase restates its input, so with `paraphrases` the references count as inputs. With `whole_rows`,
    the prompt's columns count as one input, because any one of them may be a mere category.
    """

    def __init__(self, *, paraphrases: bool, whole_rows: bool) -> None:
        self._paraphrases, self._whole_rows = paraphrases, whole_rows
        self._wording = cache(_joint_wording)  # a context recurs with each of its questions

    @classmethod
    def of(cls, task: Task) -> "Overlap":
        return cls(
            paraphrases=task.name == "paraphrase", whole_rows=task.fields[0] not in ("input", "context")
        )

    def apart(self, rows: Sequence[AnyRow], others: Iterable[AnyRow]) -> list[AnyRow]:
        """The rows that overlap none of the others, in their order."""
        forbidden = {trace for row in others for trace in self._traces(row)}
        return [row for row in rows if not forbidden or forbidden.isdisjoint(self._traces(row))]

    def groups(self, rows: Iterable[AnyRow]) -> dict[str, list[AnyRow]]:
        """Rows that are best held out together, under names that do not depend on the rows' order.

        Rows of different groups can still overlap, as in a chain of paraphrases: only `apart` rules that out.
        """
        groups: dict[str, list[AnyRow]] = {}
        for row in rows:
            groups.setdefault(_origin(row) or min(self._traces(row)), []).append(row)
        return groups

    def _traces(self, row: Example | CorpusRow) -> list[str]:
        """What a row may not share with the other side."""
        example = row.example if isinstance(row, CorpusRow) else row
        shown = example.content if self._whole_rows else (example.input,)
        restated = example.references if self._paraphrases else ()
        return [*filter(None, [_origin(row)]), self._wording(*shown), *map(self._wording, restated)]


def whole_groups(groups: Iterable[list[AnyRow]], size: int) -> list[AnyRow]:
    """`size` rows from the first groups that fit, because training cannot use the rest of a cut group.

    There are fewer rows if the only group that is left would have to be cut.
    """
    chosen: list[AnyRow] = []
    left = []
    for group in groups:
        if len(chosen) + len(group) <= size:
            chosen += group
        else:
            left.append(group)
    if len(left) > 1:
        chosen += min(left, key=len)[: size - len(chosen)]
    return chosen


def _origin(row: Example | CorpusRow) -> str | None:
    return row.origin if isinstance(row, CorpusRow) else None


def _joint_wording(*texts: str) -> str:
    return wording("\n".join(texts))
