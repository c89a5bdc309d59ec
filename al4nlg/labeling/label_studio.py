"""Exchanging files with Label Studio: a batch as its tasks, and its exports as a sheet."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.sax.saxutils import quoteattr

from al4nlg.labeling.files import texts_of
from al4nlg.labeling.keys import DRAFT_CHECK, SELECTED_BY, UNUSABLE, RowKey, draft_check, key_title, text_key
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.tables.cells import as_text
from data_prep.tables.table import SCORE, Row, Table, name_key
from data_prep.tasks import Task

log = logging.getLogger(__name__)

ROW_ID = "row_id"  # our id, because Label Studio's exports have an `id` of their own
_FLAT_EXPORT = {"annotation_id", "annotator", "lead_time"}  # columns of its CSV, TSV and JSON-MIN exports

JsonObject = dict[str, Any]


def task_of(task: Task, example: Example, selected_by: str, draft: str | None) -> JsonObject:
    """Only the columns that the model reads are shown to the annotator."""
    texts = texts_of(example, task)
    shown = {key: texts.get(name, "") for name, key in _shown_keys(task).items()}
    key = RowKey.of(text_key(example), example.id, selected_by)
    data = {ROW_ID: example.id, key_title(texts): str(key), **texts, **shown, SELECTED_BY: selected_by}
    if not draft:
        return {"data": data}
    result = {"from_name": "target", "to_name": "shown_1", "type": "textarea", "value": {"text": [draft]}}
    return {
        "data": data | {DRAFT_CHECK: draft_check(draft)},
        "predictions": [{"model_version": "draft", "result": [result]}],
    }


def labeling_config(task: Task) -> str:
    lines = []
    for number, (name, key) in enumerate(_shown_keys(task).items(), 1):
        lines += [f"<Header value={_title(name)}/>", f'<Text name="shown_{number}" value="${key}"/>']
    lines += [
        f"<Header value={_title(task.name)}/>",
        '<TextArea name="target" toName="shown_1" rows="4" editable="true" maxSubmissions="1"/>',
        f'<Choices name="{UNUSABLE}" toName="shown_1"><Choice value="{UNUSABLE}"/></Choices>',
    ]
    return "<View>\n" + "".join(f"  {line}\n" for line in lines) + "</View>\n"


def is_label_studio(table: Table) -> bool:
    if _is_flat(table):
        return True
    first = _record(table, table.rows[0]) if table.rows else {}
    return isinstance(first.get("data"), dict) and ("annotations" in first or ROW_ID in first["data"])


def as_sheet(table: Table) -> Table:
    """One row for each annotation, and one with no target for each task that is skipped or still open."""
    if _is_flat(table):
        found = [(row.place, _flat_annotation(_record(table, row))) for row in table.rows]
    else:
        tasks = [(row.place, _record(table, row)) for row in table.rows]
        found = [(place, record) for place, task in tasks for record in _annotations(place, task)]
        if unsent := [place for place, task in tasks if task.get("drafts")]:
            log.warning(
                "%s: an annotation was begun and never submitted, so it is no label (%d in all)",
                *(unsent[0], len(unsent)),
            )
    if not found:
        raise DataError(f"{table.name} has a header but no rows")
    columns: dict[str, int] = {SCORE: 0, "target": 1}
    rows = []
    for place, record in found:
        # "Create annotations from predictions" records no time, because nobody looks at them.
        is_unseen = not record.pop("lead_time", "unknown")
        if is_unseen and draft_check(as_text(record.get("target"))) == record.get(DRAFT_CHECK):
            record["target"] = None
        if as_text(record.pop(UNUSABLE, None)).strip():
            record["target"] = UNUSABLE
        if ROW_ID in record:
            record["id"] = record.pop(ROW_ID)
        rows.append(
            Row(place, {columns.setdefault(key, len(columns)): v for key, v in record.items()}, typed=True)
        )
    return Table(table.name, list(columns), rows)


def _is_flat(table: Table) -> bool:
    """Either of the two sets of columns is enough, since people tidy an export before they pass it on.

    A sheet of ours has the second set too if its pool has a `row_id`, but no task has a score.
    """
    keys = set(map(name_key, table.header))
    return keys >= _FLAT_EXPORT or (keys >= {ROW_ID, SELECTED_BY} and SCORE not in keys)


def _shown_keys(task: Task) -> dict[str, str]:
    """A config can name only keys made of ASCII letters, digits and underscores."""
    return {
        name: name if re.fullmatch(r"\w+", name, re.ASCII) else f"column_{number}"
        for number, name in enumerate((*task.fields, *task.extra_fields), 1)
    }


def _title(name: str) -> str:
    return quoteattr(name.replace("_", " ").replace("$", "").capitalize())  # "$" would name a column


def _record(table: Table, row: Row) -> JsonObject:
    return {title: row.cells[column] for column, title in enumerate(table.header) if column in row.cells}


def _flat_annotation(record: JsonObject) -> JsonObject:
    theirs = {"annotation_id", "annotator", "id", "created_at", "updated_at"}
    ours = {ROW_ID, DRAFT_CHECK, UNUSABLE, "lead_time", "target"}
    record = {
        name_key(k) if name_key(k) in ours else k: v for k, v in record.items() if name_key(k) not in theirs
    }
    target = record.get("target")
    if isinstance(target, str) and target.startswith('[{"text": ['):  # several texts in one annotation
        try:
            target = json.loads(target)
        except ValueError:
            return record
    if isinstance(target, list) and all(isinstance(part, dict) for part in target):
        record["target"] = [text for part in target for text in part.get("text", [])]
    return record


def _annotations(place: str, task: JsonObject) -> Iterator[JsonObject]:
    try:
        submitted = [entry for entry in task.get("annotations") or [] if not entry.get("was_cancelled")]
        data = {key: value for key, value in task["data"].items() if key != "target"}  # nobody annotated that
        for entry in submitted or [{}]:
            yield data | _answers(entry.get("result") or []) | {"lead_time": entry.get("lead_time")}
    except (AttributeError, KeyError, TypeError):
        raise DataError(
            f"{place} is not a task as Label Studio exports it; export it again as JSON"
        ) from None


def _answers(results: Sequence[Mapping[str, Any]]) -> JsonObject:
    """What was entered, by the name of its control. A lone text area is the target, whatever its name."""
    answers: JsonObject = {}
    for result in results:
        if isinstance(texts := result["value"].get("text"), list):  # only text areas have a list
            answers.setdefault(result["from_name"].strip(), []).extend(texts)
    if len(answers) == 1 and not any(result.get("to_name") == "shown_1" for result in results):
        answers = {"target": next(iter(answers.values()))}
    marked = any(result["from_name"] == UNUSABLE and result["value"].get("choices") for result in results)
    return answers | {UNUSABLE: UNUSABLE * marked}
