"""Parts of a study that were run apart become one folder."""

import json
import re
import shutil

import pytest

from repro.store import records
from tests.support.workbench import ROOT, Workbench, al4nlg, read_csv

STUDY = {"strategies": ["random", "mte"], "schedule": [3, 3, 2], "repetitions": 2}
TABLES = ("scores.csv", "selections.csv", "batches.csv", "baselines.csv")


def succeeds(*arguments):
    result = al4nlg(*arguments)
    assert result.exit_code == 0, result.output
    return result.output


def run(bench, out, *options):
    return succeeds("run", bench.study, "--out", out, "--device", "cpu", "--threads", 1, *options)


def tables(folder, names=TABLES):
    return {name: read_csv(folder / "results" / name) for name in names}


def files(*folders):
    return {path: path.is_file() and path.read_bytes() for folder in folders for path in folder.rglob("*")}


def who_ran(folder):
    """By repetition and round."""
    found = {}
    for row in read_csv(folder / "results/rounds.csv"):
        found.setdefault((int(row["repetition"]), int(row["round"])), set()).add(row["by"])
    return found


@pytest.fixture(scope="module")
def parts(tmp_path_factory, wordy_t5):
    """`out` is the undivided run. Ann ran a first round, Bob went on from her export, and Cy worked apart."""
    bench = Workbench(tmp_path_factory.mktemp("parts"), wordy_t5)
    bench.write(**STUDY)
    folder = bench.folder
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AL4NLG_CACHE", str(folder / "cache"))
        run(bench, bench.out)
        run(bench, folder / "ann", "--repetition", 1, "--rounds", 1)
        succeeds("export", folder / "ann", folder / "bob", "--with-records")
        run(bench, folder / "bob", "--repetition", 1)
        patch.setenv("AL4NLG_CACHE", str(folder / "other cache"))
        run(bench, folder / "cy's own", "--repetition", 2)
    succeeds("export", folder / "cy's own", folder / "cy")
    return bench


def merge(parts, out, *names):
    return succeeds("merge", *(parts.folder / name for name in names), "--out", out)


def test_three_parts_give_the_tables_of_an_undivided_run_and_stay_as_they_are(parts, tmp_path):
    before = files(parts.folder)
    output = merge(parts, out := tmp_path / "all", "ann", "bob", "cy")
    assert tables(out) == tables(parts.out)
    assert files(parts.folder) == before
    assert output.splitlines()[:-1] == ["Jobs from ann: 0", "Jobs from bob: 2", "Jobs from cy: 2"]
    assert [who_ran(out)[key] for key in ((1, 1), (1, 2), (2, 0), (2, 3))] == [
        {"ann"},
        {"bob"},
        {"cy"},
        {"cy"},
    ]
    assert "Accepted: 4 of 4" in succeeds("verify", out, "--against", parts.out)


def test_a_run_goes_on_where_there_are_records_and_keeps_what_has_none(parts, tmp_path):
    merge(parts, out := tmp_path / "all", "ann", "cy")
    assert "2 of 4 jobs to do" in run(parts, out)
    assert sum(log.read_text().count(" round ") for log in (out / "logs").iterdir()) == 2 * 2
    assert tables(out) == tables(parts.out)
    assert [who_ran(out)[key] for key in ((1, 1), (1, 2), (2, 3))] == [{"ann"}, {""}, {"cy"}]


def test_status_and_plan_count_the_jobs_that_came_as_rows(parts, bench):
    merge(parts, bench.out, "ann", "cy")
    bench.write(**STUDY)
    assert "2 done, 0 running, 0 failed, 2 waiting; 8 of 12 rounds" in bench.succeeds("status")
    assert "nothing is left to run" in bench.fails("plan", "--hours", 1, "--repetition", 2)


def test_a_round_that_most_jobs_have_not_reached_can_be_checked(parts, bench):
    merge(parts, bench.out, "ann", "cy")
    bench.write(**STUDY)
    result = al4nlg("spot-check", bench.study, "--out", bench.out, "--round", 3, "--threads", 1)
    assert re.search(r"round 3 .* equal", result.output), result.output


def test_a_run_does_not_overwrite_an_export_without_records(parts, bench):
    before = files(shutil.copytree(parts.folder / "cy", bench.out))
    assert "is an export without records" in bench.fails("run")
    assert files(bench.out) == before


