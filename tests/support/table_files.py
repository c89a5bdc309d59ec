"""Writing and editing tables as a user's own programs would."""

import csv
import json

import openpyxl

from data_prep.corpora.rows import Tally
from data_prep.tables.rows import read_table_examples
from data_prep.tasks import TASKS

SUMMARY, QUESTIONS = TASKS["summarization"], TASKS["question_generation"]


def examples_in(source, task=SUMMARY, **columns):
    """What a new study reads from a table, before it is split."""
    return read_table_examples(source, task, columns, alphabetical=False, tally=Tally())


def save(path, rows):
    """`rows` begins with the header."""
    records = [dict(zip(rows[0], row, strict=False)) for row in rows[1:]]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def load(path):
    if path.suffix == ".xlsx":
        return [["" if v is None else v for v in row] for row in openpyxl.load_workbook(path).active.values]
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".jsonl":
            records = [json.loads(line) for line in file]
            return [list(records[0]), *(list(record.values()) for record in records)]
        return list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def fill(path, labels, column="target"):
    """Type labels into a sheet's first rows."""
    rows = load(path)
    for row, label in zip(rows[1:], labels, strict=False):
        row[rows[0].index(column)] = label
    return save(path, rows)
