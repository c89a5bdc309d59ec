"""Formats whose rows name their columns: JSON, JSONL, Parquet and Hub datasets, conversations included."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from data_prep.errors import DataError, DownloadFailedError
from data_prep.files import Member
from data_prep.tables.cells import ChatInput, as_text, tidy
from data_prep.tables.locations import HubTable
from data_prep.tables.table import Row, RowStream, check_size, header_fit, name_key
from data_prep.tables.text_files import format_of, text_lines

PlacedObject = tuple[str, Any]  # a place such as "pool.jsonl, line 7", and what should be a dictionary

_BATCH_ROWS = 256
_VISIBLE = re.compile(r"[^\s\ufeff]")

# ShareGPT's names for the roles, and others in common use.
_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
    "bot": "assistant",
    "developer": "system",
}


def stream_records(name: str, records: Iterable[PlacedObject], names: Sequence[str]) -> RowStream:
    """The table of some dictionaries. A dotted name among `names` becomes a column of its own."""
    header: list[str] = []
    positions: dict[str, int] = {}
    by_name: dict[str, int] = {}
    paths = [path for path in names if "." in path]
    system_apart = bool(header_fit(["system"], names))

    def cells_of(values: dict[str, Any]) -> dict[int, object]:
        """Rows may spell a column differently, as "Target" and "target". Within one row, those are two."""
        cells: dict[int, object] = {}
        for key, value in values.items():
            column = positions.get(key)
            if column is None:
                column = by_name.setdefault(name_key(key), len(header))
                if column == len(header) or header[column] in values or column in cells:
                    column = positions[key] = len(header)
                    header.append(key)
            cells[column] = value
        return cells

    def rows() -> Iterator[Row]:
        for place, record in records:
            if not isinstance(record, dict):
                raise DataError(
                    f'{place}: a row must be an object such as {{"input": "..."}}, not {record!r:.60}'
                )
            nested = {path: value for path in paths if (value := _nested(record, path)) is not None}
            cells = cells_of(record | nested | chat_cells(record, system_apart=system_apart))
            if not (row := Row(place, cells, typed=True)).is_empty:
                yield row

    return RowStream(name, header, rows())


def stream_json(path: Path, names: Sequence[str]) -> RowStream:
    """Either suffix may hold either form: `datasets` and pandas write JSON lines into .json files."""
    records = _json_values(path)
    first = list(islice(records, 2))
    if len(first) == 1 and (rows := _unwrap(first[0][1], names, format_of(path) == ".json")) is not None:
        first = [(f"{path}, record {number}", row) for number, row in enumerate(rows, 1)]
    return stream_records(str(path), chain(first, records), names)


def stream_parquet(path: Path, names: Sequence[str]) -> RowStream:
    return stream_records(str(path), _parquet_records(path), names)


def stream_hub(source: HubTable, names: Sequence[str]) -> RowStream:
    import datasets

    name = f"{source.hub} ({source.split})"
    had_bars = datasets.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        dataset = datasets.load_dataset(
            source.hub, source.config, split=source.split, revision=source.revision
        )
    except Exception as error:  # its errors share no base class
        raise DownloadFailedError(
            f"the dataset {name} cannot be loaded: {error.__cause__ or error}"
        ) from error
    finally:
        if had_bars:
            datasets.enable_progress_bars()
    check_size(name, dataset.data.nbytes)
    return stream_records(name, _arrow_records(name, dataset.with_format("arrow").iter(_BATCH_ROWS)), names)


def _parquet_records(path: Path) -> Iterator[PlacedObject]:
    with Member(path).parquet() as file:
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_size(path, sum(group.total_byte_size for group in groups), "unpacks to")
        yield from _arrow_records(str(path), file.iter_batches(_BATCH_ROWS, use_threads=False))


def _json_values(path: Path) -> Iterator[PlacedObject]:
    """Line by line, until a value spans lines. From there on the file is parsed in one piece."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    lines = (line.rstrip("\r\n") + "\n" for line in text_lines(path))
    for number, line in enumerate(lines, 1):
        try:
            values = list(_values_in(line, decoder, path, number))
        except DataError:
            values = list(_values_in("".join(chain([line], lines)), decoder, path, number))
        yield from values


def _values_in(text: str, decoder: json.JSONDecoder, path: Path, first_line: int) -> Iterator[PlacedObject]:
    line, counted, end = first_line, 0, 0
    while start := _VISIBLE.search(text, end):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            cause = str(error)
            if isinstance(error, json.JSONDecodeError):
                cause = f"{error.msg} (line {first_line + error.lineno - 1}, column {error.colno})"
            raise DataError(f"{path}, line {line}: the JSON that begins here is not valid: {cause}") from None
        yield f"{path}, line {line}", value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is repeated")
    return record


