"""Folders that are older than this code, damaged, or whose pool was touched."""

import json
import shutil

import pytest

from repro.store import shared

pytestmark = pytest.mark.slow


def rewrite_records(bench, change):
    for path in bench.out.glob("records/**/round-*.jsonl"):
        header, _, outputs = path.read_text().partition("\n")
        change(record := json.loads(header))
        path.write_text(f"{json.dumps(record)}\n{outputs}")


def test_the_cost_in_words_is_that_of_the_targets_so_far(undisturbed):
    rows = map(json.loads, (undisturbed.folder / "pool.jsonl").read_text().splitlines())
    words = {row["id"]: len(row["target"].split()) for row in rows}
    for row in undisturbed.table("scores.csv"):
        picks = [
            pick["id"] for pick in undisturbed.table("selections.csv") if pick["strategy"] == row["strategy"]
        ]
        assert int(row["labeled_words"]) == sum(words[picked] for picked in picks[: int(row["labeled"])])


def test_older_records_get_their_words_and_baseline_from_the_data(finished, undisturbed, monkeypatch):
    rewrite_records(finished, lambda record: (record.pop("labeled_words"), record.pop("memory")))
    (finished.out / "records/words/notes.json").write_text("{}")
    before = finished.rounds()
    finished.succeeds("run")
    assert (finished.rounds(), finished.results()) == (before, undisturbed.results())
    assert finished.table("baselines.csv") == undisturbed.table("baselines.csv") != []
    monkeypatch.delattr(shared, "read_examples")  # the tables have what they need of the training file
    finished.succeeds("run")


def test_older_records_whose_data_is_gone_have_no_words(finished):
    rewrite_records(finished, lambda record: record.pop("labeled_words"))
    shutil.rmtree(finished.out / "data")
    finished.write([{}, {"name": "more"}], strategies=["random"])
    finished.succeeds("run", "--dataset", "more")
    rows = [row for row in finished.table("scores.csv") if row["round"] != "0"]
    assert {(row["dataset"], bool(row["labeled_words"])) for row in rows} == {
        ("more", True),
        ("words", False),
    }


@pytest.mark.parametrize("splitting", ["13a", "char"])
def test_a_folder_goes_on_with_the_word_splitting_that_it_was_made_with(bench, splitting):
    small = {"strategies": ["random"], "analysis_batch": 0}
    bench.write([{"metric": "bleu", "language": splitting}], schedule=[1], **small)
    bench.succeeds("run")  # as a release did that chose the splitting from the test set
    before = bench.rounds()
    bench.write([{"metric": "bleu"}], schedule=[1, 1], **small)
    bench.succeeds("run")
    assert before.items() < bench.rounds().items()
    rows = [*bench.table("rounds.csv"), *bench.table("baselines.csv")]
    assert [f"tok:{splitting}|" in row["signature"] for row in rows] == [True] * 4


@pytest.mark.parametrize(
    ("name", "kept_bytes"), [("round-00.jsonl", 0), ("mte/repetition-1/round-02.jsonl", 5)]
)
def test_outputs_that_a_crash_filled_with_zeros_are_computed_again(finished, undisturbed, name, kept_bytes):
    path = finished.out / "records/words" / name
    header, _, outputs = path.read_bytes().partition(b"\n")
    lost = len(outputs) - kept_bytes
    path.write_bytes(header + b"\n" + bytes(lost) + outputs[lost:])
    assert str(path) in finished.succeeds("status")
    assert f"{path} is cut short or damaged" in finished.succeeds("run")
    assert path.read_bytes().partition(b"\n")[2] == outputs
    assert finished.results() == undisturbed.results()


@pytest.mark.parametrize("content", [b"", bytes(40), b"[]", b'{"text": null}'])
def test_damaged_notes_are_named_and_made_again(finished, content):
    path = finished.out / "records/words/notes.json"
    whole = path.read_bytes()
    path.write_bytes(content)
    assert f"{path} is cut short or damaged" in finished.succeeds("run")
    assert path.read_bytes() == whole


@pytest.mark.parametrize("data_deleted", [False, True])
def test_a_pool_that_is_edited_tried_and_put_back_in_another_order_goes_on(
    finished, undisturbed, data_deleted
):
    pool, before = finished.folder / "pool.jsonl", finished.rounds()
    lines = pool.read_text().splitlines()
    if data_deleted:
        shutil.rmtree(finished.out / "data")
    pool.write_text("\n".join(lines[1:]))
    assert "Undo the change" in finished.fails("run")
    pool.write_bytes("\r\n".join(reversed(lines)).encode("utf-8-sig"))
    finished.succeeds("run")
    assert (finished.rounds(), finished.results()) == (before, undisturbed.results())
