"""Label Studio's exports as a sheet: JSON with its nested tasks, and the flat JSON-MIN, CSV and TSV."""

import json
import logging
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from al4nlg.labeling.keys import (
    DRAFT_CHECK,
    DRAFT_NOTE,
    ROW_ID,
    SELECTED_BY,
    UNUSABLE,
    draft_check,
    set_apart,
    the_pools,
)
from data_prep.errors import DataError
from data_prep.tables.cells import as_text
from data_prep.tables.table import SCORE, Row, Table, name_key

log = logging.getLogger(__name__)

FLAT_COLUMNS = {"annotation_id", "annotator", "created_at", "id", "lead_time", "updated_at"}

JsonObject = dict[str, Any]


@dataclass(frozen=True)
class Revision:
    """When a task or an annotation was last changed, and what it is known by in another export."""

    identities: frozenset[Hashable]
    time: datetime
    submitted: frozenset[tuple[Hashable, datetime]]  # the annotations that every shape has, and their times


@dataclass(frozen=True)
class _Entry:
    """One annotation, or a task that has none."""

    place: str
    data: JsonObject
    fields: JsonObject  # what may have been entered, by the name of its text area
    unusable: bool
    is_timed: bool  # "Create annotations from predictions" records no time, because nobody looks at them


def is_export(table: Table) -> bool:
    """The tasks that we write count too."""
    if _is_flat(table):
        return True
    first = _record(table, table.rows[0]) if table.rows else {}
    return isinstance(first.get("data"), dict) and ("annotations" in first or ROW_ID in first["data"])


def as_sheet(table: Table, shown: Sequence[str], targets: Sequence[str]) -> tuple[Table, dict[str, Revision]]:
    """One row for each annotation and for each task without one, and the rows' revisions by their places.

    `shown` are the prompt's columns, and `targets` the user's names for the field that holds the labels.
    """
    if not table.rows:
        raise DataError(f"{table.name} has a header but no rows")
    read = _flat_entries if _is_flat(table) else _task_entries
    entries, revisions = read(table, shown, {"target", *map(name_key, targets)})
    columns: dict[str, int] = {SCORE: 0, "target": 1}
    rows = []
    for entry in entries:
        record = entry.data | entry.fields
        if not entry.is_timed and draft_check(as_text(record.get("target"))) == record.get(DRAFT_CHECK):
            record["target"] = None
        if entry.unusable:
            record["target"] = UNUSABLE
        if ROW_ID in record:
            record["id"] = record.pop(ROW_ID)
        cells = {columns.setdefault(title, len(columns)): value for title, value in record.items()}
        rows.append(Row(entry.place, cells, typed=True))
    return replace(table, header=list(columns), rows=rows), revisions


def _is_flat(table: Table) -> bool:
    """Either of the two sets of columns is enough, since people tidy an export before they pass it on.

    A sheet of ours has the second set too if its pool has a `row_id`, but no task has a score.
    """
    keys = set(map(name_key, table.header))
    is_theirs = keys >= {"annotation_id", "annotator", "lead_time"}
    return is_theirs or (keys >= {ROW_ID, SELECTED_BY} and SCORE not in keys)


def _record(table: Table, row: Row) -> JsonObject:
    return {title: row.cells[column] for column, title in enumerate(table.header) if column in row.cells}


def _set_apart(data: JsonObject, shown: Sequence[str]) -> JsonObject:
    """A prompt's column is text whatever its name, also in tasks that did not set it apart."""
    titles = set(map(name_key, data))
    bare = {name_key(name) for name in shown if name_key(the_pools(name)) not in titles}
    clashing = bare & {ROW_ID, UNUSABLE, *FLAT_COLUMNS}
    return {set_apart(title, clashing): value for title, value in data.items()}


def _flat_entries(
    table: Table, shown: Sequence[str], targets: set[str]
) -> tuple[list[_Entry], dict[str, Revision]]:
    """These exports do not say which columns were entered and which came with the task."""
    entries, revisions, submitted = [], {}, []
    known = {ROW_ID, DRAFT_CHECK, DRAFT_NOTE, UNUSABLE, "target", *FLAT_COLUMNS}
    for row in table.rows:
        cells = _set_apart(_record(table, row), shown)
        record = {name_key(title) if name_key(title) in known else title: v for title, v in cells.items()}
        theirs = {name: record.pop(name) for name in FLAT_COLUMNS & record.keys()}
        unusable = bool(as_text(record.pop(UNUSABLE, None)).strip())
        fields = {k: _texts_in(row, v, ROW_ID in record) for k, v in record.items() if name_key(k) in targets}
        entries.append(_Entry(row.place, record, fields, unusable, bool(theirs.get("lead_time", True))))
        if as_text(theirs.get("annotation_id")) and not unusable:
            submitted.append(row)
        if revision := _revision([theirs | {"id": theirs.get("annotation_id")}]):
            revisions[row.place] = revision
    if submitted and not any(entry.fields for entry in entries):
        others = [title for title in table.header if name_key(title) not in {*known, *map(name_key, shown)}]
        raise _no_such_field(submitted[0].place, targets, others)
    return entries, revisions


