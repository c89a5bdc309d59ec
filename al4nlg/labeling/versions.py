"""Which labels count when several files label one row.

Labels that stand in one file are references of their row. Between files, different labels may be an old
and a corrected version, and only Label Studio's times or a label's history show which is which.

A history lists the checks of every answer that a row was known to have when a label came from Python, or when
`write_labels` stored it. Each further label makes it longer.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, product

from al4nlg.labeling.annotation import Annotation
from al4nlg.labeling.damage import number_span, plain
from al4nlg.labeling.keys import HOLDOUT, text_key
from data_prep.errors import DataError


class Histories:
    """A label from Python is later than all that came before it, even if their files are read again."""

    def __init__(self, annotations: Iterable[Annotation]) -> None:
        self._by_key: dict[str, Counter[str]] = {}
        self.note(annotations)

    def note(self, annotations: Iterable[Annotation]) -> None:
        for annotation in annotations:
            for key in _keys(annotation) if annotation.is_answered else ():
                known = self._by_key.setdefault(key, Counter())
                for check, count in Counter(annotation.history or annotation.checks).items():
                    known[check] = max(count, known[check])

    def continued(self, annotations: Iterable[Annotation]) -> list[Annotation]:
        """The annotations as their rows' latest. One of each row carries its history."""
        rows: dict[str, list[Annotation]] = {}
        for annotation in annotations:
            rows.setdefault(annotation.original_key, []).append(annotation)
        for key, row in rows.items():
            if new := [check for annotation in row for check in annotation.checks]:
                row.sort(key=lambda annotation: not annotation.is_answered)
                row[0] = replace(row[0], history=(*self._by_key.get(key, Counter()).elements(), *new))
        latest = [annotation for row in rows.values() for annotation in row]
        self.note(latest)
        return latest


def _keys(annotation: Annotation) -> set[str]:
    return {annotation.original_key, text_key(annotation.example)}


def history_of(row: Sequence[Annotation]) -> tuple[str, ...]:
    """For a stored row, so that the files that it was settled from do not contradict it later."""
    answers: dict[str, set[str]] = {}  # by table
    for annotation in _by_time(row):
        if annotation.is_answered:
            answers.setdefault(annotation.table, set()).update(annotation.checks)
    longest = max((annotation.history for annotation in row), key=len)
    history = (*longest, *sorted(set().union(*answers.values()).difference(longest)))
    return () if all(checks == set(history) for checks in answers.values()) else history


def current(rows: Iterable[Sequence[Annotation]]) -> list[list[Annotation]]:
    """Each row's annotations, without the answers that later ones have replaced."""
    latest = [_by_history(_by_time(row)) for row in rows]
    _refuse_deleted([*chain(*latest)])
    disputes = [dispute for row in latest if (dispute := _dispute(row))]
    if disputes:
        first, second = disputes[0]
        raise DataError(
            f"{first.place} and {second.place} label the same row differently, and nothing shows which is "
            f"later ({len(disputes)} in all). Remove the older label or its file. If both labels are "
            "right, put the rows of both files into one"
        )
    return latest


def _by_time(row: Sequence[Annotation]) -> list[Annotation]:
    """An export holds all that its task had at the time, so a later one replaces it as a whole.

    JSON also has the task's own time, which does not make it later than a CSV file of the same annotations.
    """
    revisions = [(annotation.table, annotation.revision) for annotation in row if annotation.revision]
    times: dict[str, datetime] = {}
    submitted: dict[str, set[object]] = {}
    for table, revision in revisions:
        times[table] = max(revision.time, times.get(table, revision.time))
        submitted.setdefault(table, set()).update(revision.submitted)
    by_time = sorted(revisions, key=lambda pair: times[pair[0]])
    newest = {identity: table for table, revision in by_time for identity in revision.identities}
    pairs = {(table, newest[identity]) for table, revision in revisions for identity in revision.identities}
    outdated = {old for old, new in pairs if times[old] < times[new] and submitted[old] != submitted[new]}
    return [annotation.without_answer() if annotation.table in outdated else annotation for annotation in row]


def _refuse_deleted(annotations: Sequence[Annotation]) -> None:
    """An export leaves out an annotation that was deleted, as it does the tasks outside of a filter."""
    known: dict[str, set[Hashable]] = {}
    times: dict[str, datetime] = {}
    counted: dict[str, dict[Hashable, tuple[datetime, str]]] = {}  # the last change and the place of each
    for annotation in annotations:
        if revision := annotation.revision:
            table = annotation.table
            known.setdefault(table, set()).update(revision.identities)
            times[table] = max(revision.time, times.get(table, revision.time))
            for identity, time in revision.submitted if annotation.is_answered else ():
                counted.setdefault(table, {})[identity] = time, annotation.place
    for table, other in product(counted, known):
        if known[table].isdisjoint(known[other]):  # another project's
            continue
        lacking = [counted[table][identity] for identity in counted[table].keys() - known[other]]
        if places := [place for time, place in sorted(lacking) if time < times[other]]:
            raise DataError(
                f"{places[0]} has an annotation that the later export {other} lacks ({len(places)} in all). "
                f"If it was deleted as wrong, remove {table}. Otherwise, replace both with an export of the "
                "whole project, or put the rows that count into one file"
            )


def _by_history(row: list[Annotation]) -> list[Annotation]:
    """The longest history replaces the answers that it lists, but none that a file has been given since."""
    history = max((annotation.history for annotation in row), key=len)
    if not history:
        return row
    latest, known = {each.table for each in row if len(each.history) == len(history)}, set(history)
    return [
        each.without_answer() if each.table not in latest and known.issuperset(each.checks) else each
        for each in row
    ]


def _dispute(row: Sequence[Annotation]) -> tuple[Annotation, Annotation] | None:
    """Two annotations from files that do not give the row the same answers.

    `unusable` overrules any label, unless both stand in our sheets, of which one may be the other's old copy.
    """
    answered = [annotation for annotation in row if annotation.is_answered]
    if unusable := [annotation for annotation in row if annotation.unusable]:
        answered = [each for each in answered if each.is_ours] if all(e.is_ours for e in unusable) else []
    if len({annotation.table for annotation in answered}) < 2:
        return None
    for versions in _possible_versions(answered, any(each.selected_by == HOLDOUT for each in row)):
        firsts: dict[str, Annotation] = {}
        labels: dict[str, set[str]] = {}
        for annotation in versions:
            firsts.setdefault(annotation.table, annotation)
            labels.setdefault(annotation.table, set()).update(map(plain, annotation.answers))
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
