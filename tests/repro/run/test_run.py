import errno
import json
import os
import shutil
import subprocess

import pytest

import al4nlg as library
from repro.run import worker
from tests.support.tiny_models import tiny_gpt2, tiny_t5
from tests.support.workbench import ROOT, al4nlg, read_csv

SIX = ["coreset", "idds", "mc_dropout", "mte", "oracle", "random"]


def test_the_tables_hold_every_round_of_every_strategy(undisturbed):
    scores, selections = undisturbed.table("scores.csv"), undisturbed.table("selections.csv")
    assert list(scores[0]) == [
        "dataset",
        "strategy",
        "repetition",
        "round",
        "labeled",
        "metric",
        "score",
        "labeled_words",
    ]
    assert [(row["strategy"], row["labeled"]) for row in scores] == [(s, n) for s in SIX for n in "0368"]
    assert len({row["score"] for row in scores if row["round"] == "0"}) == 1
    assert len({row["score"] for row in scores}) > 8
    assert len({(row["strategy"], row["id"]) for row in selections}) == len(selections) == 6 * 8
    batches = {
        row["strategy"]: float(row["relative_performance"]) for row in undisturbed.table("batches.csv")
    }
    assert list(batches) == SIX
    assert batches["oracle"] == min(batches.values()) < 0


def test_a_record_holds_its_round(undisturbed):
    path = undisturbed.out / "records/words/mte/repetition-1/round-02.jsonl"
    record, *outputs = map(json.loads, path.read_text().splitlines())
    assert (record["format"], len(record["picks"]), len(outputs)) == (1, 3, 8)
    assert record["selection_scores"] == sorted(record["selection_scores"], reverse=True)
    assert set(record["seeds"]) == {"pool", "selection", "training"}
    assert set(record["seconds"]) == {"select", "train", "test"}
    assert set(record["parts"]) == {"precision", "recall"}


@pytest.mark.slow
def test_reproduce_ends_in_figures_that_verify_and_names_each_change(finished):
    before = finished.rounds()
    assert "Verified" in finished.succeeds("reproduce")
    assert finished.rounds() == before
    assert subprocess.run(["sha256sum", "--quiet", "-c", "checksums.txt"], cwd=finished.out).returncode == 0

    scores = finished.out / "results/scores.csv"
    scores.write_text(scores.read_text().replace("rouge_l,", "rouge_l,1"))
    (finished.out / "figures/fig2.pdf").unlink()
    assert al4nlg("figures", finished.out, "table2").exit_code == 0  # which must not bless the edit
    result = al4nlg("verify", finished.out)
    assert result.exit_code == 1
    assert result.output.splitlines()[1:] == ["  missing: figures/fig2.pdf", "  changed: results/scores.csv"]


def test_there_is_nothing_to_verify_or_draw_in_an_empty_folder(tmp_path):
    for command, message in (("verify", "nothing to verify"), ("figures", "Run the study first")):
        result = al4nlg(command, tmp_path)
        assert (result.exit_code, message in result.output) == (1, True)


@pytest.mark.slow
def test_parts_add_up_to_the_whole_in_any_order(bench, undisturbed):
    bench.write(strategies=["oracle"], schedule=[3, 3], analysis_batch=0)
    bench.succeeds("run")
    before = bench.rounds()
    assert al4nlg("figures", bench.out, "table2").exit_code == 0
    bench.write()
    assert "incomplete: 1 of 6 jobs" in bench.succeeds("run", "--job", 4)
    assert not list((bench.out / "figures").iterdir())  # they showed the earlier tables
    bench.succeeds("run", "--strategy", "idds", "--strategy", "mte", "--dataset", "words", "--repetition", 1)
    assert "incomplete" not in bench.succeeds("run")
    assert before.items() <= bench.rounds().items()
    assert bench.results() == undisturbed.results()


