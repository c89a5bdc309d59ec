"""Downloading one file into the cache, from where an earlier try broke off.

The Hub's client resumes too, but it would join the parts of a file that has changed in between.
"""

import logging
import re
import shutil
import zipfile
from pathlib import Path
from time import sleep
from typing import TYPE_CHECKING

from tqdm import tqdm

from data_prep.atomic import write_text
from data_prep.errors import DownloadFailedError
from data_prep.fetch.cache import locked, source_sha256
from data_prep.hashing import sha256_of, short_hash

if TYPE_CHECKING:
    from requests import RequestException, Response

log = logging.getLogger(__name__)

_TRIES = 4  # in a row that get no further
_UNKNOWN = "unknown"  # the edition of a file whose server gives nothing to know it again by
_NO_DATA = re.compile(rb"(\xef\xbb\xbf)?\s*(<|\Z)")  # no corpus is markup, as proxies' and error pages are


def download(url: str, target: Path, sha256: str | None) -> None:
    """Make `target`, unless another process just has. It appears only when it is complete and right."""
    folder = target.with_name(f".{target.name}.partial")  # holds what has arrived, named after its edition
    with locked(target, f"downloading {target.name}"):
        if target.exists() and sha256 in (None, source_sha256(target)):
            return
        log.info("downloading %s", target.name)
        received, revision = _receive_patiently(url, folder)
        try:
            if fault := _fault(received, target.suffix, sha256):
                raise DownloadFailedError(f"could not download {url}: what the server sent {fault}")
            _revision_note(target).unlink(missing_ok=True)
            if revision:
                write_text(_revision_note(target), revision)
            received.replace(target)
        finally:
            shutil.rmtree(folder)


def served_revision(path: Path) -> str | None:
    """The commit from which the Hugging Face Hub served a file of the cache, if it said so."""
    try:
        return _revision_note(path).read_text()
    except FileNotFoundError:
        return None


def _revision_note(path: Path) -> Path:
    return path.with_name(f".{path.name}.revision")


def _receive_patiently(url: str, folder: Path) -> tuple[Path, str]:
    import requests

    furthest, tries = _arrived(folder), 0
    while True:
        try:
            return _receive(url, folder)
        except requests.RequestException as error:
            (folder / _UNKNOWN).unlink(missing_ok=True)
            tries = 1 if _arrived(folder) > furthest else tries + 1
            furthest = max(furthest, _arrived(folder))
            cause, may_pass = _describe(error)
            if tries == _TRIES or not may_pass:
                kept = tqdm.format_sizeof(_arrived(folder), "B")
                rest = f". The next run goes on after the first {kept}" if _arrived(folder) else ""
                raise DownloadFailedError(f"could not download {url}: {cause}{rest}") from error
            sleep(tries)


def _receive(url: str, folder: Path) -> tuple[Path, str]:
    """One try. Returns the whole file, and the Hub's revision of it, if any."""
    import requests

    start = _arrived(folder)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=60) as answer:
        file, size = folder / _edition(answer), _size(answer)
        if start and answer.status_code in (206, 416):
            # Not every server heeds If-Range, so the answer itself must show that it is this file's rest.
            is_rest = answer.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if not (is_rest and file.exists() and file.name != _UNKNOWN):
                shutil.rmtree(folder)
                return _receive(url, folder)
        else:
            answer.raise_for_status()
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        bar = tqdm(initial=_arrived(folder), total=size, unit="B", unit_scale=True, disable=None, leave=False)
        with bar, file.open("ab") as stream:
            for chunk in answer.iter_content(1 << 16):
                bar.update(stream.write(chunk))
    if size not in (None, file.stat().st_size):
        raise requests.exceptions.ChunkedEncodingError
    return file, _revision(answer)


def _arrived(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*"))


def _size(answer: "Response") -> int | None:
    """Of the whole file. If the server compresses it all the same, its counts are not of our bytes."""
    size = answer.headers.get("Content-Range", answer.headers.get("Content-Length", "")).rpartition("/")[2]
    is_plain = answer.headers.get("Content-Encoding", "identity") == "identity"
    return int(size) if is_plain and size.isdecimal() else None


def _revision(answer: "Response") -> str:
    """The Hub names it in its first answer, which redirects."""
    named = (each.headers.get("X-Repo-Commit", "") for each in (answer, *reversed(answer.history)))
    return next(filter(str.isalnum, named), "")


def _edition(answer: "Response") -> str:
    """A name that changes when the file at the address does."""
    marks = [answer.headers.get("ETag", ""), answer.headers.get("Last-Modified", ""), _revision(answer)]
    return short_hash(*marks, str(size)) if (size := _size(answer)) and any(marks) else _UNKNOWN


def _fault(path: Path, suffix: str, sha256: str | None) -> str | None:
    """What shows without reading the rows. Such a file stays out of the cache, so the next run asks again."""
    if sha256 and (found := sha256_of(path)) != sha256:
        return f"has the sha256 {found}, where we expected {sha256}"
    with path.open("rb") as file:
        if not sha256 and _NO_DATA.match(file.read(1024)):
            return "is a web page or an empty file"
        file.seek(max(0, path.stat().st_size - 4))
        is_whole = {".parquet": file.read() == b"PAR1", ".zip": zipfile.is_zipfile(file)}.get(suffix, True)
    return None if is_whole else f"is not a whole {suffix} file"


def _describe(error: "RequestException") -> tuple[str, bool]:
    """The cause, and whether it may pass."""
    import requests

    if isinstance(error, requests.HTTPError):
        status = error.response.status_code
        return f"the server answered {status}", status >= 500 or status in (408, 429)
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut", True
    if isinstance(error, requests.exceptions.SSLError):  # also that of a connection that breaks later
        return "no secure connection could be made; the server's certificate may not be trusted", True
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server could not be reached", True
    return str(error), False