def _texts_in(row: Row, value: object, is_our_task: bool) -> object:
    """One text stands as it is. Several are `{"text": [...]}`, and several results of one field a list."""
    parts: Any = value
    if isinstance(value, str) and not row.typed:
        with suppress(ValueError, RecursionError):
            parts = json.loads(value)
    if _is_result(parts) and len(parts["text"]) != 1:
        return parts["text"]
    if not (isinstance(parts, list) and all(isinstance(part, str) or _is_result(part) for part in parts)):
        return value
    if any(map(_is_result, parts)):
        return [text for part in parts for text in (part["text"] if _is_result(part) else [part])]
    if parts is not value and len(parts) > 1 and not is_our_task:  # our config has one result to a field
        raise DataError(
            f"{row.place}: {value!r:.60} may be one label or {len(parts)}, which only Label Studio's JSON "
            "export tells apart; pass that"
        )
    return value


def _is_result(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"text"} and isinstance(value["text"], list)


def _task_entries(
    table: Table, shown: Sequence[str], targets: set[str]
) -> tuple[list[_Entry], dict[str, Revision]]:
    entries: list[_Entry] = []
    revisions, unsent = {}, []
    for row in table.rows:
        task = _record(table, row)
        try:
            entries += _annotations(row.place, task, shown)
            if revision := _revision(task.get("annotations") or [], task):
                revisions[row.place] = revision
        except (AttributeError, KeyError, TypeError):
            raise DataError(
                f"{row.place} is not a task as Label Studio exports it; export it again as JSON"
            ) from None
        if task.get("drafts"):
            unsent.append(row.place)
    if unsent:
        log.warning(
            "%s: an annotation was begun and never submitted, so it is no label (%d in all)",
            *(unsent[0], len(unsent)),
        )
    titles = _label_fields(entries, targets)
    entered = {"target", *map(name_key, titles.values())}  # a task's own column of this name is no annotation
    chosen = []
    for entry in entries:
        data = {title: value for title, value in entry.data.items() if name_key(title) not in entered}
        fields = {titles[name]: texts for name, texts in entry.fields.items() if name in titles}
        chosen.append(replace(entry, data=data, fields=fields))
    return chosen, revisions


def _annotations(place: str, task: JsonObject, shown: Sequence[str]) -> Iterator[_Entry]:
    data = _set_apart(task["data"], shown)
    submitted = [entry for entry in task.get("annotations") or [] if not entry.get("was_cancelled")]
    for annotation in submitted or [{}]:
        fields: JsonObject = {}
        results = annotation.get("result") or []
        for result in results:
            if isinstance(texts := result.get("value", {}).get("text"), list):  # only text areas have a list
                fields.setdefault(result["from_name"].strip(), []).extend(texts)
        marked = any(r.get("from_name") == UNUSABLE and r["value"].get("choices") for r in results)
        yield _Entry(place, data, fields, marked, bool(annotation.get("lead_time")))


def _label_fields(entries: Sequence[_Entry], targets: set[str]) -> dict[str, str]:
    """The text areas that hold labels, with their titles in the sheet. One choice holds for the whole file.

    If the user names none, the only text area of a project of their own is the target.
    """
    names = dict.fromkeys(name for entry in entries for name in entry.fields)
    if named := {name: name for name in names if name_key(name) in targets}:
        return named
    if len(names) == 1 and targets == {"target"} and not any(ROW_ID in entry.data for entry in entries):
        return dict.fromkeys(names, "target")
    if unread := next((entry for entry in entries if entry.fields and not entry.unusable), None):
        raise _no_such_field(unread.place, targets, list(names))
    return {}


def _no_such_field(place: str, targets: set[str], others: Sequence[str]) -> DataError:
    wanted = min(targets - {"target"}, default="target")
    return DataError(
        f"{place}: the annotations have no field {wanted!r}, only {', '.join(map(repr, others)) or 'none'}. "
        'Name the one that holds the labels, as in --column "target=NAME"'
    )


def _revision(annotations: Sequence[JsonObject], task: JsonObject | None = None) -> Revision | None:
    """Every installation counts its ids from 1, so the time of creation is a part of an identity."""
    things = [("annotation", annotation) for annotation in annotations]
    if task and task.get("created_at"):
        things.append(("task", task))
    identities, submitted = set(), set()
    for kind, thing in things:
        if identifier := as_text(thing.get("id")):
            identities.add(identity := (kind, identifier, _time(thing.get("created_at"))))
            is_submitted = kind == "annotation" and not thing.get("was_cancelled")
            if is_submitted and (time := _time(thing.get("updated_at"))):
                submitted.add((identity, time))
    times = [time for _, thing in things if (time := _time(thing.get("updated_at")))]
    return Revision(frozenset(identities), max(times), frozenset(submitted)) if times else None


def _time(value: object) -> datetime | None:
    """None also for a time that a spreadsheet has rewritten, and so has lost its zone."""
    try:
        time = datetime.fromisoformat(as_text(value).replace("Z", "+00:00"))
    except ValueError:
        return None
    return time if time.tzinfo else None