@pytest.mark.slow
def test_adding_a_dataset_a_repetition_and_a_users_strategy_keeps_what_is_done(finished):
    before, name = finished.rounds(), "cost $1/$2 <b>"
    shutil.copy(ROOT / "examples/typical.py", finished.folder)
    finished.write([{}, {"name": name}], strategies=["random", "typical.py:typical"], repetitions=2)
    finished.succeeds("run")
    assert before.items() <= finished.rounds().items()
    assert len(finished.rounds()) - len(before) == 7 * 3
    assert al4nlg("figures", finished.out, "fig1").exit_code == 0
    cells = [
        (row["dataset"], row["strategy"], row["pairs"]) for row in read_csv(finished.out / "figures/fig1.csv")
    ]
    assert cells == [("words", "typical.py:typical", "6"), (name, "typical.py:typical", "6")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learning_rate": 0.01}, "learning_rate was 0.02 and is now 0.01"),
        ({"schedule": [3, 2, 3]}, "schedule was [3, 3] and is now [3, 2]"),
        ({"pool_size": 17}, "pool_size was 16 and is now 17"),
        ({"test_size": 9}, "test_size"),
        ({"seed": 1}, "seed was 0"),
        ({"mc_passes": 3}, "mc_passes was 2"),
        ({"analysis_batch": 5}, "*/first-batch.jsonl were made with other settings: analysis_batch was 4"),
        ({"engine": "reference"}, 'engine was "fast"'),
        ({"precision": "bf16"}, 'precision was "fp32"'),
        ({"datasets": [{"prompt": "Shorten: {input}"}]}, "prompt was"),
        ({"datasets": [{"metric": "bleu"}]}, 'metric was "rouge_l"'),
    ],
)
def test_changed_settings_never_mix_with_old_records(finished, undisturbed, change, message):
    before = finished.rounds()
    finished.write(**change)
    assert message in finished.fails("run")
    assert (finished.rounds(), finished.results()) == (before, undisturbed.results())


def test_other_weights_are_a_changed_setting(finished):
    finished.write(model=tiny_t5(finished.folder / "other", seed=1).name)
    assert "revision was" in finished.fails("run")


@pytest.mark.slow
def test_a_users_strategy_can_be_mended_but_not_changed_after_its_rounds(bench):
    def write(body, more=""):
        (bench.folder / "mine.py").write_text(
            f"{more}\ndef batch(n):\n    {body}\ndef pick(state, n):\n    return batch(n)\n"
        )

    bench.write(strategies=["mine.py:pick", "random"])
    write("return [0] * n")
    output = bench.fails("run")
    assert "the strategy mine.py:pick returned the same example more than once" in output
    assert "failed: words / mine.py:pick / repetition 1, see" in output
    assert {row["strategy"] for row in bench.table("scores.csv")} == {"random"}  # the other job went on
    assert "1 done, 0 running, 1 failed" in bench.succeeds("status")
    write("return list(range(n))")
    bench.succeeds("run")
    write("return list(range( n ))  # a comment", more="def another(state, n): ...")
    bench.succeeds("run")
    write("return list(range(1, n + 1))")
    assert "the code of mine.py:pick was" in bench.fails("run")


def test_a_strategy_may_be_a_module_beside_the_study(bench):
    (bench.folder / "first_rows.py").write_text("def pick(state, n):\n    return range(n)\n")
    bench.write(strategies=["first_rows:pick"], schedule=[2])
    bench.succeeds("run")
    assert len(bench.table("selections.csv")) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pool_size": 100, "schedule": [40]}, "would exhaust a pool of 32"),
        ({"model": "./no/such/folder"}, "the model './no/such/folder' is not a folder here"),
        ({"strategies": ["absent.py:pick"]}, "absent.py:pick cannot be loaded"),
        ({"datasets": [{"pool": "absent.csv"}]}, "absent.csv, which does not exist"),
        ({"max_input_tokens": 3}, "leaves no room"),
    ],
)
@pytest.mark.slow
def test_bad_input_is_refused_before_any_round(bench, change, message):
    bench.write(**change)
    assert message in bench.fails("run")
    bench.write(strategies=["random"], schedule=[1], analysis_batch=0)
    bench.succeeds("run")  # and it leaves nothing behind that blocks the mended study


def test_an_empty_pool_is_refused(bench):
    (bench.folder / "pool.jsonl").write_text("")
    assert "pool.jsonl" in bench.fails("run")


def test_an_unwritable_folder_is_refused(bench):
    bench.out = bench.study / "below-a-file"
    assert f"cannot write to the folder {bench.out}" in bench.fails("run")


@pytest.mark.parametrize("kept_share", [0, 0.3, 0.99])
@pytest.mark.slow
def test_a_truncated_record_is_named_and_alone_computed_again(finished, undisturbed, kept_share):
    path, before = finished.out / "records/words/mte/repetition-1/round-02.jsonl", finished.rounds()
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_share)])
    assert f"damaged  {path}" in finished.succeeds("status")
    assert f"{path} is cut short or damaged" in finished.succeeds("run")
    assert [changed for changed, time in finished.rounds().items() if time != before[changed]] == [path]
    assert finished.results() == undisturbed.results()


def test_rounds_that_were_built_on_other_picks_do_not_count(finished):
    path = finished.out / "records/words/mte/repetition-1/round-01.jsonl"
    path.write_text(path.read_text().replace('"picks": ["row-', '"picks": ["other-'))
    assert "5 done, 0 running, 0 failed, 1 waiting; 16 of 18 rounds" in finished.succeeds("status")


