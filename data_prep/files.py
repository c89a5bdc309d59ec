"""Files read where they are, loose or inside a zip archive. Nothing is ever unpacked."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from data_prep.errors import DataError


@dataclass(frozen=True)
class Member:
    file: Path
    inner: str | None = None  # its name in the archive `file`

    def __str__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path:
        return self.file / slashed(self.inner) if self.inner else self.file

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                stream: Any
                if self.inner:
                    archive = stack.enter_context(zipfile.ZipFile(self.file))
                    stream = stack.enter_context(archive.open(self.inner))
                else:
                    stream = stack.enter_context(self.file.open("rb", buffering=0))
                if self.path.suffix == ".gz":
                    stream = stack.enter_context(gzip.open(stream))
                # The archives' own readline is written in Python, and several times slower.
                yield stack.enter_context(io.BufferedReader(stream, 1 << 20))
        except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
            raise DataError(f"{self} cannot be read: {error}") from error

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


def slashed(name: str) -> str:
    """Some Windows programs separate an archive's folders with backslashes."""
    return name.replace("\\", "/")
