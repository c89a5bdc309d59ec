"""Tables that are given by their address, and corpora that come from a main branch."""

import gzip
import hashlib

import pytest

from data_prep.corpora import CORPORA
from data_prep.errors import DataError, DownloadFailedError
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import needs_download
from data_prep.spec import DatasetSpec
from tests.support.upstream import _Handler, cards, lines, posts, release_files, story

DEBATESUM = "debatesum/DebateSumV3.csv"


def table(numbers):
    return gzip.compress(lines(["input,target", *(f"text {n},t {n}" for n in numbers)]).encode(), mtime=0)


@pytest.fixture
def serve(upstream):
    def serve(path, content):
        upstream.names[path], upstream.files[path] = path, content
        return {"url": upstream.address + path, "sha256": hashlib.sha256(content).hexdigest()}

    return serve


def test_a_table_is_downloaded_once_and_recorded(make, serve, upstream):
    pool, test = serve("/train/a.csv.gz", table(range(20))), serve("/test/a.csv.gz", table([20, 21]))
    keys = {"task": "summarization", "pool": pool | {"url": pool["url"] + "?token=secret"}, "test": test}
    assert needs_download(DatasetSpec(name="mine", **keys), None) == ["a.csv.gz"] * 2
    record = make("mine", **keys).record
    assert (record.train, record.test) == (20, 2)
    assert [(s.address, s.sha256, s.pinned) for s in record.sources] == [
        (*t.values(), True) for t in (pool, test)
    ]
    assert make("mine", **keys).record == record
    assert (len(upstream.requests), needs_download(DatasetSpec(name="mine", **keys), None)) == (2, [])


@pytest.mark.parametrize("namesake", [False, True])
def test_the_advice_after_a_failed_download_works(namesake, make, serve, upstream, write, tmp_path):
    pool = serve("/a.csv.gz", table(range(20)))
    keys = {"task": "summarization", "pool": pool, "raw": tmp_path / "raw"}
    if namesake:
        keys["test"] = serve("/test/a.csv.gz", table([20]))
    upstream.files["/a.csv.gz"] = table(range(5))
    with pytest.raises(DownloadFailedError, match=f"expected {pool['sha256']}") as refusal:
        make("mine", **keys)
    place = str(refusal.value).rpartition("save it as ")[2].removesuffix(".")
    write(place, table(range(5)))
    with pytest.raises(DataError, match="is not the file of"):
        make("mine", **keys)
    write(place, table(range(20)))
    assert make("mine", **keys).record.rows_read == 20 + namesake
    assert upstream.requests.count("/a.csv.gz") == 1


def test_a_damaged_table_in_the_cache_is_downloaded_again(make, serve, upstream):
    keys = {"task": "summarization", "pool": serve("/a.csv.gz", table(range(20)))}
    record = make("mine", **keys).record
    [cached] = cache_folder().rglob("a.csv.gz")
    cached.write_bytes(table(range(5)))
    assert needs_download(DatasetSpec(name="mine", **keys), None) == ["a.csv.gz"]
    assert (make("mine", **keys).record, len(upstream.requests)) == (record, 2)


def test_a_prepared_table_notices_another_hash(make, serve):
    keys = {"task": "summarization", "into": "data"}
    make("mine", pool=serve("/a.csv.gz", table(range(20))), **keys)
    with pytest.raises(DataError, match="has other content"):
        make("mine", pool=serve("/a.csv.gz", table(range(21))), **keys)


@pytest.mark.parametrize("name", ["debatesum", "tldr"])
def test_there_is_no_second_address(name, make, upstream):
    first = f"{name}/{CORPORA[name].releases[0].name}"
    upstream.faults[first] = [404]
    with pytest.raises(DownloadFailedError, match=r"resolve/main/.* 404"):
        make(name)
    assert upstream.requests == [first]


def test_the_revision_and_the_hash_of_what_was_served_are_recorded(make, upstream):
    class Hub(_Handler):
        def do_GET(self):
            if "?" in self.path:
                return super().do_GET()
            self.send_response(302)
            self.send_header("X-Repo-Commit", "c0" * 20)
            self.send_header("Location", f"{self.path}?signed")
            return self.end_headers()

    upstream.RequestHandlerClass = Hub
    [source] = make("debatesum").record.sources
    assert source.address.endswith(f"/DebateSum/resolve/{'c0' * 20}/DebateSumV3.csv")
    assert (source.sha256, source.pinned) == (hashlib.sha256(release_files()[DEBATESUM]).hexdigest(), False)
    assert (make("debatesum").record.sources, upstream.requests) == ([source], [DEBATESUM])


@pytest.mark.parametrize("folder", ["raw/debatesum", "raw/debatesum/main"])
def test_what_an_earlier_release_downloaded_is_used(folder, make, write, upstream):
    write(cache_folder() / folder / "DebateSumV3.csv", release_files()[DEBATESUM])
    assert (make("debatesum").record.rows_read, upstream.requests) == (40, [])


@pytest.mark.parametrize("name", ["debatesum", "tldr"])
def test_too_few_rows_are_refused_in_a_download_and_marked_in_the_users_copy(name, make, upstream, tmp_path):
    others = cards((story(n), story(n), "Other") for n in range(20)).encode()
    upstream.files[f"{name}/{CORPORA[name].releases[0].name}"] = (
        posts(range(20)) if name == "tldr" else others
    )
    with pytest.raises(DownloadFailedError, match=r"has \d0 rows, not 40\. Delete .*/raw/"):
        make(name)
    raw = (cache_folder() / "raw").rename(tmp_path / "raw")
    assert not make(name, raw=raw).record.upstream
