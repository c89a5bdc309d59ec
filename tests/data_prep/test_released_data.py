"""Data that release 9228b25 prepared by its own rules is kept, and can be made again."""

import shutil

import pytest

from data_prep.errors import DataError
from data_prep.prepare import prepare
from data_prep.prepared import load_prepared
from data_prep.spec import DatasetSpec
from tests.support.workbench import ROOT

CASES = ROOT / "tests/fixtures/cases"


@pytest.fixture
def released(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/released_data", tmp_path, dirs_exist_ok=True)
    return {
        "tickets": {"task": "summarization", "pool": tmp_path / "pool.csv"},
        "parabank2": {"files": [tmp_path / "parabank2.tsv"], "filter": False},
    }


def delete(folder, record, event):
    if event == "files deleted":
        for file in record.file_hashes:
            (folder / file).unlink()
    if event == "folder deleted":
        shutil.rmtree(folder)


@pytest.mark.parametrize("name", ["tickets", "parabank2"])
@pytest.mark.parametrize("event", ["nothing", "re-sorted", "files deleted", "folder deleted"])
def test_it_goes_on_with_the_same_examples(name, event, released, tmp_path):
    folder, spec = tmp_path / name, DatasetSpec(name=name, **released[name])
    before = load_prepared(folder)
    if event == "re-sorted":
        source = spec.pool or spec.files[0]
        first, *others = source.read_text().splitlines()
        source.write_text("\r\n".join([first, *others[::-1]]))
    delete(folder, before.record, event)
    prepare(spec, folder, test_size=2, raw=None, score_clusters=None, recorded=before.record.sha256)
    assert load_prepared(folder) == before


def test_a_new_folder_follows_the_new_rules(released, make, caplog):
    old, new = (make("tickets", test_size=2, into=into, **released["tickets"]) for into in ("tickets", "new"))
    assert {example.references[0] for example in old.train} == {"A case"}
    assert len({example.references[0] for example in new.train}) > 1
    pairs = make("parabank2", test_size=2, **released["parabank2"])
    assert {example.input.split()[0] for example in pairs.train + pairs.test} == {"human"}
    assert (old.record.version, new.record.version, pairs.record.version, caplog.text) == (1, 3, 2, "")


def test_old_kept_ids_give_their_pairs_with_a_warning(released, make, tmp_path, caplog):
    old, files = load_prepared(tmp_path / "parabank2"), released["parabank2"]["files"]
    again = make("parabank2", test_size=2, files=files, kept_ids=tmp_path / "parabank2/kept_ids.txt")
    assert (again.train, again.test) == (old.train, old.test)
    machine = sum(example.input.startswith("machine") for example in old.train + old.test)
    assert f"in {machine} of 8 pairs" in caplog.text


def by_version_2(spec, folder):
    prepare(spec.model_copy(update={"table_version": 2}), folder, test_size=6, raw=None, score_clusters=None)
    return load_prepared(folder)


@pytest.mark.parametrize("event", ["nothing", "files deleted", "folder deleted"])
@pytest.mark.parametrize(
    "settings",
    [
        {"task": "summarization", "pool": [CASES / "train.csv", CASES / "test-near.csv"]},
        {"task": "summarization", "pool": CASES / "train.csv", "test": CASES / "test-near.csv"},
        {"prompt": "Rewrite: {Mail} Tone: {Tone}", "metric": "chrf", "pool": CASES / "mail-tone.csv"},
        {"prompt": "{input} {Urgent?}", "metric": "chrf", "pool": CASES / "train.csv"},
        {"task": "summarization", "pool": [CASES / "train.csv", CASES / "formats.xlsx"]},
        {"task": "summarization", "pool": [CASES / "train.csv", CASES / "system-turns.jsonl"]},
    ],
    ids=["near copies", "no pool is left now", "tones", "braces were text", "number formats", "chats"],
)
def test_a_table_goes_on_as_version_2_prepared_it(settings, event, tmp_path):
    folder, spec = tmp_path / "old", DatasetSpec(name="mails", **settings)
    before = by_version_2(spec, folder)
    delete(folder, before.record, event)
    prepare(spec, folder, test_size=6, raw=None, score_clusters=None, recorded=before.record.sha256)
    assert (load_prepared(folder), before.record.version) == (before, 2)


@pytest.mark.parametrize("has_results", [True, False])
def test_prepared_data_is_kept_without_reading_its_table_again(has_results, tmp_path, monkeypatch):
    folder, spec = tmp_path / "old", DatasetSpec(name="mails", task="summarization", pool=CASES / "train.csv")
    before = by_version_2(spec, folder)
    monkeypatch.setattr("data_prep.making.read_table_examples", lambda *_, **__: pytest.fail("it was read"))
    results = {"recorded": before.record.sha256} if has_results else {"replace": True}
    prepare(spec, folder, test_size=6, raw=None, score_clusters=None, **results)
    assert load_prepared(folder) == before


def test_merged_cells_are_empty_again_where_version_2_read_them_so(make, tmp_path):
    settings = {"prompt": "{tone}: {input}", "metric": "chrf", "pool": CASES / "merged.xlsx"}
    spec = DatasetSpec(name="mails", **settings)
    before = by_version_2(spec, tmp_path / "old")
    prepare(
        spec, tmp_path / "again", test_size=6, raw=None, score_clusters=None, recorded=before.record.sha256
    )
    assert load_prepared(tmp_path / "again") == before
    for data, tones in (
        (before, {"formal", "casual", ""}),
        (make("mails", **settings), {"formal", "casual"}),
    ):
        assert {example.extras[0][1] for example in data.train + data.test} == tones


def test_table_version_gives_a_new_folder_the_examples_of_a_release(released, make, tmp_path):
    again = make("tickets", test_size=2, table_version=1, **released["tickets"])
    assert again == load_prepared(tmp_path / "tickets")


def test_table_version_cannot_change_the_examples_of_a_folder(make):
    twins = {"task": "summarization", "pool": [CASES / "train.csv", CASES / "test-near.csv"], "into": "old"}
    before = make("tickets", table_version=2, **twins)
    assert make("tickets", **twins) == before
    with pytest.raises(DataError, match="`table_version` was 2 and is now 3"):
        make("tickets", table_version=3, **twins)


def test_table_version_is_refused_for_a_built_in_dataset():
    with pytest.raises(ValueError, match="`table_version` goes with a `pool`"):
        DatasetSpec(name="mlqa", table_version=2)
