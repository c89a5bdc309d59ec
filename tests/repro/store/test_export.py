import errno
import os
import shutil

import pytest

from repro.store import export
from tests.support.workbench import RECORDS, ROOT, Workbench, al4nlg, read_csv

MINE = """
def pick(state, n, weights):
    state.memory["calls"] = state.memory.get("calls", 0) + 1
    return range(state.memory["calls"], state.memory["calls"] + n)
def quoting(state, n):
    state.memory["seen"] = [prompt.text for prompt in state.unlabeled]
    return range(n)
def score(outputs, references, inputs):
    return sum(map(len, outputs)) / len(outputs)
"""


def test_an_export_that_met_a_full_disk_can_be_run_again(finished, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = ("export", finished.out, finished.folder / "record", "--with-records")
    with monkeypatch.context() as patched:
        patched.setattr(export, "write_record", full_disk)
        assert "the disk is full" in al4nlg(*command).output
    assert al4nlg(*command).exit_code == 0
    assert al4nlg("verify", finished.folder / "record").exit_code == 0


def test_a_folder_that_cannot_be_written_is_exported_without_a_lock(finished, monkeypatch):
    shutil.rmtree(finished.out / ".locks")
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # no mode bits stop root
    assert al4nlg("export", finished.out, finished.folder / "record").exit_code == 0
    assert not (finished.out / ".locks").exists()


@pytest.fixture(scope="module")
def private(tmp_path_factory, wordy_t5):
    """A finished study whose ids are addresses, and which names every file by its whole path."""
    bench = Workbench(tmp_path_factory.mktemp("home of ann"), wordy_t5)
    pool, mine = bench.folder / "pool.jsonl", bench.folder / "mine.py"
    pool.write_text(
        pool.read_text().replace('"row-', '"ann@example.').replace('"input": "', '"input": "Secret ')
    )
    mine.write_text(MINE)
    strategies = ["random", {"name": f"{mine}:pick", "weights": f"{bench.folder}/w.npy"}, f"{mine}:quoting"]
    table = {"metric": f"{mine}:score", "pool": str(pool)}
    bench.write([table], strategies=strategies, schedule=[2, 2], test_size=3, formality_model=wordy_t5)
    bench.succeeds("run")
    (bench.out / "results/notes.txt").write_text("Secret")
    assert al4nlg("export", bench.out, bench.folder / "export", "--with-records").exit_code == 0
    return bench


def leaks(private, paths):
    secrets = (private.folder.parent.name, "home of ann", "home-of-ann", "@example", "Secret")
    contents = {path: path.name.encode() + (path.read_bytes() if path.is_file() else b"") for path in paths}
    assert contents
    return [
        (path, text) for path, content in contents.items() for text in secrets if text.encode() in content
    ]


def test_an_export_holds_no_local_path_and_nothing_of_the_table(private):
    exported = private.folder / "export"
    assert leaks(private, exported.rglob("*")) == []
    assert len(read_csv(exported / "results/selections.csv")) == len(private.table("selections.csv")) == 12


@pytest.mark.slow
def test_nor_do_the_report_and_the_figures_of_the_run_itself(private, tmp_path):
    out = shutil.copytree(private.out, tmp_path / "out")
    assert al4nlg("figures", out, "report", "table1", "table2", "verdicts", "costs").exit_code == 0
    assert leaks(private, [out / "report.html", *out.glob("figures/*")]) == []
    assert leaks(private, [out / "samples.html"]) == [(out / "samples.html", "Secret")]


def test_such_an_export_verifies_and_compares_as_the_same_experiment(private, tmp_path):
    exported = private.folder / "export"
    assert "Accepted: 6 of 6" in al4nlg("verify", private.out, "--against", exported).output
    assert al4nlg("compare", exported, private.out, "--out", tmp_path).exit_code == 0
    assert leaks(private, tmp_path.iterdir()) == []
    assert ";" not in (tmp_path / "compare.md").read_text().splitlines()[0]  # no difference is listed
    quoting = ("--strategy", f"{private.folder}/mine.py:quoting", "--round", 2)
    for record in (exported, private.out):
        assert "equal\n" in private.succeeds("spot-check", "--against", record, *quoting)


def test_a_run_goes_on_from_it_and_repeats_only_the_strategy_that_kept_text(private, tmp_path):
    out = shutil.copytree(private.folder / "export", tmp_path / "out")
    next(out.glob("records/words/mine-py-pick*/*/round-02.jsonl")).unlink()
    result = al4nlg("run", private.study, "--out", out, "--device", "cpu", "--threads", 1)
    assert "2 of 3 jobs to do" in result.output
    assert sum(log.read_text().count(" round ") for log in (out / "logs").iterdir()) == 1 + 2
    for name in ("scores.csv", "selections.csv"):
        assert read_csv(out / "results" / name) == private.table(name)


@pytest.mark.parametrize("name", ["out", "export"])
def test_a_merged_folder_passes_on_no_more_and_goes_on_under_the_whole_paths(private, tmp_path, name):
    out = tmp_path / "merged"
    assert al4nlg("merge", private.folder / name, "--out", out).exit_code == 0
    assert al4nlg("export", out, tmp_path / "sent", "--with-records").exit_code == 0
    assert leaks(private, (tmp_path / "sent").rglob("*")) == []
    result = al4nlg("run", private.study, "--out", out, "--device", "cpu", "--threads", 1)
    assert "0 of 3 jobs to do" in result.output
    for table in ("scores.csv", "selections.csv"):
        assert read_csv(out / "results" / table) == private.table(table)


def test_a_rescored_folder_exports_no_id_either(private, tmp_path):
    assert al4nlg("rescore", private.out, "--metric", "chrf", "--out", tmp_path / "chrf").exit_code == 0
    assert "its picks are left out" in al4nlg("export", tmp_path / "chrf", tmp_path / "export").output
    assert leaks(private, (tmp_path / "export").rglob("*")) == []


def test_an_export_of_an_export_keeps_the_records_that_hold_no_id(private, tmp_path):
    def records(folder):
        return {path.relative_to(folder) for path in folder.glob("records/**/*.jsonl")}

    exported = shutil.copytree(private.folder / "export", tmp_path / "exported")
    whole = records(exported)
    older = "records/words/random/repetition-1/first-batch.jsonl"
    shutil.copy(private.out / older, exported / older)  # with its ids, as earlier releases exported it
    assert al4nlg("export", exported, tmp_path / "again", "--with-records").exit_code == 0
    assert leaks(private, (tmp_path / "again").rglob("*")) == []
    assert records(tmp_path / "again") == {path for path in whole if "random" not in path.parts}


def test_the_tables_of_a_built_in_corpus_keep_their_bytes(tmp_path):
    record = shutil.copytree(ROOT / "results" / RECORDS[0], tmp_path / "record")
    assert al4nlg("export", record, tmp_path / "export").exit_code == 0
    assert (tmp_path / "export/checksums.txt").read_text() == (record / "checksums.txt").read_text()