def test_a_record_of_a_later_format_is_refused_and_kept(finished):
    path = finished.out / "records/words/mte/repetition-1/round-01.jsonl"
    path.write_text(text := path.read_text().replace('"format": 1', '"format": 2'))
    assert "from a later al4nlg" in finished.fails("run")
    assert path.read_text() == text


@pytest.mark.slow
def test_a_disk_that_fills_while_a_record_is_written_loses_no_round(bench, undisturbed, monkeypatch):
    def fsync(_):
        if len(bench.rounds()) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "the disk is full" in bench.fails("run")
    before = bench.rounds()
    assert len(before) == 2
    bench.succeeds("run")
    assert before.items() <= bench.rounds().items()
    assert bench.results() == undisturbed.results()


@pytest.mark.slow
def test_a_causal_model_runs_every_strategy(bench):
    bench.write(model=tiny_gpt2(bench.folder / "gpt2").name, schedule=[2, 2])
    assert "reference engine" in bench.succeeds("run")
    assert len(bench.table("selections.csv")) == 6 * 4
    assert "runs only T5 models" in bench.fails("run", "--engine", "fast")


def test_text_that_the_model_cannot_see_is_counted(bench):
    with (bench.folder / "pool.jsonl").open("a") as file:
        file.write(json.dumps({"id": "x", "input": "cat € " * 600, "target": "cat"}) + "\n")
    bench.write(pool_size=100)
    output = bench.succeeds("data")
    assert "1 prompt shortened to 512 tokens; 1 prompt with characters" in output
    assert "ROUGE ignores" not in output


def test_the_library_runs_a_study_and_reads_its_scores(finished):
    summary = library.run(library.load_study(finished.study), finished.out, device="cpu")
    assert (summary.done, summary.jobs) == (6, 6)
    assert library.read_scores(finished.out)[1][:6] == ("words", "coreset", 1, 1, 3, "rouge_l")


def test_a_strategy_that_is_edited_during_the_run_makes_no_further_record(bench):
    (bench.folder / "mine.py").write_text(
        "import pathlib\n"
        "def pick(state, n):\n"
        "    pathlib.Path(__file__).write_text('def pick(state, n): return range(1, n + 1)')\n"
        "    return range(n)\n"
    )
    bench.write(strategies=["mine.py:pick"], schedule=[2], repetitions=2)
    assert "has changed since this run began" in bench.fails("run")
    assert len(bench.rounds()) == 1


def test_records_are_checked_also_when_their_data_was_deleted(finished):
    shutil.rmtree(finished.out / "data")
    finished.write([{}, {"name": "more"}], learning_rate=0.01)
    assert "learning_rate was 0.02" in finished.fails("run", "--dataset", "more")


def test_a_dataset_may_leave_the_study_with_its_data(finished):
    shutil.rmtree(finished.out / "data")
    finished.write([{"name": "more"}], strategies=["random"])
    finished.succeeds("run")
    assert al4nlg("verify", finished.out).exit_code == 0


def test_data_that_no_round_rests_on_is_prepared_again(bench):
    bench.succeeds("data")
    bench.write(test_size=3)
    bench.succeeds("data")
    assert len((bench.out / "data/words/test.jsonl").read_text().splitlines()) == 3


def test_names_and_ids_that_begin_like_formulas_stay_text(bench):
    pool = bench.folder / "pool.jsonl"
    pool.write_text(pool.read_text().replace('"row-', '"=row-'))
    bench.write([{"name": "@home"}], strategies=["random"], schedule=[1])
    bench.succeeds("run")
    (row,) = bench.table("selections.csv")
    assert (row["dataset"], row["id"][:6]) == ("'@home", "'=row-")
    assert library.read_scores(bench.out)[0].dataset == "@home"


@pytest.mark.slow
def test_the_tables_hold_each_finished_job_while_the_next_one_runs(bench, monkeypatch):
    tabulated, attempt = [], worker.run_trajectory

    def look_first(*arguments, **options):
        rows = bench.table("scores.csv") if (bench.out / "results/scores.csv").is_file() else []
        tabulated.append({row["strategy"] for row in rows})
        return attempt(*arguments, **options)

    monkeypatch.setattr(worker, "run_trajectory", look_first)
    bench.write(strategies=["random", "idds"], schedule=[3], analysis_batch=0)
    bench.succeeds("run")
    assert tabulated == [set(), {"random"}]
    assert json.loads((bench.out / "results/study.json").read_text())["datasets"][0]["overrides"] == [
        "max_new_tokens"
    ]


def test_the_precision_on_the_command_line_replaces_the_studys(finished):
    assert 'precision was "fp32" and is now "bf16"' in finished.fails("run", "--precision", "bf16")
