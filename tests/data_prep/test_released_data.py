"""Data that release 9228b25 prepared by its own rules is kept, and can be made again."""

import shutil

import pytest

from data_prep.prepare import prepare
from data_prep.prepared import load_prepared
from data_prep.spec import DatasetSpec
from tests.support.workbench import ROOT


@pytest.fixture
def released(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/released_data", tmp_path, dirs_exist_ok=True)
    return {
        "tickets": {"task": "summarization", "pool": tmp_path / "pool.csv"},
        "parabank2": {"files": [tmp_path / "parabank2.tsv"], "filter": False},
    }


@pytest.mark.parametrize("name", ["tickets", "parabank2"])
@pytest.mark.parametrize("event", ["nothing", "re-sorted", "files deleted", "folder deleted"])
def test_it_goes_on_with_the_same_examples(name, event, released, tmp_path):
    folder, spec = tmp_path / name, DatasetSpec(name=name, **released[name])
    before = load_prepared(folder)
    if event == "re-sorted":
        source = spec.pool or spec.files[0]
        first, *others = source.read_text().splitlines()
        source.write_text("\r\n".join([first, *others[::-1]]))
    if event == "files deleted":
        for file in before.record.file_hashes:
            (folder / file).unlink()
    if event == "folder deleted":
        shutil.rmtree(folder)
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
