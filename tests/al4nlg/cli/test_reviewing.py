"""Exporting a run, and checking a rerun or one round against it."""

import json
import shutil

import pytest
import torch

from repro.models.fast.learner import FastLearner
from tests.support.made_up import write_csv
from tests.support.workbench import Workbench, al4nlg, read_csv

pytestmark = pytest.mark.slow

LEARNING = {"strategies": ["random"], "repetitions": 4, "schedule": [8, 8], "analysis_batch": 0, "epochs": 6}


def learnable(folder, model, **settings):
    """Every target is the same, which even a tiny model learns."""
    bench = Workbench(folder, model)
    rows = [json.loads(line) for line in (folder / "pool.jsonl").read_text().splitlines()]
    same = (json.dumps(row | {"target": rows[0]["target"]}) + "\n" for row in rows)
    (folder / "pool.jsonl").write_text("".join(same))
    bench.write(**LEARNING | settings)
    return bench


@pytest.fixture(scope="module")
def record(tmp_path_factory, wordy_t5):
    bench = learnable(tmp_path_factory.mktemp("recorded"), wordy_t5)
    bench.succeeds("run")
    assert al4nlg("export", bench.out, bench.folder / "record").exit_code == 0
    return bench.folder / "record"


def never_trains(monkeypatch):
    monkeypatch.setattr(FastLearner, "fit", lambda *_, **__: None)


def test_a_rerun_with_other_dropout_masks_is_accepted(record, tmp_path, wordy_t5):
    bench = learnable(tmp_path, wordy_t5, engine="reference")
    bench.succeeds("run")
    result = al4nlg("verify", bench.out, "--against", record)
    assert result.exit_code == 0, result.output
    assert "Accepted: " in result.output
    assert "within the tolerance" in result.output


def test_a_rerun_that_never_trained_is_rejected(record, tmp_path, wordy_t5, monkeypatch):
    never_trains(monkeypatch)
    bench = learnable(tmp_path, wordy_t5)
    bench.succeeds("run")
    result = al4nlg("verify", bench.out, "--against", record)
    assert result.exit_code == 1
    assert "NOT TRAINED" in result.output


def rescored(run, target, change):
    """A copy of a run's tables in which `change` gives each trained score from its row."""
    path = shutil.copytree(run / "results", target / "results") / "scores.csv"
    rows = [row | {"score": change(row)} if row["round"] != "0" else row for row in read_csv(path)]
    write_csv(path, list(rows[0]), [row.values() for row in rows])
    return target


@pytest.mark.parametrize(
    ("recorded", "message"),
    [
        (lambda row: 900 + int(row["repetition"]), "TOO FAR"),
        (lambda row: 900 * int(row["repetition"]) - 2200, "a copy of the input would pass as well"),
    ],
)
def test_a_record_that_is_far_off_or_too_wide_accepts_no_rerun(record, tmp_path, recorded, message):
    result = al4nlg("verify", record, "--against", rescored(record, tmp_path, recorded))
    assert (result.exit_code, message in result.output) == (1, True), result.output


def test_another_experiment_is_no_rerun(record, tmp_path, wordy_t5):
    bench = learnable(tmp_path, wordy_t5, repetitions=1, epochs=1, test_size=6)
    bench.succeeds("run")
    for result in (
        al4nlg("verify", bench.out, "--against", record),
        al4nlg("spot-check", bench.study, "--out", bench.out, "--against", record),
    ):
        assert result.exit_code == 1
        assert "epochs is 1, and 6 in the record" in result.output
        assert "words's test data is" in result.output


def test_a_record_of_one_repetition_accepts_only_its_equal(finished, undisturbed, tmp_path):
    assert al4nlg("verify", finished.out, "--against", undisturbed.out).exit_code == 0
    other = rescored(undisturbed.out, tmp_path / "other", lambda row: float(row["score"]) + 0.01)
    result = al4nlg("verify", finished.out, "--against", other)
    assert (result.exit_code, "the record has no spread on" in result.output) == (1, True), result.output


def test_a_spot_check_gives_the_recorded_score_from_the_recorded_picks(bench, undisturbed):
    for options in (("--strategy", "mc_dropout", "--round", 3), ("--strategy", "oracle", "--round", 1), ()):
        output = bench.succeeds("spot-check", "--against", undisturbed.out, *options)
        assert "equal\n" in output
        assert "both began with the same picks" in output
    assert not bench.rounds()
    assert "no such round" in bench.fails("spot-check", "--against", undisturbed.out, "--round", 4)


def test_a_spot_check_reads_tables_that_a_spreadsheet_saved_and_takes_its_threads(
    bench, undisturbed, tmp_path, monkeypatch
):
    tables = shutil.copytree(undisturbed.out / "results", tmp_path / "saved/results")
    for path in tables.glob("*.csv"):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    threads, fit = [], FastLearner.fit
    monkeypatch.setattr(
        FastLearner, "fit", lambda *given: threads.append(torch.get_num_threads()) or fit(*given)
    )
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    output = bench.succeeds("spot-check", "--against", tables.parent, "--round", 1, "--threads", 1)
    assert ("equal\n" in output, threads) == (True, [1])


