"""The lines of a text file, which may be compressed."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from data_prep.errors import DataError
from data_prep.tables import table

COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


def uncompressed(path: Path) -> Path:
    """The name without the suffix of its compression: pool.csv for pool.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def format_of(path: Path) -> str:
    return uncompressed(path).suffix.lower()


def text_lines(path: Path) -> Iterator[str]:
    """Each line with the line end that it has in the file."""
    from fsspec.implementations.local import LocalFileSystem

    count = size = 0
    try:
        if path.suffix.lower() == ".zip":
            _check_one_member(path)
        binary = LocalFileSystem().open(path.absolute(), "rb", compression="infer")
        with io.TextIOWrapper(binary, encoding="utf-8-sig", newline="") as file:
            while line := file.readline(table.MAX_BYTES + 1):
                count, size = count + 1, size + len(line)
                table.check_size(path, size, "unpacks to")
                yield line
    except UnicodeDecodeError as error:
        count += len(error.object[: error.start + 1].splitlines())
        raise DataError(
            f'{path}, line {count}: this is not UTF-8 text; save the file as UTF-8 (in Excel, "CSV UTF-8")'
        ) from None
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _check_one_member(path: Path) -> None:
    """Only an archive's first file is read, so the rows of any other would be lost."""
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
    names = [entry.filename for entry in entries if not entry.filename.startswith("__MACOSX")]
    if len(names) != 1 or entries[0].filename != names[0] or entries[0].flag_bits & 1:
        raise DataError(f"{path} must hold a single file and have no password; unpack it and name the table")
