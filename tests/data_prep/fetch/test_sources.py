import io
import re
import shutil
import threading
import zipfile

import pytest

from data_prep.corpora import CORPORA
from data_prep.errors import DataError
from data_prep.fetch import cache
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import mirrored, missing_on_request, needs_download
from data_prep.hashing import published_hashes
from data_prep.spec import DatasetSpec
from tests.support.upstream import NINE, release_files, squad, write_releases, zipped

MLQA, PARABANK = "mlqa/MLQA_V1.zip", "parabank2/parabank-2.0.zip"
PINNED = {"disflqa", "mscoco", "newsqa", "mlqa", "slurp"}


def cached_files():
    return [path for path in cache_folder().rglob("*") if path.is_file() and path.suffix != ".lock"]


def unpack(name, folder):
    zipfile.ZipFile(io.BytesIO(release_files()[name])).extractall(folder)


@pytest.mark.parametrize("name", NINE)
def test_each_release_is_downloaded_once_and_recorded(name, make, upstream, tmp_path):
    record = make(name, raw=upstream.raw, into="first").record
    assert (record.upstream, record.rows_read, record.train, record.test) == (True, 40, 30, 10)
    assert {source.pinned for source in record.sources} == {name in PINNED}
    assert [source.address for source in record.sources] == [file.address for file in CORPORA[name].releases]
    assert not re.search(r'127\.0|": "/', (tmp_path / "first/record.json").read_text())
    assert make(name, raw=upstream.raw, into="second").record == record
    assert len(upstream.requests) == sum(bool(source.address) for source in record.sources)


def test_checksums_name_files_that_we_download():
    pinned = {path.removeprefix("raw/") for path in published_hashes() if path.startswith("raw/")}
    assert pinned <= set(release_files())
    assert {path.partition("/")[0] for path in pinned} == PINNED


@pytest.mark.parametrize(("name", "file"), [("mlqa", MLQA), ("parabank2", PARABANK)])
def test_a_cut_connection_and_a_busy_server_are_tried_again(name, file, make, upstream, capfd):
    upstream.faults[file] = ["cut", 503]
    make(name)
    assert upstream.requests == [file] * 3
    assert (cache_folder() / "raw" / file).read_bytes() == release_files()[file]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("file", "faults", "content", "cause", "tries"),
    [
        (PARABANK, ["cut"] * 4, None, "the connection was cut", 4),
        (MLQA, [503] * 4, None, "answered 503", 4),
        (MLQA, [404], None, "answered 404", 1),
        (MLQA, [], zipped({"a": "b"}), "has the sha256 .* expected", 1),
        (PARABANK, [], release_files()[PARABANK][:-30], "not a whole .zip file", 1),
    ],
    ids=["cut", "503", "404", "wrong hash", "cut archive"],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(
    file, faults, content, cause, tries, make, upstream
):
    name = file.partition("/")[0]
    upstream.faults[file] = list(faults)
    upstream.files[file] = content or release_files()[file]
    with pytest.raises(
        DataError, match=rf"{upstream.address}.*{cause}.*save it as DIR/{file} and pass --raw"
    ):
        make(name)
    assert (len(upstream.requests), cached_files()) == (tries, [])
    upstream.files[file] = release_files()[file]
    assert make(name).record.kept == 40


def test_a_download_clears_what_a_killed_one_left_and_can_be_shared(make, write):
    folder = cache_folder() / "raw/mlqa"
    write(folder / ".MLQA_V1.zip.partial/tmp1234", "half")
    make("mlqa")
    assert cached_files() == [folder / "MLQA_V1.zip"]
    assert (folder / "MLQA_V1.zip").stat().st_mode == write("ordinary", "").stat().st_mode


