"""The one cache that all studies share: downloads, their hashes and the filter's journals."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data_prep.atomic import write_text
from data_prep.files import home_expanded
from data_prep.hashing import sha256_of, short_hash

log = logging.getLogger(__name__)

_WORTH_REMEMBERING = 50 << 20  # bytes


def cache_folder() -> Path:
    if chosen := os.environ.get("AL4NLG_CACHE"):
        return home_expanded(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("al4nlg")


@contextmanager
def locked(path: Path, activity: str) -> Iterator[None]:
    """Keep other processes away from `path`. The lock ends with its process, however that ends."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("waiting for another process that is %s", activity)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def source_sha256(path: Path) -> str:
    """`sha256_of`, remembered for a large file until it changes, so that gigabytes are hashed once."""
    stat = path.stat()
    if stat.st_size < _WORTH_REMEMBERING:
        return sha256_of(path)
    state = ascii((str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    note = cache_folder() / "hashes-1" / short_hash(state)
    with suppress(OSError):
        return note.read_text()
    digest = sha256_of(path)
    with suppress(OSError):  # a read-only cache only costs time
        write_text(note, digest)
    return digest
