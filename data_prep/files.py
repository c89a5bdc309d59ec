"""Finding a file by the path that a user typed, and reading it loose, compressed or inside a zip archive."""

import codecs
import csv
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any, AnyStr, NamedTuple, TypeVar

from data_prep.errors import DataError

AnyFile = TypeVar("AnyFile")

_UNREADABLE = (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_FOR_NUL = "\udc00"  # Python 3.10's csv refuses NUL, and no UTF-8 file holds this


def home_expanded(path: str | os.PathLike[str]) -> Path:
    """`~/x` in the home folder. Unlike `Path.expanduser`, this leaves a name such as `~draft.csv` alone."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@dataclass(frozen=True)
class Member:
    """A file on disk, or one of the files in an archive."""

    file: Path
    inner: str | None = None  # its name in the archive `file`

    def __str__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path:
        """Where it would lie if the archive were a folder."""
        # Some Windows programs separate an archive's folders with backslashes.
        return self.file / self.inner.replace("\\", "/") if self.inner else self.file

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its bytes, decompressed if its name says so."""
        # `fsspec.open` takes an address, and would read the file "a" for "a::b.csv".
        from fsspec.compression import compr
        from fsspec.utils import infer_compression

        # Some programs give an archive's only file the archive's own name.
        codec = compr[infer_compression(self.path.name.removesuffix(".zip"))]
        try:
            with ExitStack() as stack:
                stream: IO[bytes] = stack.enter_context(self.file.open("rb"))
                if self.inner:
                    stream = stack.enter_context(zipfile.ZipFile(stream)).open(self.inner)
                # The archives' own readline is written in Python, and several times slower.
                yield stack.enter_context(io.BufferedReader(codec(stream, mode="rb"), 1 << 16))
        except _UNREADABLE as error:
            raise DataError(f"{self} cannot be read: {getattr(error, 'strerror', None) or error}") from error

    def lines(self) -> Iterator[bytes]:
        """Lines that end at \\n alone, because the corpora's texts hold other line separators."""
        with self.open() as stream:
            if first := stream.readline():
                yield first.removeprefix(codecs.BOM_UTF8)
            yield from stream

    def text_lines(self) -> Iterator[str]:
        for number, line in enumerate(self.lines(), 1):
            try:
                yield line.decode()
            except UnicodeDecodeError:
                raise DataError(f"{self}, line {number}: this is not UTF-8 text") from None

    @contextmanager
    def parquet(self) -> Iterator[Any]:
        """It as a `pyarrow.parquet.ParquetFile` that is streamed."""
        import pyarrow
        from pyarrow.parquet import ParquetFile

        try:
            with self.open() as stream:
                yield ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pyarrow.ArrowException, ValueError) as error:
            raise DataError(f"{self} cannot be read as Parquet: {error}") from None


def archive_members(archive: Path) -> list[Member]:
    """The files in a zip archive, without those that macOS adds."""
    try:
        with zipfile.ZipFile(archive) as opened:
            entries = opened.infolist()
    except zipfile.BadZipFile as error:
        raise DataError(f"{archive} is not a zip archive, or only a part of one") from error
    except OSError as error:
        raise DataError(f"{archive} cannot be read: {error.strerror}") from error
    if any(entry.flag_bits & 1 for entry in entries):
        raise DataError(f"{archive} has a password; unpack it and use the unpacked copy")
    names = (entry.filename for entry in entries if not entry.is_dir())
    return [Member(archive, name) for name in names if "__MACOSX" not in name]


def aligned_lines(
    files: Sequence[AnyFile], lines_of: Callable[[AnyFile], Iterable[AnyStr]]
) -> Iterator[tuple[int, list[AnyStr]]]:
    """The numbered lines of parallel files, one from each, unless all of them are blank."""
    for number, lines in enumerate(zip_longest(*map(lines_of, files)), 1):
        filled = [file for file, line in zip(files, lines, strict=True) if line and line.strip()]
        if not filled:
            continue
        if None in lines:
            short = files[lines.index(None)]
            raise DataError(
                f"{short} ends before line {number}, but {filled[0]} goes on; their lines must match"
            )
        yield number, list(lines)


class CsvRow(NamedTuple):
    start: int  # the number of its first line
    lines: list[str]
    cells: list[str]
    fault: csv.Error | None  # if there is one, there are no cells


def csv_rows(lines: Iterable[str], cell_limit: int, **dialect: Any) -> Iterator[CsvRow]:
    """Every row, also those after a faulty one. `dialect` holds the options of `csv.reader`.

    pandas is not used because it cannot tell a row's line, and its C parser joins rows at a stray quote.
    """
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line.replace("\0", _FOR_NUL)

    reader = csv.reader(taking(), **dialect)
    while True:
        start = reader.line_num + 1
        usual_limit = csv.field_size_limit(cell_limit)  # the limit is shared by the whole process
        try:
            cells, fault = next(reader), None
        except StopIteration:
            return
        except csv.Error as error:
            cells, fault = [], error
        finally:
            csv.field_size_limit(usual_limit)
        if any("\0" in line for line in taken):
            cells = [cell.replace(_FOR_NUL, "\0") for cell in cells]
        yield CsvRow(start, taken.copy(), cells, fault)
        taken.clear()
