"""A download that breaks goes on where it was, unless that could join two different files."""

import gzip
import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

import pytest

from data_prep.errors import DownloadFailedError
from data_prep.fetch.download import download, served_revision

STEP = 1 << 17
FIRST, SECOND = (random.Random(seed).randbytes(8 * STEP) for seed in (1, 2))


@dataclass(frozen=True)
class Answer:
    """How the server treats one request."""

    content: bytes = FIRST
    marks: dict = field(default_factory=lambda: {"ETag": '"first"'})
    cut_after: int | None = None
    status: int | None = None
    heeds_range: bool = True
    shift: int = 0  # of the range that it sends, against the one that was asked for
    most: int | None = None  # bytes in a range
    compresses: bool = False


CUT, GONE = Answer(cut_after=STEP), Answer(status=404)


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        answer, start = self.server.script.pop(0), int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        self.server.encodings.add(self.headers["Accept-Encoding"])
        whole = gzip.compress(answer.content, 0) if answer.compresses else answer.content
        if answer.status or start >= len(whole):
            return self.send_error(answer.status or 416)
        is_part = start and answer.heeds_range
        start = start + answer.shift if is_part else 0
        body = whole[start:][: answer.most]
        headers = answer.marks | {"Content-Length": len(body)}
        if is_part:
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(whole)}"
        if answer.compresses:
            headers["Content-Encoding"] = "gzip"
        self.send_response(206 if is_part else 200)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        return self.wfile.write(body[: answer.cut_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def target(tmp_path):
    return tmp_path / "raw/corpus.tsv"


@pytest.fixture
def fetch(upstream, target):
    """Download with these answers to come, and return the offsets that have been asked for."""
    upstream.RequestHandlerClass, upstream.script = Scripted, []
    upstream.starts, upstream.encodings = [], set()

    def fetch(*answers, sha256=None):
        upstream.script += answers
        download(f"{upstream.address}/corpus.tsv", target, sha256)
        assert [path.name for path in target.parent.glob("*.partial")] == []
        return upstream.starts

    return fetch


def test_breaks_cost_no_bytes_and_no_tries_while_the_download_gets_further(fetch, target, upstream):
    starts = fetch(*[CUT] * 6, Answer(status=503), Answer(), sha256=hashlib.sha256(FIRST).hexdigest())
    assert starts == [n * STEP for n in (0, 1, 2, 3, 4, 5, 6, 6)]
    assert (target.read_bytes() == FIRST, upstream.encodings) == (True, {"identity"})


@pytest.mark.parametrize("mark", ["ETag", "Last-Modified", "X-Repo-Commit"])
def test_the_next_run_goes_on(mark, fetch, target):
    with pytest.raises(
        DownloadFailedError, match=r"answered 404\. The next run goes on after the first 131kB"
    ):
        fetch(Answer(marks={mark: "c0"}, cut_after=STEP), GONE)
    assert not target.exists()
    assert fetch(Answer(marks={mark: "c0"})) == [0, STEP, STEP]
    assert target.read_bytes() == FIRST
    assert served_revision(target) == ("c0" if mark == "X-Repo-Commit" else None)


@pytest.mark.parametrize(
    ("first", "then", "starts"),
    [
        (CUT, Answer(heeds_range=False), [0, STEP]),
        (CUT, Answer(SECOND, {"ETag": '"second"'}), [0, STEP, 0]),
        (CUT, Answer(SECOND[:-1]), [0, STEP, 0]),
        (CUT, Answer(SECOND[:10]), [0, STEP, 0]),
        (CUT, Answer(shift=-10), [0, STEP, 0]),
        (CUT, Answer(most=4 * STEP), [0, STEP, 5 * STEP]),
        (CUT, Answer(compresses=True), [0, STEP, 0]),
        (Answer(compresses=True, cut_after=2 * STEP), Answer(), [0, 0]),
        (Answer(marks={}, cut_after=STEP), Answer(SECOND, {}), [0, 0]),
    ],
    ids=[
        "no ranges",
        "another file",
        "another size",
        "shorter than what has arrived",
        "another range",
        "a short range",
        "a compressed rest",
        "a compressed start",
        "nothing to know it by",
    ],
)
def test_only_the_same_files_rest_is_appended(first, then, starts, fetch, target):
    assert fetch(first, then, then) == starts
    assert target.read_bytes() == then.content


def test_a_server_that_always_starts_again_and_breaks_is_given_up(fetch, upstream):
    with pytest.raises(DownloadFailedError, match="the connection was cut"):
        fetch(*[Answer(cut_after=STEP, heeds_range=False)] * 9)
    assert len(upstream.starts) == 4


def test_parts_with_a_wrong_hash_are_not_kept(fetch, target):
    sha256 = hashlib.sha256(SECOND).hexdigest()
    with pytest.raises(DownloadFailedError, match=f"expected {sha256}"):
        fetch(CUT, Answer(SECOND), sha256=sha256)
    assert fetch(Answer(SECOND), sha256=sha256) == [0, STEP, 0]
    assert target.read_bytes() == SECOND


def test_of_those_who_find_a_part_only_one_goes_on(fetch, target, upstream):
    with pytest.raises(DownloadFailedError):
        fetch(CUT, GONE)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fetch, [Answer()] * 3))
    assert (upstream.starts, target.read_bytes() == FIRST) == ([0, STEP, STEP], True)