def _unwrap(value: Any, names: Sequence[str], by_column: bool) -> list[Any] | None:
    """The rows of a document that holds a whole table, or None if it is a single row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    parts = list(value.values())
    lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    fit = header_fit(value, names)
    lists = [part for part in lists if header_fit(part[0], names) >= fit and not is_conversation(part)]
    if len(lists) == 1:  # {"data": [...]}
        return lists[0]
    if parts and all(isinstance(part, dict) for part in parts) and _is_keyed_by_id(value, names):
        return [
            row if header_fit(row, ["id"]) or not row else {"id": key, **row} for key, row in value.items()
        ]
    if by_column and all(isinstance(part, dict) for part in parts):  # what DataFrame.to_json writes
        indices = dict.fromkeys(index for part in parts for index in part)
        return [{name: part.get(index) for name, part in value.items()} for index in indices]
    if (
        by_column
        and not any(map(is_conversation, parts))
        and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts)
    ):
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    return None


def _is_keyed_by_id(value: dict[str, dict[str, Any]], names: Sequence[str]) -> bool:
    """Whether the inner keys are the columns. If no name tells, a table has more rows than columns."""
    inner = dict.fromkeys(key for row in value.values() for key in row)
    roots = [*names, *(name.partition(".")[0] for name in names)]
    return (header_fit(inner, roots), len(value)) > (header_fit(value, roots), len(inner))


def _arrow_records(name: str, batches: Iterable[Any]) -> Iterator[PlacedObject]:
    number = size = 0
    for batch in batches:
        size += batch.nbytes
        check_size(name, size, "unpacks to")
        # Widened as it is, a 32-bit 0.1 would read 0.10000000149011612.
        columns = [c.cast("string").cast("double") if c.type == "float" else c for c in batch.columns]
        for values in zip(*(column.to_pylist() for column in columns), strict=True):
            number += 1
            yield f"{name}, row {number}", dict(zip(batch.schema.names, values, strict=True))


def _nested(record: Any, path: str) -> Any:
    """The value at a path such as "answers.text" or "answers.text.0"."""
    for key in path.split("."):
        if isinstance(record, list):
            record = {str(position): item for position, item in enumerate(record)}
        record = record.get(key) if isinstance(record, dict) else None
    return record


def is_conversation(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(_turn(item) for item in value)


def chat_cells(record: Mapping[str, Any], *, system_apart: bool) -> dict[str, str]:
    """The columns `input`, `target` and `system` of a record's conversation, unless the record has them.

    System turns are part of the input, unless the prompt shows them apart from it.
    """
    conversations = {name_key(key): value for key, value in record.items() if is_conversation(value)}
    if conversations.keys() == {"prompt", "completion"}:
        conversations = {"messages": conversations["prompt"] + conversations["completion"]}
    if len(conversations) != 1:
        return {}
    [messages] = conversations.values()
    turns = [turn for turn in map(_turn, messages) if turn]
    cells = {"system": "\n".join(text for role, text in turns if role == "system")}
    instruction = tidy(cells["system"] or as_text(record.get("system")))  # some keep it beside the turns
    turns = [(role, text) for role, text in turns if role != "system"]
    cells["target"] = turns.pop()[1] if turns and turns[-1][0] == "assistant" else ""
    system = [("system", instruction)] if turns and instruction and not system_apart else []
    cells["input"] = text = ChatInput(_transcript(system + turns))
    text.without_system = _transcript(turns)
    own = {"target" if key == "references" else key for key in map(name_key, record)}
    return {name: cells[name] for name in ("input", "target", "system") if name not in own}


def _transcript(turns: Sequence[tuple[str, str]]) -> str:
    return turns[0][1] if len(turns) == 1 else "\n".join(f"{role}: {text}" for role, text in turns)


def _turn(item: object) -> tuple[str, str] | None:
    if not isinstance(item, dict):
        return None
    fields = {str(key).lower(): value for key, value in item.items()}
    role = fields.get("role", fields.get("from"))
    if not isinstance(role, str) or not fields.keys() & {"content", "value"}:
        return None
    content = fields.get("content", fields.get("value"))
    parts = content if isinstance(content, list) else [content]
    text = "\n".join(as_text(part.get("text") if isinstance(part, dict) else part) for part in parts)
    role = role.strip().lower()
    return _ROLES.get(role, role), text
