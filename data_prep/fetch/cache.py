"""The one cache that all studies share: downloads, their hashes and the filter's journals."""

import logging
import os
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data_prep.atomic import write_text
from data_prep.errors import DownloadFailedError
from data_prep.files import home_expanded
from data_prep.hashing import sha256_of, short_hash

log = logging.getLogger(__name__)

_TRIES = 4
_WORTH_REMEMBERING = 50 << 20  # bytes


def cache_folder() -> Path:
    if chosen := os.environ.get("AL4NLG_CACHE"):
        return home_expanded(chosen)
    import pooch

    return Path(pooch.os_cache("al4nlg"))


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


def served_revision(path: Path) -> str | None:
    """The commit from which the Hugging Face Hub served a file of the cache, if it said so."""
    try:
        return _revision_note(path).read_text()
    except FileNotFoundError:
        return None


def _revision_note(path: Path) -> Path:
    return path.with_name(f".{path.name}.revision")


def download(url: str, target: Path, sha256: str | None) -> None:
    """Make `target`, unless another process just has. It appears only when it is complete and right."""
    import pooch
    import requests

    name, failure = target.name, f"could not download {url}"
    partial = target.with_name(f".{name}.partial")  # also holds what a killed process left
    store = pooch.Pooch(partial, "", {name: sha256}, {name: url}, retry_if_failed=_TRIES - 1)
    revisions: list[str] = []  # the Hub names it in its first answer, which redirects
    hooks = {"response": lambda answer, **_: revisions.append(answer.headers.get("X-Repo-Commit", ""))}
    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(), chunk_size=1 << 20, timeout=60, hooks=hooks
    )
    pooch.get_logger().setLevel(logging.WARNING)  # it would print the address, which may hold a token
    with locked(target, f"downloading {name}"):
        if target.exists() and sha256 in (None, source_sha256(target)):
            return
        log.info("downloading %s", name)
        try:
            fetched = Path(store.fetch(name, downloader=downloader))
            if not _is_whole(fetched):
                raise DownloadFailedError(
                    f"{failure}: what the server sent is not a whole {target.suffix} file"
                )
            fetched.chmod(partial.stat().st_mode & 0o666)  # pooch's files are private; a cache may be shared
            _revision_note(target).unlink(missing_ok=True)
            if revision := next(filter(str.isalnum, reversed(revisions)), None):
                write_text(_revision_note(target), revision)
            fetched.replace(target)
        except requests.RequestException as error:
            raise DownloadFailedError(f"{failure}: {_describe(error)}, in {_TRIES} tries") from error
        except ValueError as error:  # pooch's, for a wrong hash
            raise DownloadFailedError(f"{failure}: {error}".removesuffix(".")) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def _is_whole(path: Path) -> bool:
    """With no published hash, an error page could otherwise enter the cache for good."""
    if path.suffix == ".parquet":
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 4))
            return file.read() == b"PAR1"
    return path.suffix != ".zip" or zipfile.is_zipfile(path)


def _describe(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError):
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut"
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection could be made; the server's certificate may not be trusted"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server could not be reached"
    return str(error)
