"""A batch as tasks for Label Studio, and the config that shows them. `exports.py` reads them back."""

import re
from xml.sax.saxutils import quoteattr

from al4nlg.labeling.exports import FLAT_COLUMNS, JsonObject
from al4nlg.labeling.files import texts_of
from al4nlg.labeling.keys import (
    DRAFT_CHECK,
    DRAFT_NOTE,
    RESERVED,
    ROW_ID,
    SELECTED_BY,
    UNUSABLE,
    RowKey,
    draft_check,
    key_title,
    set_apart,
    text_key,
)
from al4nlg.labeling.picking import BatchRow
from data_prep.examples import Example
from data_prep.tables.table import name_key
from data_prep.tasks import Task


def task_of(task: Task, example: Example, row: BatchRow) -> JsonObject:
    """Only the columns that the model reads are shown to the annotator."""
    texts, selected_by, draft = texts_of(example, task), row.selected_by, row.draft
    shown = {key: texts.get(name, "") for name, key in _shown_keys(task).items()}
    stored = {set_apart(name, RESERVED | FLAT_COLUMNS): text for name, text in texts.items()}
    key = RowKey.of(text_key(example), example.id, selected_by, had_draft=bool(draft))
    data = {ROW_ID: example.id, key_title(texts): str(key), **stored, **shown, SELECTED_BY: selected_by}
    data[DRAFT_NOTE] = row.draft_note  # every task needs each key that the config shows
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
        f'<Text name="note" value="${DRAFT_NOTE}"/>',
        '<TextArea name="target" toName="shown_1" rows="4" editable="true" maxSubmissions="1"/>',
        f'<Choices name="{UNUSABLE}" toName="shown_1"><Choice value="{UNUSABLE}"/></Choices>',
    ]
    return "<View>\n" + "".join(f"  {line}\n" for line in lines) + "</View>\n"


def _shown_keys(task: Task) -> dict[str, str]:
    """A config can name only keys made of ASCII letters, digits and underscores."""
    keys = {}
    for number, name in enumerate((*task.fields, *task.extra_fields), 1):
        is_usable = re.fullmatch(r"\w+", name, re.ASCII) and name_key(name) not in RESERVED
        keys[name] = name if is_usable else f"column_{number}"
    return keys


def _title(name: str) -> str:
    return quoteattr(name.replace("_", " ").replace("$", "").capitalize())  # "$" would name a column