def test_a_spot_check_fails_on_a_broken_trainer_or_foreign_picks(record, tmp_path, wordy_t5, monkeypatch):
    bench, edited = learnable(tmp_path, wordy_t5), shutil.copytree(record, tmp_path / "edited")
    picks = edited / "results/selections.csv"
    picks.write_text(picks.read_text().replace("row ", "other "))
    assert "distinct ones from this pool" in bench.fails("spot-check", "--against", edited)
    far = rescored(record, tmp_path / "far", lambda _: 900)
    assert "TOO FAR" in bench.fails("spot-check", "--against", far, "--round", 2)
    wide = rescored(record, tmp_path / "wide", lambda row: 900 * int(row["repetition"]) - 2200)
    assert "cannot be judged" in bench.fails("spot-check", "--against", wide, "--round", 2)
    never_trains(monkeypatch)
    assert "NOT TRAINED" in bench.fails("spot-check", "--against", record, "--round", 2)


def test_the_loss_tells_other_picks_from_the_recorded_ones_where_the_score_cannot(record, tmp_path, wordy_t5):
    bench, edited = learnable(tmp_path, wordy_t5), shutil.copytree(record, tmp_path / "edited")
    round_2 = ("--against", edited, "--repetition", 1, "--round", 2)

    def said(*options):  # whether a tiny model's score can then be judged is down to rounding
        return al4nlg("spot-check", bench.study, "--out", bench.out, *round_2, *options).output

    assert "both began with the same picks" in said("--threads", 2)
    assert "have to agree only between CPUs" in said("--engine", "reference")

    bench.write(**LEARNING | {"strategies": ["random_again"], "repetitions": 1})
    bench.succeeds("run")
    others = [row | {"strategy": "random"} for row in bench.table("selections.csv")]
    write_csv(edited / "results/selections.csv", list(others[0]), [row.values() for row in others])
    bench.write(**LEARNING)
    assert "was trained on other picks" in bench.fails("spot-check", *round_2)

    rounds = read_csv(path := edited / "results/rounds.csv")
    write_csv(path, list(rounds[0])[:-1], [list(row.values())[:-1] for row in rounds])  # as it was released
    assert "cannot tell its picks from others" in said()


def test_an_export_quotes_nothing_and_a_run_goes_on_from_its_records(finished, undisturbed):
    samples = json.loads((finished.out / "samples.json").read_text())["datasets"]["words"]
    first_picks = [row["id"] for row in finished.table("selections.csv") if row["strategy"] == "random"][:2]
    assert [pick["id"] for pick in samples["picks"][:2]] == first_picks
    assert [output["labeled"] for output in samples["tests"][0]["outputs"]] == [0] + [8] * 6

    target = finished.folder / "exported"
    assert al4nlg("export", finished.out, target, "--with-records").exit_code == 0
    assert "is not empty" in al4nlg("export", finished.out, target).output
    assert al4nlg("verify", target).exit_code == 0
    exported = "".join(path.read_text() for path in target.rglob("*") if path.is_file())
    texts = [json.loads(line)["input"] for line in (finished.folder / "pool.jsonl").read_text().splitlines()]
    assert not [text for text in [*texts, '"output"'] if len(text) > 7 and text in exported]

    shutil.rmtree(finished.out)
    shutil.copytree(target, finished.out)
    next(finished.out.glob("records/words/mte/*/round-03.jsonl")).unlink()
    assert "1 of 6 jobs to do" in finished.succeeds("run")
    assert finished.results() == undisturbed.results()


def test_other_libraries_excuse_images_and_nothing_else(finished):
    root = finished.folder
    assert al4nlg("figures", root / "drawn", "--from", finished.out, "fig1").exit_code == 0
    (root / "checksums.txt").write_text((root / "drawn/checksums.txt").read_text().replace("  ", "  drawn/"))

    def verify_after_changing(name, *options):
        (root / "drawn/figures" / name).write_text("other")
        return al4nlg("verify", root, *options)

    assert (
        "changed: drawn/figures/fig1.png" in verify_after_changing("fig1.png", "--optional", "drawn").output
    )
    assert verify_after_changing("drawn_with.txt").exit_code == 1
    excused = verify_after_changing("fig1.pdf", "--optional", "drawn")
    assert (excused.exit_code, "Only image bytes differ, in 2 files" in excused.output) == (0, True)
    refused = verify_after_changing("fig1.csv", "--optional", "drawn")
    assert (refused.exit_code, refused.output.splitlines()[1:]) == (1, ["  changed: drawn/figures/fig1.csv"])


def test_a_records_figures_cannot_pass_for_those_of_another_run(finished, record):
    assert "has results of its own" in al4nlg("figures", finished.out, "--from", record).output
