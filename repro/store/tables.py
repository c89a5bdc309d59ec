"""From round records to the tidy tables under `results/`."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from data_prep.atomic import write_text
from data_prep.prepared import read_record as read_data_record
from data_prep.spec import DatasetSpec
from data_prep.tables.cells import protect, unprotect
from repro.errors import StudyError
from repro.jobs import plan
from repro.run_setup import Setup
from repro.store.checksums import discard_figures, forget_data_except, pin_files
from repro.store.layout import Layout
from repro.store.records import RoundRecord

FORMAT = 1
KEY = ("dataset", "strategy", "repetition")


class ScoreRow(NamedTuple):
    dataset: str
    strategy: str
    repetition: int
    round: int
    labeled: int
    metric: str
    score: float


def write_tables(setup: Setup) -> None:
    """Tabulate whatever the folder holds of the study, whoever computed it."""
    layout = setup.layout
    with layout.lock("tables"):
        setup.check_records()
        texts = {layout.results / name: text for name, text in _tables(setup).items()}
        changed = [
            path for path, text in texts.items() if not path.is_file() or path.read_bytes() != text.encode()
        ]
        if changed:
            discard_figures(layout)
        for path in changed:
            write_text(path, texts[path])
        pin_files(layout, texts)
        forget_data_except(layout, [layout.data(spec.name) for spec in setup.study.datasets])


def read_scores(out: str | Path) -> list[ScoreRow]:
    """The rows of a run's `results/scores.csv`. `pandas.DataFrame(rows)` makes a frame of them."""
    path = Layout(Path(out)).results / "scores.csv"
    if not path.is_file():
        raise StudyError(f"{path} does not exist: run the study first")
    with path.open(encoding="utf-8", newline="") as file:
        rows = [{column: unprotect(cell) for column, cell in row.items()} for row in csv.DictReader(file)]
    return TypeAdapter(list[ScoreRow]).validate_python(rows)


def _tables(setup: Setup) -> dict[str, str]:
    study, store = setup.study, setup.store
    scores, selections, details, batches = [], [], [], []
    records: list[RoundRecord] = []
    for job in sorted(plan(study), key=astuple):
        key, metric = astuple(job), study.dataset(job.dataset).resolved_task.metric
        zero_shot, rounds = store.zero_shot(job.dataset), store.rounds(job)
        for record in [zero_shot, *rounds] if zero_shot and rounds else rounds:
            records.append(record)
            scores.append((*key, record.round, record.labeled, metric, record.score))
            selections += [(*key, record.round, rank, picked) for rank, picked in enumerate(record.picks, 1)]
            seconds = [f"{record.seconds.get(phase, 0):.2f}" for phase in ("select", "train", "test")]
            parts = " ".join(f"{name}={value:.6g}" for name, value in record.parts.items())
            details.append((*key, record.round, *seconds, record.outputs_at_limit, parts, record.signature))
        if batch := store.first_batch(job):
            batches.append((*key, batch.diversity, batch.outlier_score, batch.relative_performance))
    timings = ("select_seconds", "train_seconds", "test_seconds")
    return {
        "scores.csv": _csv(ScoreRow._fields, scores),
        "selections.csv": _csv((*KEY, "round", "rank", "id"), selections),
        "batches.csv": _csv((*KEY, "diversity", "outlier_score", "relative_performance"), batches),
        "rounds.csv": _csv((*KEY, "round", *timings, "outputs_at_limit", "parts", "signature"), details),
        "study.json": json.dumps(_provenance(setup, records), indent=2, ensure_ascii=False) + "\n",
    }


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """Users' names and ids stay text in a spreadsheet."""
    return f"{value:.6f}" if isinstance(value, float) else protect(value) if isinstance(value, str) else value


def _provenance(setup: Setup, records: Sequence[RoundRecord]) -> dict[str, Any]:
    """Versions and hardware come from the records: those of the machines that did the work."""
    resolved = {"engine": setup.engine, "precision": setup.precision}
    libraries = sorted({library for record in records for library in record.libraries.items()})
    return {
        "format": FORMAT,
        "settings": setup.study.model_dump(mode="json", exclude={"datasets"}) | resolved,
        "model_revisions": {setup.study.model: setup.checkpoint.revision},
        "datasets": [_describe(spec, setup.layout) for spec in setup.study.datasets],
        "libraries": {name: ", ".join(v for n, v in libraries if n == name) for name, _ in libraries},
        "hardware": sorted(
            {f"{record.hardware}, batches of {record.batch_tokens} tokens" for record in records}
        ),
    }


def _describe(spec: DatasetSpec, layout: Layout) -> dict[str, Any]:
    task, record = spec.resolved_task, read_data_record(layout.data(spec.name))
    notes = layout.notes(spec.name)
    return {
        "name": spec.name,
        "title": spec.title,
        "task": task.name,
        "metric": task.metric,
        "prompt": task.template,
        "max_new_tokens": task.max_new_tokens,
        "record": record and record.model_dump(mode="json"),
        **(json.loads(notes.read_bytes()) if notes.is_file() else {}),
    }