def test_rows_are_never_extended_and_count_until_the_records_have_caught_up(parts, tmp_path):
    run(parts, tmp_path / "two", "--strategy", "mte", "--repetition", 1, "--rounds", 2)
    succeeds("export", tmp_path / "two", tmp_path / "dee")
    succeeds("merge", tmp_path / "dee", "--out", out := tmp_path / "all")
    (folder := out / "records/words/mte/repetition-1").rename(aside := tmp_path / "aside")
    run(parts, out, "--strategy", "mte", "--repetition", 1, "--rounds", 1)
    shutil.copy(aside / "rows.jsonl", folder)  # as if the job had started anew, and was stopped after a round
    succeeds("verify", out)
    assert who_ran(out) == {(1, number): {"dee"} for number in range(3)}
    run(parts, out, "--strategy", "mte", "--repetition", 1)
    assert who_ran(out) == {(1, number): {""} for number in range(4)}
    again = read_csv(out / "results/reproductions.csv")
    assert [(row["round"], row["by"]) for row in again] == [("1", "dee"), ("2", "dee")]


@pytest.mark.parametrize("options", [(), ("--with-records",)])
def test_a_merged_folder_is_exported_and_merged_again(parts, tmp_path, options):
    merge(parts, tmp_path / "first", "bob", "cy", "out")
    succeeds("export", tmp_path / "first", sent := tmp_path / "sent", *options)
    assert not [path for path, content in files(sent).items() if re.search(rb"row-\d|/parts", content or b"")]
    succeeds("merge", sent, parts.folder / "ann", parts.folder / "cy", "--out", out := tmp_path / "second")
    names = (*TABLES, "reproductions.csv")
    for folder in (out, tmp_path / "first"):
        assert "0 of 4 jobs to do" in run(parts, folder)
    assert tables(out, names) == tables(tmp_path / "first", names)
    assert len(tables(out, names)["reproductions.csv"]) == 4 * 3


def test_exports_alone_get_their_ids_from_the_data_that_a_run_prepares(parts, tmp_path):
    succeeds("export", parts.folder / "ann", tmp_path / "ann", "--with-records")
    succeeds("merge", tmp_path / "ann", parts.folder / "cy", "--out", tmp_path / "both")
    succeeds("export", tmp_path / "both", out := tmp_path / "sent", "--with-records")
    assert {row["id"][:4] for row in read_csv(out / "results/selections.csv")} == {"row "}
    assert "2 of 4 jobs to do" in run(parts, out)
    assert tables(out) == tables(parts.out)


@pytest.mark.parametrize("shift", [-900, 900])
def test_no_score_decides_which_run_counts_and_the_report_says_how_far_apart_they_are(parts, tmp_path, shift):
    other = shutil.copytree(parts.folder / "cy's own", tmp_path / "<i>eve")
    path = other / "records/words/mte/repetition-2/round-02.jsonl"
    record = records.read_record(path, records.RoundRecord)
    records.copy_record(path, path, record.model_copy(update={"score": record.score + shift}))
    succeeds("verify", other)  # which brings its tables up to date
    output = succeeds("merge", parts.out, other, "--out", out := tmp_path / "all")
    assert tables(out) == tables(parts.out)
    assert "<i>eve reproduced 6 rounds of 2 jobs" in output
    assert "900.000 at most. Too far apart for a rerun, or not trained: MTE, repetition 2." in output


@pytest.mark.slow
def test_the_report_says_who_ran_what_and_names_no_path(parts, tmp_path):
    other = shutil.copytree(parts.folder / "cy", tmp_path / "<i>cy")
    again = shutil.copytree(parts.folder / "cy's own", tmp_path / "again")
    shutil.rmtree(again / "records/words/mte")
    run(parts, again, "--repetition", 2, "--rounds", 2)
    succeeds("merge", parts.folder / "bob", other, again, "--out", out := tmp_path / "all")
    succeeds("figures", out, "report")
    page = (out / "report.html").read_text()
    assert re.search(r">bob</td><td>[^<]*repetition 1; rounds 1 to 3</td>.*>6<.*1 CPU thread", page)
    assert ">&lt;i&gt;cy</td>" in page
    assert "again reproduced 2 rounds of 1 job, with equal scores." in page
    assert tmp_path.parent.name not in page


