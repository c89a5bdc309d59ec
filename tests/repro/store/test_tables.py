"""The tables follow the records, at little cost."""

import shutil
import subprocess
from collections import Counter

import pytest

from repro.commit import VARIABLE, commit
from repro.run.scheduler import Scheduler
from repro.store import tables
from tests.support.workbench import al4nlg, read_csv

LAST_ROUND = "records/words/mte/repetition-1/round-03.jsonl"


@pytest.fixture
def stopped(finished, undisturbed, monkeypatch):
    """A run that was stopped when a round had its record, but no row yet."""

    def record_and_stop(*_):
        shutil.copy(undisturbed.out / LAST_ROUND, finished.out / LAST_ROUND)
        raise KeyboardInterrupt

    (finished.out / LAST_ROUND).unlink()
    monkeypatch.setattr(Scheduler, "run", record_and_stop)
    al4nlg("run", finished.study, "--out", finished.out, "--device", "cpu")
    assert len(finished.table("scores.csv")) == len(undisturbed.table("scores.csv")) - 1
    return finished


@pytest.mark.parametrize(
    "command",
    [
        "figures {out} table2",
        "figures {new} table2 --from {out}",
        "export {out} {new}",
        "verify {out}",
        "verify {other} --against {out}",
        pytest.param("compare {out} {other} --out {new}", marks=pytest.mark.slow),
    ],
)
def test_no_command_uses_tables_that_are_older_than_the_records(stopped, undisturbed, command):
    folders = {"out": stopped.out, "new": stopped.folder / "new", "other": undisturbed.out}
    result = al4nlg(*(word.format(**folders) for word in command.split()))
    assert (result.exit_code, "older than the records" in result.output) == (0, True), result.output
    assert stopped.results() == undisturbed.results()
    assert "older than the records" not in al4nlg("verify", stopped.out).output


def test_a_first_batch_alone_makes_the_tables_older_too(finished, undisturbed):
    path = "records/words/mte/repetition-1/first-batch.jsonl"
    (finished.out / path).unlink()
    finished.succeeds("run", "--strategy", "random")
    shutil.copy(undisturbed.out / path, finished.out / path)
    assert finished.results() != undisturbed.results()
    assert al4nlg("verify", finished.out).exit_code == 0
    assert finished.results() == undisturbed.results()


def test_older_tables_are_not_replaced_if_that_would_lose_an_edit_or_a_round(stopped, undisturbed):
    before, scores = stopped.results(), stopped.out / "results/scores.csv"
    scores.write_bytes(before[0] + b"\n")
    assert "were edited" in al4nlg("figures", stopped.out, "table2").output
    scores.write_bytes(before[0])
    shutil.rmtree(stopped.out / "records/words/random")
    assert "have rounds that those lack" in al4nlg("figures", stopped.out, "table2").output
    assert stopped.results() == before
    assert al4nlg("merge", stopped.out, "--out", stopped.folder / "both").exit_code == 0
    assert read_csv(stopped.folder / "both/results/scores.csv") == undisturbed.table("scores.csv")


def test_the_launcher_reads_again_only_the_job_that_has_ended(finished, undisturbed, monkeypatch):
    read, what_counts = Counter(), tables.what_counts
    monkeypatch.setattr(
        tables, "what_counts", lambda *given: read.update([given[1].strategy]) or what_counts(*given)
    )
    for strategy in ("random", "mte"):
        (finished.out / LAST_ROUND.replace("mte", strategy)).unlink()
    finished.succeeds("run")
    assert read == {"random": 2, "mte": 2, "coreset": 1, "idds": 1, "mc_dropout": 1, "oracle": 1}
    assert finished.results() == undisturbed.results()


def test_the_commit_is_that_of_the_checkout_or_the_image_or_unknown(tmp_path, monkeypatch):
    def git(*words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", *identity, *words], cwd=tmp_path, text=True)

    (installed := tmp_path / "site-packages").mkdir()
    (tmp_path / "code.py").write_text("1")
    for words in (["init"], ["add", "."], ["commit", "--message", "first"], ["tag", "-a", "v1", "-m", "v1"]):
        git(*words)
    monkeypatch.delenv(VARIABLE, raising=False)
    assert (commit(tmp_path), commit(installed)) == (head := git("rev-parse", "HEAD")[:12], "")
    (tmp_path / "code.py").write_text("22")
    monkeypatch.setenv(VARIABLE, "abc")
    assert (commit(tmp_path), commit(installed)) == (f"{head}-dirty", "abc")


def test_each_round_notes_the_commit(undisturbed):
    assert {row["commit"].removesuffix("-dirty") for row in undisturbed.table("rounds.csv")} == {
        commit().removesuffix("-dirty")
    }
