"""When two rows overlap, so that a model must not be trained on one and tested on the other.

Studies' splits, labeling's held-out rows and `evaluate --test` all ask here.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import TypeVar

from data_prep.corpora.rows import CorpusRow
from data_prep.examples import Example
from data_prep.fingerprints import MOST_COPIES, Fingerprint
from data_prep.hashing import wording
from data_prep.tasks import Task

AnyRow = TypeVar("AnyRow", Example, CorpusRow)

_LARGEST_GROUP = 2 * MOST_COPIES  # in different inputs. A longer chain of near copies is cut


class Overlap:
    """Users' rows overlap if their texts are the same or near copies.

    A row's text is its input or context or, if the prompt has neither, its main column. A paraphrase restates
    its input, so there the references count too. Templates and categories are known by how often they recur
    among the rows that are compared.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._fingerprint = cache(Fingerprint.of)  # labeling asks about the same pool again and again

    def apart(self, rows: Sequence[AnyRow], others: Iterable[AnyRow]) -> list[AnyRow]:
        """The rows that overlap none of the others, in their order."""
        others = list(others)
        if not (rows and others):
            return list(rows)
        texts = self._texts([*others, *rows])
        theirs, ours = texts[: len(others)], texts[len(others) :]
        forbidden = {text.wording for text in chain(*theirs)}
        forbidden.update(*_near_wordings(chain(*theirs), chain(*ours)))
        return [
            row
            for row, own in zip(rows, ours, strict=True)
            if forbidden.isdisjoint(text.wording for text in own)
        ]

    def groups(self, rows: Iterable[AnyRow]) -> dict[str, list[AnyRow]]:
        """Rows that are best held out together, under names that do not depend on the rows' order.

        Rows of different groups can still overlap where a long chain was cut: only `apart` rules that out.
        """
        rows = list(rows)
        texts = self._texts(rows)
        links = _near_wordings(chain(*texts), ())
        links.update((own[0].wording, restated.wording) for own in texts for restated in own[1:])
        names = _group_names({own[0].wording for own in texts}, sorted(links))
        groups: dict[str, list[AnyRow]] = {}
        for row, own in zip(rows, texts, strict=True):
            groups.setdefault(names[own[0].wording].hex(), []).append(row)
        return groups

    def _texts(self, rows: Sequence[Example | CorpusRow]) -> list[tuple[Fingerprint, ...]]:
        """For each row its own text, and then any that restate it."""
        examples, field = [*map(_example, rows)], self._task.fields[0]
        if _names_its_text(self._task):
            cells = [example.input for example in examples]
        else:
            cells = _main_column([{field: example.input, **dict(example.extras)} for example in examples])
        texts = []
        for example, cell in zip(examples, cells, strict=True):
            own = cell if cell.strip() else "\n".join(example.content)
            restated = example.references if self._task.name == "paraphrase" else ()
            texts.append(tuple(map(self._fingerprint, (own, *restated))))
        return texts


class ExactOverlap:
    """The rule of the built-in datasets, and of tables that were prepared by versions 1 and 2.

    Rows overlap if they have the same origin or the same `wording`: of the input, of a paraphrase's
    references, or of all columns together if the prompt has no input.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._wording = cache(_joint_wording)  # a context recurs with each of its questions

    def apart(self, rows: Sequence[CorpusRow], others: Iterable[CorpusRow]) -> list[CorpusRow]:
        forbidden = {trace for row in others for trace in self._traces(row)}
        return [row for row in rows if forbidden.isdisjoint(self._traces(row))]

    def groups(self, rows: Iterable[CorpusRow]) -> dict[str, list[CorpusRow]]:
        groups: dict[str, list[CorpusRow]] = {}
        for row in rows:
            groups.setdefault(self.name(row), []).append(row)
        return groups

    def name(self, row: CorpusRow) -> str:
        """That of the row's group."""
        return row.origin or min(self._traces(row))

    def _traces(self, row: CorpusRow) -> list[str]:
        """What a row may not share with the other side."""
        shown = (row.example.input,) if _names_its_text(self._task) else row.example.content
        restated = row.example.references if self._task.name == "paraphrase" else ()
        return [*filter(None, [row.origin]), self._wording(*shown), *map(self._wording, restated)]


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


def _main_column(rows: Sequence[dict[str, str]]) -> list[str]:
    """The cells of the column with the most text, counting repeated cells once.

    A few values that each fill many rows are categories or instructions, however long they are.
    """

    def rank(cells: list[str]) -> tuple[bool, int]:
        values = set(cells)
        is_category = len(values) <= MOST_COPIES and len(cells) > MOST_COPIES * len(values)
        return not is_category, sum(map(len, values))

    columns = ([row.get(name, "") for row in rows] for name in sorted(set(chain(*rows))))
    return max(columns, key=rank, default=[])


def _near_wordings(texts: Iterable[Fingerprint], others: Iterable[Fingerprint]) -> set[tuple[bytes, bytes]]:
    """Each of `texts` with each of its near copies, among `texts` or among the others."""
    from data_prep.near_copies import near_copies  # it loads NumPy and SciPy

    # Sorting settles which of several spellings of one fingerprint is compared.
    first, rest = (dict.fromkeys(sorted(side, key=attrgetter("text"))) for side in (texts, others))
    every = list(first | rest)
    pairs = ((every[one].wording, every[other].wording) for one, other in near_copies(every, len(first)))
    return {(min(pair), max(pair)) for pair in pairs}


def _group_names(inputs: set[bytes], links: Iterable[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    """Join linked wordings as far as a group has room, and name each input's group after its first input."""
    parents: dict[bytes, bytes] = {}
    members = {each: [each] for each in inputs}  # by root. A mere reference takes no room

    def root(node: bytes) -> bytes:
        while node in parents:
            node = parents[node]
        return node

    for link in links:
        small, large = sorted(map(root, link), key=lambda node: len(members.setdefault(node, [])))
        if small != large and len(members[small]) + len(members[large]) <= _LARGEST_GROUP:
            parents[small] = large
            members[large] += members.pop(small)
    return {each: min(group) for group in members.values() for each in group}


def _names_its_text(task: Task) -> bool:
    return task.fields[0] in ("input", "context")


def _example(row: Example | CorpusRow) -> Example:
    return row.example if isinstance(row, CorpusRow) else row


def _joint_wording(*texts: str) -> str:
    return wording("\n".join(texts))
