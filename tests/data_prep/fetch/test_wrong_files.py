"""A file that has arrived whole but is the wrong one fails its own dataset, and is named."""

import gzip
import hashlib
import io
import re
import tarfile
from pathlib import Path

import pytest

from data_prep.corpora import CORPORA
from data_prep.errors import DataError, DownloadFailedError
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import missing_on_request, needs_download, wrong_download
from data_prep.spec import DatasetSpec
from tests.support.upstream import lines, release_files, zipped

PAGE = b"<!DOCTYPE html>\n<html><body>Sign in to use this network</body></html>\n"
DEBATESUM, PARABANK = "debatesum/DebateSumV3.csv", "parabank2/parabank-2.0.zip"
TLDR_TEST = f"tldr/{CORPORA['tldr'].releases[1].name}"
TABLE = lines(["input,target", *(f"text {n},t {n}" for n in range(500))]).encode()


def tarred(content):
    buffer, entry = io.BytesIO(), tarfile.TarInfo("a.csv")
    entry.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def named_for_deletion(error):
    return Path(re.search(r"[Dd]elete (/\S+?)(\.$| to have)", str(error))[1])


@pytest.mark.parametrize(
    ("file", "content", "shows_early"),
    [
        (DEBATESUM, b'{"error": "Access denied"}', True),
        (DEBATESUM, release_files()[DEBATESUM][:3000], False),
        (TLDR_TEST, b"PAR1" + PAGE + b"PAR1", True),
        (PARABANK, zipped({"README": "We have moved."}), True),
        (PARABANK, zipped({"parabank2.tsv": PAGE}), False),
        (PARABANK, zipped({"parabank2.tsv": "0.5\tNo paraphrase follows.\n"}), False),
        (PARABANK, release_files()[PARABANK][:100] + bytes(9) + release_files()[PARABANK][109:], False),
    ],
    ids=["other layout", "cut", "no Parquet", "no member", "wrong member", "no pairs", "damaged member"],
)
def test_deleting_the_named_file_is_the_remedy(file, content, shows_early, make, upstream):
    name, spec = file.partition("/")[0], DatasetSpec(name=file.partition("/")[0])
    upstream.files[file] = content
    with pytest.raises(DownloadFailedError) as refusal:
        make(name)
    assert named_for_deletion(refusal.value) == cache_folder() / "raw" / file
    assert (needs_download(spec, None), missing_on_request(spec, None)) == ([], None)
    assert wrong_download(spec, None) == (str(refusal.value) if shows_early else None)
    upstream.files[file] = release_files()[file]
    named_for_deletion(refusal.value).unlink()
    assert (make(name).record.upstream, wrong_download(spec, None)) == (True, None)


@pytest.mark.parametrize("content", [PAGE, b"\xef\xbb\xbf\r\n<HTML>", b""], ids=["page", "BOM", "empty"])
@pytest.mark.parametrize("file", [DEBATESUM, PARABANK, TLDR_TEST, "mlqa/MLQA_V1.zip"])
def test_a_plainly_wrong_file_is_asked_for_once_and_not_kept(file, content, make, upstream):
    upstream.files[file] = content
    with pytest.raises(DownloadFailedError, match=r"what the server sent (is a web page|has the sha256)"):
        make(file.partition("/")[0])
    assert upstream.requests.count(file) == 1
    upstream.files[file] = release_files()[file]
    assert make(file.partition("/")[0]).record.upstream


def test_a_download_with_a_row_more_is_marked_but_taken(make, upstream):
    upstream.files[DEBATESUM] += b"40,Document,Nobody,An extract,An abstract,,,2020\r\n"
    record = make("debatesum").record
    assert (record.rows_read, record.upstream) == (41, False)


@pytest.mark.parametrize("file", [name for name in release_files() if not name.startswith("gyafc")])
def test_a_page_in_the_place_of_any_file_in_the_cache(file, make, write):
    name = file.partition("/")[0].replace("disflqa", "disflqa_redundant")
    path = write(cache_folder() / "raw" / file, PAGE)
    with pytest.raises(DownloadFailedError) as refusal:
        make(name)
    assert named_for_deletion(refusal.value) == path
    assert named_for_deletion(wrong_download(DatasetSpec(name=name), None)) == path


def test_the_users_file_is_named_but_not_for_deletion(make, write, tmp_path):
    path = write("raw/gyafc/GYAFC_Corpus.zip", PAGE)
    with pytest.raises(DownloadFailedError, match=f"{path} is not a zip archive.* Fetch it again"):
        make("gyafc_em", raw=tmp_path / "raw")
    with pytest.raises(DataError) as refusal:  # a fault of the study, which stops it
        make("debatesum", files=[write("mine.csv", PAGE)])
    assert refusal.type is DataError


def test_a_prepared_dataset_does_not_mind_what_the_cache_gets_later(make, write):
    record = make("debatesum", into="data").record
    write(cache_folder() / "raw" / DEBATESUM, PAGE)
    assert make("debatesum", into="data").record == record


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", PAGE),
        ("a.csv.gz", gzip.compress(TABLE, mtime=0)[:-20]),
        ("a.tar", tarred(TABLE)[:2000]),
        ("a.zip", zipped({"photo.png": b"\0"})),
        ("a.parquet", b"PAR1" + PAGE + b"PAR1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_whose_hash_was_taken_of_a_wrong_file(name, content, make, upstream):
    upstream.names[f"/{name}"], upstream.files[name] = name, content
    pool = {"url": f"{upstream.address}/{name}", "sha256": hashlib.sha256(content).hexdigest()}
    with pytest.raises(DownloadFailedError, match="correct its url and sha256") as refusal:
        make("mine", task="summarization", pool=pool)
    assert named_for_deletion(refusal.value).read_bytes() == content