def test_the_hub_can_have_its_own_mirror(upstream, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", upstream.address + "/")
    monkeypatch.delenv("AL4NLG_MIRROR")

    assert mirrored(CORPORA["debatesum"].releases[0].address).startswith(f"{upstream.address}/datasets/")
    assert mirrored("http://corpora.invalid/a.zip") == "http://corpora.invalid/a.zip"


def test_studies_that_start_together_download_once(make, upstream):
    threads = [threading.Thread(target=make, args=["mlqa"], kwargs={"into": name}) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [make("mlqa", into=name).record.kept for name in "abc"] == [40] * 3
    assert upstream.requests == [MLQA]


@pytest.mark.parametrize("path", ["../escaped/parabank2.tsv", "..\\escaped", "{tmp}/escaped"])
def test_an_archive_with_a_hostile_path_is_refused(path, make, upstream, tmp_path):
    upstream.files[PARABANK] = zipped({"parabank2.tsv": "1\ta\tb\n", path.format(tmp=tmp_path): "gotcha"})
    with pytest.raises(DataError, match=r"escaped.* points outside"):
        make("parabank2")
    assert not [*cache_folder().parent.rglob("escaped"), *tmp_path.rglob("escaped")]


@pytest.mark.parametrize(("root", "separator"), [({"/": ""}, "/"), ({}, "\\")])
def test_an_archive_packed_by_another_program_gives_the_same_examples(root, separator, make, tmp_path):
    raw = write_releases(tmp_path / "raw")
    usual, path = make("gyafc_em", raw=raw), raw / "gyafc/GYAFC_Corpus.zip"
    with zipfile.ZipFile(path) as archive:
        members = {name.replace("/", separator): archive.read(name) for name in archive.namelist()}
    path.write_bytes(zipped(root | members))
    repacked = make("gyafc_em", raw=raw)
    assert (repacked.train, repacked.test) == (usual.train, usual.test)


@pytest.mark.parametrize("name", NINE)
def test_releases_under_raw_need_no_server(name, make, upstream, tmp_path):
    assert make(name, raw=write_releases(tmp_path / "raw")).record.upstream
    assert upstream.requests == []


@pytest.mark.parametrize("place", ["mscoco", "", "mscoco/annotations_trainval2017", "flat"])
def test_unpacked_members_give_the_archives_examples(place, make, upstream, tmp_path):
    raw = tmp_path / "raw"
    unpack("mscoco/annotations_trainval2017.zip", raw / place)
    if place == "flat":
        shutil.move(raw / "flat/annotations", raw / "mscoco")
    record = make("mscoco", raw=raw).record
    assert upstream.requests == []
    assert [(source.name, source.pinned) for source in record.sources] == [
        ("captions_train2017.json", False),
        ("captions_val2017.json", False),
    ]
    assert record.sha256 == make("mscoco").record.sha256


def test_part_of_a_release_is_not_taken_for_the_whole(make, upstream, write, tmp_path):
    write("raw/mlqa/MLQA_V1/dev/dev-context-en-question-en.json", squad(range(3)))
    upstream.faults[MLQA] = [404]
    with pytest.raises(DataError, match=r"lacks test-context-en-question-en.json.*files = \[\.\.\.\]"):
        make("mlqa", raw=tmp_path / "raw")
    assert make("mlqa", raw=tmp_path / "raw").record.rows_read == 40


def test_an_altered_release_is_refused_but_can_be_the_users_copy(make, write, tmp_path):
    members = {
        f"{split}-context-en-question-en.json": squad([n, n + 2]) for n, split in enumerate(["dev", "test"])
    }
    path = write(f"raw/{MLQA}", zipped(members))
    with pytest.raises(DataError, match=r"MLQA_V1.zip is not the published file"):
        make("mlqa", raw=tmp_path / "raw")
    record = make("mlqa", files=[path]).record
    assert (record.upstream, record.split, record.train, record.test) == (False, "ours", 4, 4)


def test_gyafc_says_how_to_get_it_and_is_found_once_supplied(make, tmp_path):
    spec, raw = DatasetSpec(name="gyafc_fr"), tmp_path / "raw"
    with pytest.raises(DataError, match="given out on request") as refusal:
        make("gyafc_fr", raw=raw)
    assert str(refusal.value) == missing_on_request(spec, raw)
    assert "raosudha89/GYAFC-corpus" in str(refusal.value)
    assert str(raw / "gyafc/GYAFC_Corpus.zip") in str(refusal.value)
    assert needs_download(spec, raw) == []
    unpack("gyafc/GYAFC_Corpus.zip", raw)
    assert missing_on_request(spec, raw) is None
    assert make("gyafc_fr", raw=raw).record.kept == 40


def test_needs_download_lists_only_what_is_missing(make, upstream, tmp_path):
    spec = DatasetSpec(name="newsqa")
    assert needs_download(spec, None) == ["train/NewsQA.jsonl.gz", "dev/NewsQA.jsonl.gz"]
    raw = write_releases(tmp_path / "raw", "newsqa/dev")
    assert (needs_download(spec, raw), upstream.requests) == (["train/NewsQA.jsonl.gz"], [])
    make("newsqa", raw=raw)
    assert needs_download(spec, raw) == needs_download(DatasetSpec(name="demo"), None) == []


def test_a_large_files_hash_is_remembered_until_it_changes(write, monkeypatch):
    monkeypatch.setattr(cache, "_WORTH_REMEMBERING", 1)
    hashed, sha256_of = [], cache.sha256_of
    monkeypatch.setattr(cache, "sha256_of", lambda path: hashed.append(path) or sha256_of(path))
    path = write("large", "abc")
    assert [cache.source_sha256(path)[:8] for _ in range(2)] == ["ba7816bf"] * 2
    assert len(hashed) == 1
    assert cache.source_sha256(write("large", "abcd"))[:8] == "88d4266f"