def test_parts_with_other_datasets_strategies_and_rounds_are_one_study(parts, bench, tmp_path):
    bench.write([{"name": "more"}], strategies=["mc_dropout"], schedule=[3], mc_passes=3)
    bench.succeeds("run")
    succeeds("merge", parts.folder / "cy", bench.out, "--out", tmp_path / "both")
    succeeds("export", tmp_path / "both", tmp_path / "sent")
    succeeds("merge", tmp_path / "sent", "--out", out := tmp_path / "all")
    bench.write(
        [{}, {"name": "more"}], **STUDY | {"strategies": ["random", "mte", "mc_dropout"]}, mc_passes=3
    )
    planned = json.loads((out / "results/study.json").read_text())["settings"]
    assert "0 of 2 jobs to do" in run(
        bench, out, "--dataset", "words", "--repetition", 2, "--strategy", "mte", "--strategy", "random"
    )
    now = json.loads((out / "results/study.json").read_text())
    assert now["settings"] | {"model": ""} == planned | {"model": ""}
    assert all(dataset["record"] for dataset in now["datasets"])  # also of the one that is not prepared here
    assert tables(out)["scores.csv"] == bench.table("scores.csv") + tables(parts.folder / "cy")["scores.csv"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"epochs": 2}, "epochs is 1 in the first and 2 in the second"),
        ({"schedule": [4]}, "schedule is [3] in the first and [4] in the second"),
        ({"engine": "reference"}, 'engine is "fast" in the first and "reference" in the second; one folder'),
        ({"datasets": [{"prompt": "Say: {input}"}]}, "words's prompt is"),
    ],
)
def test_another_experiment_is_refused_by_name(parts, bench, change, named):
    bench.write(**{"strategies": ["random"], "schedule": [3]} | change)
    bench.succeeds("run")
    result = al4nlg("merge", parts.folder / "cy", bench.out, "--out", bench.folder / "all")
    assert (result.exit_code, named in result.output) == (1, True), result.output
    assert not (bench.folder / "all").exists()


def test_the_strictest_rules_for_verdicts_count_in_any_order(parts, bench, tmp_path):
    bench.write(**STUDY, margin=0.1, anytime_valid=True)
    bench.succeeds("run", "--job", 0, "--rounds", 1)
    for step in (1, -1):
        succeeds(
            "merge", *(parts.folder / "ann", bench.out)[::step], "--out", out := tmp_path / f"{step}.out"
        )
        settings = json.loads((out / "results/study.json").read_text())["settings"]
        assert (settings["margin"], settings["anytime_valid"]) == (0.1, True)


def test_rows_bind_a_later_run_as_records_do(parts, bench):
    merge(parts, bench.out, "cy")
    bench.write(**STUDY, epochs=2)
    assert "epochs was 1 and is now 2" in bench.fails("run")


def test_what_cannot_be_merged_is_named(parts, tmp_path):
    cy, out = parts.folder / "cy", tmp_path / "all"
    edited = shutil.copytree(cy, tmp_path / "edited")
    (edited / "results/scores.csv").write_text((cy / "results/scores.csv").read_text() + "\n")
    succeeds("rescore", parts.out, "--metric", "chrf", "--out", tmp_path / "rescored")
    for other, target, message in [
        (edited, out, "changed: results/scores.csv"),
        (tmp_path / "rescored", out, "was rescored"),
        (parts.folder / "ann/data", out, "study.json does not exist"),
        (parts.out, edited, "is not empty"),
        (parts.out, cy / "all", "is to stay as it is"),
    ]:
        result = al4nlg("merge", cy, other, "--out", target)
        assert (result.exit_code, message in result.output) == (1, True), result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edited", "rescored"]


@pytest.mark.parametrize("name", ["pilot", "redundant"])
def test_a_published_record_merges_with_itself_into_the_same_scores(tmp_path, name):
    record = ROOT / "results" / name
    output = succeeds("merge", record, record, "--out", tmp_path)
    assert "reproduced" not in output
    merged = tables(tmp_path)
    for table, rows in tables(record).items():
        assert [{column: row[column] for column in rows[0]} for row in merged[table]] == rows


@pytest.mark.slow
@pytest.mark.parametrize(("release", "jobs"), [("9228b25", "4 of 7"), ("584f2ac", "2 of 4")])
def test_a_released_folder_merges_and_goes_on(tmp_path, release, jobs):
    folder = shutil.copytree(ROOT / "tests/fixtures/released_run", tmp_path / "copy")
    succeeds("merge", folder / release, "--out", tmp_path / "all")
    for out in (tmp_path / "all", folder / release):
        output = succeeds("run", folder / f"{release}.toml", "--out", out, "--device", "cpu", "--threads", 1)
        assert f"{jobs} jobs to do" in output
    assert tables(tmp_path / "all") == tables(folder / release)
