"""Tables 1 and 2 and the datasets' preparation record, from the definitions that the run used."""

import pandas as pd

from data_prep.prepared import DatasetRecord, SourceRecord
from paper_figures.markup import Column, PrintedTable
from paper_figures.names import NOT_RUN, task_title
from paper_figures.results import Results
from paper_figures.stats.curves import progress
from repro.errors import MissingResultsError
from repro.store.layout import Layout
from repro.store.provenance import RecordedDataset

RECORD_COLUMNS = (
    "dataset upstream source address sha256 pinned licence unit rows_read dropped dropped_why kept "
    "train test paper_count status"
)
NOT_PREPARED = "not prepared"


def datasets_and_metrics(results: Results) -> tuple[PrintedTable, pd.DataFrame]:
    return _by_task(results, "Table 1", "Datasets and evaluation metrics.", "metric", (0.25, 0.5, 0.15))


def prompts(results: Results) -> tuple[PrintedTable, pd.DataFrame]:
    return _by_task(results, "Table 2", "Prompts.", "prompt", (0.2, 0.25, 0.55))


def preparation(results: Results) -> tuple[PrintedTable, pd.DataFrame]:
    columns = [
        Column("Dataset", 0.12),
        Column("Source and SHA-256", 0.21),
        Column("Licence", 0.12),
        Column("Read", 0.11, numeric=True),
        Column("Dropped", 0.2),
        Column("Kept", 0.12, numeric=True),
        Column("Paper's count", 0.12, numeric=True),
    ]
    rows = []
    numbers: list[dict[str, object]] = []
    for entry in _entries(results):
        if entry.record is None:
            rows.append([entry.title, NOT_PREPARED, *[""] * 5])
            numbers.append({"dataset": entry.name, "status": NOT_PREPARED})
        else:
            record = entry.record.model_copy(update={"licence": entry.licence or entry.record.licence})
            rows.append([entry.title, *_record_cells(record, entry.stand_in)])
            numbers.append({"dataset": entry.name, **_record_values(record), "status": "prepared"})
    table = PrintedTable(
        "Table 1, continued", results.caption("How each dataset was prepared."), columns, rows
    )
    return table, pd.DataFrame(numbers, columns=RECORD_COLUMNS.split(), dtype=object)


def _by_task(
    results: Results, name: str, caption: str, field: str, shares: tuple[float, float, float]
) -> tuple[PrintedTable, pd.DataFrame]:
    """Datasets that share a task and a value of `field` share a row in print."""
    done = results.scores.loc[results.scores["round"] > 0, "dataset"].value_counts()
    datasets = {dataset.name: dataset for dataset in results.datasets}
    groups: dict[tuple[str, str], list[str]] = {}
    numbers = []
    for entry in _entries(results):
        value, dataset = getattr(entry, field), datasets[entry.name]
        planned = dataset.planned_rounds * len(results.strategies) * results.repetitions
        status = progress(done.get(entry.name, 0), planned)
        numbers.append((entry.task, entry.name, entry.title, value, status))
        key = (task_title(entry.task), dataset.metric_title if field == "metric" else value)
        groups.setdefault(key, []).append(entry.title + (f" ({NOT_RUN})" if status == NOT_RUN else ""))
    columns = list(map(Column, ("Task", "Datasets", field.capitalize()), shares))
    rows = [(task, ", ".join(titles), value) for (task, value), titles in groups.items()]
    frame = pd.DataFrame(numbers, columns=["task", "dataset", "title", field, "status"])
    return PrintedTable(name, results.caption(caption), columns, rows), frame


def _entries(results: Results) -> list[RecordedDataset]:
    if results.study is None:
        raise MissingResultsError(f"there is no {Layout(results.out).study}")
    entries = {entry.name: entry for entry in results.study.datasets}
    return [entries[dataset.name] for dataset in results.by_task if dataset.name in entries]


def _record_cells(record: DatasetRecord, stand_in: bool) -> list[str]:
    sources = [_source_cell(source, record.upstream) for source in record.sources]
    if stand_in:
        sources.append("(not the upstream release)")
    return [
        "\n".join(sources),
        record.licence,
        f"{record.rows_read:,} {record.unit}",
        "\n".join(f"{reason}: {rows:,}" for reason, rows in sorted(record.dropped.items())) or "none",
        f"{record.kept:,}\ntrain {record.train:,}\ntest {record.test:,}",
        record.paper_count or "",
    ]


def _source_cell(source: SourceRecord, upstream: bool) -> str:
    return f"{source.name} {source.sha256[:12]}" + (" (not pinned)" if upstream and not source.pinned else "")


def _record_values(record: DatasetRecord) -> dict[str, object]:
    return {
        **record.model_dump(),
        "source": "; ".join(source.name for source in record.sources),
        "address": "; ".join(source.address or "" for source in record.sources),
        "sha256": "; ".join(source.sha256 for source in record.sources),
        "pinned": "; ".join(str(source.pinned) for source in record.sources),
        "dropped": sum(record.dropped.values()),
        "dropped_why": "; ".join(f"{reason}: {rows}" for reason, rows in sorted(record.dropped.items())),
    }
