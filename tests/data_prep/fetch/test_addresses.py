"""Tables that are given by their address, and corpora whose revision is unconfirmed."""

import gzip
import hashlib
from urllib.parse import urlsplit

import pytest

from data_prep.corpora import CORPORA
from data_prep.errors import DataError, DownloadFailedError
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import needs_download
from data_prep.spec import DatasetSpec
from tests.support.upstream import lines, release_files

DEBATESUM = "debatesum/DebateSumV3.csv"


def table(numbers):
    return gzip.compress(lines(["input,target", *(f"text {n},t {n}" for n in numbers)]).encode(), mtime=0)


@pytest.fixture
def serve(upstream):
    def serve(path, content):
        upstream.names[path], upstream.files[path] = path, content
        return {"url": upstream.address + path, "sha256": hashlib.sha256(content).hexdigest()}

    return serve


def serve_main_branch(serve, name, ending=b""):
    for release in CORPORA[name].releases:
        serve(urlsplit(release.fallback).path, release_files()[f"{name}/{release.name}"] + ending)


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
    assert upstream.requests.count("/a.csv.gz") == 4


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


@pytest.mark.parametrize(("name", "fault"), [("debatesum", 404), ("debatesum", "hash"), ("tldr", 404)])
def test_an_unconfirmed_revision_falls_back_to_the_main_branch(name, fault, make, serve, upstream, caplog):
    releases = CORPORA[name].releases
    serve_main_branch(serve, name, ending=b"\n" if fault == "hash" else b"")
    for release in releases:
        if fault == "hash":
            upstream.files[f"{name}/{release.name}"] += b"\n"
        else:
            upstream.faults[f"{name}/{release.name}"] = [fault] * 4
    record = make(name, into="first").record
    assert "Trying the main branch" in caplog.text
    has_pinned_hash = (name, fault) == ("debatesum", 404)
    assert [(s.address, s.pinned) for s in record.sources] == [
        (r.fallback, has_pinned_hash) for r in releases
    ]
    served = [upstream.files[urlsplit(release.fallback).path] for release in releases]
    assert [s.sha256 for s in record.sources] == [hashlib.sha256(file).hexdigest() for file in served]
    assert make(name, into="first").record == make(name, into="second").record == record
    assert len(upstream.requests) == (4 + 1) * len(releases)


@pytest.mark.parametrize(
    ("faults", "cause"), [([503] * 4, "a2b38dc.* 503"), ([404] * 4, "resolve/main.* 404")]
)
def test_only_a_wrong_address_leads_to_the_main_branch(faults, cause, make, upstream):
    upstream.faults[DEBATESUM] = list(faults)
    with pytest.raises(DownloadFailedError, match=cause):
        make("debatesum")


def test_an_unconfirmed_hash_does_not_refuse_a_copy(make, write, tmp_path, caplog):
    write(f"raw/{DEBATESUM}", release_files()[DEBATESUM] + b"\n")
    assert not make("debatesum", raw=tmp_path / "raw").record.sources[0].pinned
    assert "may differ from the pinned revision" in caplog.text


def test_confirmed_hashes_have_no_fallback():
    lenient = {name for name, corpus in CORPORA.items() if any(r.fallback for r in corpus.releases)}
    assert lenient == {"debatesum", "tldr"}
