"""Imitating Label Studio's annotations and exports."""

import json
from pathlib import Path

from tests.support.table_files import save

SHAPES = ["json", "min.json", "csv", "tsv"]


def on(day):
    return f"2026-03-{day:02}T10:00:00.250000Z"


def annotation(number, *, created=1, updated=None, unusable=False, **fields):
    """`fields` are the texts of each text area, and the times are days."""
    results = [{"from_name": name, "value": {"text": texts}} for name, texts in fields.items()]
    results += [{"from_name": "unusable", "value": {"choices": ["unusable"]}}] * unusable
    times = {"created_at": on(created), "updated_at": on(updated or created), "lead_time": 2.5}
    return {"id": number, "result": results, **times}


def export(tasks, shape, name="export"):
    path = Path(f"{name}.{shape}")
    path.parent.mkdir(exist_ok=True)
    tasks = [{"id": number} | task for number, task in enumerate(tasks, 1)]
    records = tasks if shape == "json" else [record for task in tasks for record in _flat(task, shape)]
    if shape.endswith("json"):
        path.write_text(json.dumps(records))
        return path
    header = sorted({title for record in records for title in record})
    return save(path, [header, *([_cell(record.get(title)) for title in header] for record in records)])


def _flat(task, shape):
    for entry in task.get("annotations") or [{"result": []}]:
        if entry.get("was_cancelled"):
            continue
        results = {}
        for result in entry["result"]:
            (texts,) = result["value"].values()
            results.setdefault(result["from_name"], []).append(
                texts[0] if len(texts) == 1 else result["value"]
            )
        entered = {name: parts[0] if len(parts) == 1 else parts for name, parts in results.items()}
        entered["id"] = task["id"]
        theirs = {name: entry.get(name) for name in ("created_at", "updated_at", "lead_time")}
        theirs |= {"annotation_id": entry.get("id"), "annotator": entry.get("id") and 1}
        yield (task["data"] | entered if shape == "min.json" else entered | task["data"]) | theirs


def _cell(value):
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list | dict) else value
