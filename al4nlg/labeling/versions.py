"""Which labels count when several files label one row.

Labels that stand in one file are references of their row. Between files, different labels may be an old
and a corrected version, and only Label Studio's times or the order of calls in Python show which is which.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from al4nlg.labeling.annotation import Annotation
from al4nlg.labeling.damage import number_span, plain
from al4nlg.labeling.keys import HOLDOUT, text_key
from data_prep.errors import DataError


class Corrections:
    """A label from Python is later than all that came before it, even if their files are read again."""

    def __init__(self, annotations: Iterable[Annotation]) -> None:
        self._seen: dict[str, set[str]] = {}  # every label so far, by its row's key
        self._made: dict[str, tuple[frozenset[str], list[str]]] = {}  # the old labels and the new ones
        self.note(annotations)

    def note(self, annotations: Iterable[Annotation]) -> None:
        for annotation in annotations:
            for key in _keys(annotation):
                self._seen.setdefault(key, set()).update(annotation.example.references)

    def correct(self, annotations: Sequence[Annotation]) -> None:
        labels: dict[str, list[str]] = {}
        for annotation in annotations:
            if annotation.example.references:
                labels.setdefault(annotation.original_key, []).extend(annotation.example.references)
        self._made |= {key: (frozenset(self._seen.get(key, ())), new) for key, new in labels.items()}
        self.note(annotations)

    def applied(self, annotation: Annotation) -> Annotation:
        """For a file's annotation. Only its labels change, since the file may have corrected the text."""
        example = annotation.example
        for key in _keys(annotation) if self._made and example.references else ():
            if key in self._made and self._made[key][0].issuperset(example.references):
                return replace(annotation, example=replace(example, references=tuple(self._made[key][1])))
        return annotation


def _keys(annotation: Annotation) -> tuple[str, str]:
    return annotation.original_key, text_key(annotation.example)


def current(rows: Iterable[Sequence[Annotation]]) -> list[list[Annotation]]:
    """Each row's annotations, without the answers that a later export has replaced."""
    latest = [*map(_latest, rows)]
    disputes = [dispute for row in latest if (dispute := _dispute(row))]
    if disputes:
        first, second = disputes[0]
        raise DataError(
            f"{first.place} and {second.place} label the same row differently, and nothing shows which is "
            f"later ({len(disputes)} in all). Leave out the older file or, if both labels are right, put "
            "the rows of both files into one"
        )
    return latest


def _latest(row: Sequence[Annotation]) -> list[Annotation]:
    """An export holds all that its task had at the time, so a later one replaces it as a whole."""
    revisions = [(annotation.table, annotation.revision) for annotation in row if annotation.revision]
    times: dict[str, datetime] = {}
    for table, revision in revisions:
        times[table] = max(revision.time, times.get(table, revision.time))
    newest: dict[Hashable, datetime] = {}
    for table, revision in revisions:
        for identity in revision.identities:
            newest[identity] = max(times[table], newest.get(identity, times[table]))
    outdated = {table for table, rev in revisions for each in rev.identities if newest[each] > times[table]}
    return [annotation.without_answer() if annotation.table in outdated else annotation for annotation in row]


def _dispute(row: Sequence[Annotation]) -> tuple[Annotation, Annotation] | None:
    """Two annotations from files that do not give the row the same labels."""
    labeled = [annotation for annotation in row if annotation.example.references]
    if len({annotation.table for annotation in labeled}) < 2 or any(each.unusable for each in row):
        return None
    for versions in _possible_versions(labeled, any(each.selected_by == HOLDOUT for each in row)):
        firsts: dict[str, Annotation] = {}
        labels: dict[str, set[str]] = {}
        for annotation in versions:
            firsts.setdefault(annotation.table, annotation)
            labels.setdefault(annotation.table, set()).update(map(plain, annotation.example.references))
        first, *others = firsts.values()
        if other := next((each for each in others if labels[each.table] != labels[first.table]), None):
            return first, other
    return None


def _possible_versions(labeled: Sequence[Annotation], is_held_out: bool) -> Iterable[list[Annotation]]:
    """The annotations in sets that cannot be versions of one another.

    In users' own tables, two ids are two records that happen to have the same text. And such a table is no
    copy of the sheet that holds a row out: it adds references, none of which is trained on.
    """
    by_id = all(annotation.written_id and not annotation.is_ours for annotation in labeled)
    sets: dict[Hashable, list[Annotation]] = {}
    for annotation in labeled:
        span = number_span(annotation.written_id)  # a spreadsheet saves 007 as 7
        identifier = span[0] if span else annotation.written_id
        sets.setdefault(identifier if by_id else is_held_out and annotation.is_ours, []).append(annotation)
    return sets.values()
