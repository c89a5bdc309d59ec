"""A folder of labels: each file in it is read, is known to hold no labels, or is refused."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from al4nlg.labeling.damage import plain
from al4nlg.labeling.keys import KEY, text_keys_in
from data_prep.errors import DataError
from data_prep.tables.locations import tables_in
from data_prep.tables.reading import stream_rows
from data_prep.tables.table import HEADER_WITHIN_ROWS, SCORE, RowStream, name_key
from data_prep.tables.text_files import INPUT_SUFFIXES, format_of, reference_files

FORMATS = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")
PAGE = "evaluation.html"
POOL_COPY = re.compile(r"pool-[0-9a-f]{8}")  # a project's folder for one table of its pool, named by its hash

_NO_LABELS = re.compile(
    r"""
    (\.|~\$).* | .*(~|\.(lock|lck|tmp|swp|bak)) | thumbs\.db | icon\r    # left by editors and systems
    | (readme|licen[cs]e|makefile)(\.(txt|rtf|docx?|odt|html))?
    | .*(guide|instructions).*\.(rtf|docx?|odt|html)
    | .*\.(md|rst|pdf|pptx?|png|jpe?g|gif|svg|log|py|pyc|ipynb|r|sh|bat|toml|ya?ml|ini|cfg|lnk|url)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_OUR_OTHER_FILES = {  # Label Studio's config, and an evaluation's tables
    ".xml": re.compile(b"<View"),
    ".csv": re.compile(rb'"?(labeled\W+score\W+low|id\W+input\W+reference\W+untouched)\W'),
}
_IN_A_MODEL_FOLDER = ("config.json", ".unfinished")
_HEADER_IN_A_TXT = re.compile(rb"""[^\r\n]*\S\t|(?:[^\r\n]*[,;|])?"?target"?\s*(?:[,;|]|$)""", re.I | re.M)


def sheets_in(folder: Path, others: Sequence[Path]) -> list[Path]:
    """The tables in a folder. `others` are files and folders that are read in another way, or not at all."""
    sheets = list(_may_hold_labels(folder, {path.resolve() for path in (*others, folder)}))
    for path in sheets:
        if path.parent != folder:
            raise DataError(
                f"{path} may hold labels, but folders within {folder} are not read. "
                f"Pass {path.parent} as labels too, or move it out"
            )
        if not (path.is_file() and (reference_files(path) or format_of(path) in FORMATS)):
            raise DataError(
                f"{path} may hold labels, but cannot be read as a sheet. "
                f"If it does, save it as .xlsx or .csv. In any case, move it out of {folder}"
            )
    return sheets


def rows_in_sheets(places: Iterable[Path], others: Collection[Path]) -> dict[Path, set[str]]:
    """The rows of our sheets among these files and folders, which may hold anything, apart from `others`."""
    skipped, found = {path.resolve() for path in others}, {}
    for path in (file for place in places for file in (sorted(place.glob("*")) or [place])):
        is_table = format_of(path) in FORMATS and not _NO_LABELS.fullmatch(path.name)
        if is_table and path.resolve() not in skipped:
            with suppress(DataError):  # then it is no sheet
                found[path] = _rows_named_in(stream_rows(path, [KEY, SCORE]))
    return {path: rows for path, rows in found.items() if rows}


def _rows_named_in(table: RowStream) -> set[str]:
    """Their `text_key`, or their texts in a sheet from before there were keys. No other file is read on."""
    first = [*islice(table.rows, HEADER_WITHIN_ROWS)]
    if text_keys_in(first):
        return text_keys_in(chain(first, table.rows))
    if SCORE in map(name_key, table.header):
        return {plain(text) for row in chain(first, table.rows) for text in row.texts()}
    return set()


def _may_hold_labels(folder: Path, skipped: Collection[Path]) -> Iterator[Path]:
    for path in tables_in(sorted(folder.iterdir())):
        assert isinstance(path, Path)
        is_ours = path.name == PAGE or POOL_COPY.fullmatch(path.name)
        if is_ours or path.resolve() in skipped or _NO_LABELS.fullmatch(path.name):
            continue
        if not path.is_dir():
            if not (path.is_file() and _is_something_else(path)):
                yield path
        elif not any((path / name).exists() for name in _IN_A_MODEL_FOLDER):
            yield from _may_hold_labels(path, {*skipped, path.resolve()})


def _is_something_else(path: Path) -> bool:
    """Whether it is empty, a file of ours that is no sheet, inputs without references, or a note."""
    with path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \r\n")  # UTF-8 or UTF-16
    suffix = path.suffix.lower()
    if suffix in INPUT_SUFFIXES:
        return not (reference_files(path) or _HEADER_IN_A_TXT.match(start))
    if suffix in _OUR_OTHER_FILES:
        return bool(_OUR_OTHER_FILES[suffix].match(start))
    return suffix not in FORMATS and not path.stat().st_size
