"""The session, with a stand-in for the model: it shouts its input, and learns each label by heart."""

import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from al4nlg import DataError, Session, StudyError
from data_prep.tables.reading import read_table
from tests.al4nlg.labeling.editing import without
from tests.support.table_files import fill, load, save
from tests.support.workbench import al4nlg, read_csv

TEXTS = [f"ticket {n} about {'ab' * (n % 7)} things" for n in range(60)]
SUMMARY = ["--task", "summarization"]


@pytest.fixture(autouse=True)
def _pool(parrot):
    save(Path("pool.csv"), [["input"], *([text] for text in TEXTS)])


def session(pool=TEXTS, **options):
    return Session(pool, **{"task": "summarization"} | options)


def succeeds(*arguments):
    result = al4nlg(*arguments)
    assert result.exit_code == 0, result.output
    return result.output


def answer(path):
    return fill(Path(path), [f"about {row[0]}" for row in load(Path(path))[1:]])


@pytest.mark.parametrize("strategy", ["random", "random_again", "longest"])
def test_a_strategy_that_never_asks_the_model_loads_none(parrot, strategy):
    labeling = session()
    labeling.label({row.id: "x" for row in labeling.select(5, strategy, holdout=3)})
    assert (len(labeling.select(5, strategy)), parrot.loads) == (5, 0)


def test_the_model_is_loaded_once_and_fitted_once_for_each_set_of_labels(parrot):
    labeling = session()
    first = labeling.select(3, drafts=True)
    labeling.label({row.id: "label" for row in first})
    labeling.select(3, drafts=True)
    assert labeling.predict([first[0].input, "", "new", None]) == ["label", "", "NEW", ""]
    labeling.save("model")
    assert (parrot.loads, [len(fit) for fit in parrot.fits]) == (1, [3])


def test_an_own_strategy_reads_the_labels_and_keeps_its_memory():
    seen = []

    def mine(state, n, offset=0):
        seen.append(
            (
                dict(zip([p.body for p in state.labeled], state.labeled_targets, strict=True)),
                dict(state.memory),
            )
        )
        state.memory["rounds"] = state.memory.get("rounds", 0) + 1
        return range(offset, offset + n)

    labeling = session()
    (row,) = labeling.select(1, {"name": mine, "offset": 2})
    labeling.label({row.id: "label"})
    labeling.select(1, {"name": mine, "offset": 2})
    assert seen == [({}, {}), ({row.input: "label"}, {"rounds": 1})]


def test_questions_as_dataframes_there_and_back(caplog):
    pool = pd.DataFrame({"Text": ["It opens at 9 on Monday"] * 2 + [None], "answer": [9, "Monday", pd.NA]})
    labeling = session(pool, task="question_generation", columns={"context": "Text"})
    batch = pd.DataFrame(labeling.select(2, drafts=True)).sort_values("answer")
    assert list(batch["answer"]) == ["9", "Monday"]
    caplog.clear()
    labeling.label(batch.assign(target=["When?", float("nan")]))
    assert [(e.input, e.answer, *e.references) for e in labeling.labeled] == [(pool["Text"][0], "9", "When?")]
    assert ([e.answer for e in labeling.unlabeled], caplog.text) == (["Monday"], "")


def test_labels_from_python_can_be_corrected_and_stored():
    labeling = session([{"id": n, "input": text} for n, text in enumerate(TEXTS)])
    test, a, b, c = labeling.select(3, "longest", holdout=1)
    labeling.label({test.id: "held", a.id: "wrong", b.id: ["one", "two"], int(c.id): "Unusable"})
    labeling.label([{"id": a.id, "target": "=right"}])
    with pytest.raises(DataError, match="the pool has no row with the id 'nope'"):
        labeling.label({"nope": "x"})
    labeling.write_labels("labels.jsonl")
    labeling.write_labels("labels.jsonl")
    with pytest.raises(DataError, match="may hold other labels"):
        session().write_labels("labels.jsonl")
    later = session(labeled="labels.jsonl")
    assert later.summary == labeling.summary == "Rows: 2 labeled, 1 held out, 1 unusable, 56 unlabeled."
    assert {e.input: set(e.references) for e in later.labeled} == {
        a.input: {"=right"},
        b.input: {"one", "two"},
    }


def test_labels_may_come_from_a_generator_that_asks_the_session():
    labeling = session()
    labeling.label({"id": labeling.unlabeled[at].id, "target": "x"} for at in range(2))
    assert [example.input for example in labeling.labeled] == TEXTS[:2]


def test_a_prompt_over_several_columns_needs_no_task(parrot):
    save(Path("pool.csv"), [["Tone", "Mail text"], ["kind", "pay now"], ["firm", "pay now"]])
    prompt = ["--prompt", "In a {Tone} way: {Mail text}"]
    succeeds("select", "pool.csv", *prompt, "--n", 1, "--output", "1.csv")
    fill(Path("1.csv"), ["label"])
    succeeds("select", "pool.csv", *prompt, "--n", 1, "--output", "2.csv", "--labeled", "1.csv", "--drafts")
    tones = [load(Path(name))[1][0] for name in ("1.csv", "2.csv")]
    assert (sorted(tones), parrot.asked[0].text) == (["firm", "kind"], f"In a {tones[1]} way: pay now")


def test_pools_of_several_files_and_other_formats():
    Path("a.jsonl.gz").write_bytes(gzip.compress(b'{"id": 1, "input": ["One.", "Two."]}\n'))
    Path("b.json").write_text('{"1": {"input": "keyed"}, "2": {"input": "also keyed"}}')
    Path("c.jsonl").write_text(json.dumps({"messages": [{"role": "user", "content": "a turn"}]}))
    pool = ["a.jsonl.gz", "b.json", "c.jsonl"]
    succeeds("select", *pool, *SUMMARY, "--n", 4, "--output", "1.xlsx")
    assert "One. Two." in [cell for row in load(Path("1.xlsx")) for cell in row]
    labeling = session(pool, labeled=fill(Path("1.xlsx"), "abcd"))
    assert [e.input for e in labeling.labeled] == ["One. Two.", "a turn", "also keyed", "keyed"]
    assert labeling.unlabeled == []


def test_a_folder_of_sheets_takes_the_same_command_each_round():
    Path("labels").mkdir()
    command = ["select", "pool.csv", *SUMMARY, "--n", 5, "--labeled", "labels", "--output"]
    assert "--holdout 50" in succeeds(*command, "labels/1.xlsx")
    assert "Rows: 60 unlabeled" in succeeds(*command, "labels/1.xlsx", "--holdout", 4)
    answer("labels/1.xlsx")
    for name in ("~$1.xlsx", ".DS_Store"):
        Path("labels", name).write_text("not a table")
    output = succeeds(*command, "labels/2.csv")
    assert "5 labeled, 4 held out, 51 unlabeled" in output
    assert ("~$" in output, "--holdout" in output) == (False, False)
    assert "5 waiting in untouched sheets" in succeeds(*command, "3.csv")
    assert "1.xlsx will not be overwritten" in al4nlg(*command, "labels/1.xlsx").output


def test_one_flag_takes_several_sheets_and_the_pool_may_come_last():
    for number in (1, 2):
        save(Path(f"{number}.csv"), [["input", "target"], [TEXTS[number], "x"]])
    rest = [*SUMMARY, "--n", 1, "--output", "3.csv"]
    assert "2 labeled, 58" in succeeds("select", "pool.csv", "--labeled", "1.csv", "2.csv", *rest)
    assert "1 labeled, 59" in succeeds("select", "--labeled", "1.csv", "pool.csv", *rest)
    assert "2 labeled" in succeeds("train", "--labeled", "1.csv", "2.csv", *SUMMARY, "--output", "model")


def test_held_out_rows_are_uniform_whatever_the_strategy():
    draws = [
        {row.input for row in session(seed=seed).select(5, "longest", holdout=30)[:30]} for seed in range(40)
    ]
    assert all(8 <= sum(text in draw for draw in draws) <= 32 for text in TEXTS)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_held_out_rows_get_no_draft_and_are_never_trained_on_or_offered_again(parrot, suffix):
    batch = session().select(2, holdout=3, drafts=True, output=(sheet := Path(f"1.{suffix}")))
    assert [row.draft for row in batch] == [None] * 3 + [row.input.upper() for row in batch[3:]]
    assert load(sheet)[0] == [
        "input",
        "id",
        "row_key",
        "selection_score",
        "selected_by",
        "draft_check",
        "draft",
        "target",
    ]
    again = save(Path("again.csv"), [["input", "target"], [batch[0].input, "second annotator"]])
    later = session(labeled=[fill(sheet, ["a", "b", "", "c", "d"]), again])
    assert later.summary == "Rows: 2 labeled, 3 held out (1 of them with no label yet), 55 unlabeled."
    assert {row.id for row in later.select(55, drafts=True)}.isdisjoint(row.id for row in batch)
    assert sorted(parrot.fits[-1].values()) == ["c", "d"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_only_a_draft_that_a_person_touched_is_a_label(suffix):
    pool = [{"input": text, "draft": "the pool's"} for text in ("=a\r\nb", "- c", "d", "e", "f", "'g")]
    batch = session(pool).select(6, drafts=True, output=(sheet := Path(f"1.{suffix}")))
    with pytest.raises(DataError, match="holds no labels"):
        session(pool, labeled=save(sheet, load(sheet)))
    fill(fill(sheet, ["edited", "edited too"], "draft (model)"), ["", "typed", batch[2].draft, "[unusable]"])
    later = session(pool, labeled=sheet)
    expected = {batch[0].input: "edited", batch[1].input: "typed", batch[2].input: batch[2].draft}
    assert {e.input: e.references[0] for e in later.labeled} == expected
    assert {row.id for row in later.select(2)} == {row.id for row in batch[4:]}


@pytest.mark.parametrize(("text", "saved"), [("1/2", "02-Jan"), ("=x", "#NAME?"), ("grüße", "GR?SSE")])
def test_a_draft_that_a_spreadsheet_changed_is_not_taken_for_an_edit(text, saved):
    session([text]).select(1, drafts=True, output="1.csv")
    with pytest.raises(DataError, match="line 2: 'draft' is not the draft that was written"):
        session([text], labeled=fill(Path("1.csv"), [saved], "draft"))


@pytest.mark.slow
def test_evaluate_trains_on_growing_parts_and_writes_the_curve(parrot):
    succeeds("select", "pool.csv", *SUMMARY, "--n", 16, "--holdout", 25, "--output", "1.csv")
    Path("mine.py").write_text(
        "def size(outputs, references, inputs):\n    return sum(map(str.isupper, outputs)) / len(outputs)"
    )
    output = succeeds(
        "evaluate", "--labeled", answer("1.csv"), *SUMMARY, "--metric", "mine.py:size", "--out", "e"
    )
    assert output.splitlines()[-3].endswith("it mostly returns its input unchanged.")
    assert "better than copying" in output
    curve = read_csv(Path("e/curve.csv"))
    assert list(curve[0]) == ["labeled", "score", "low", "high", "copy", "metric"]
    assert [(int(r["labeled"]), float(r["score"]), float(r["copy"])) for r in curve] == [
        (n, 1, 0) for n in (0, 2, 4, 8, 16)
    ]
    assert Path("e/curve.png").read_bytes().startswith(b"\x89PNG")
    assert all(
        fewer.items() < more.items() for fewer, more in zip(parrot.fits, parrot.fits[1:], strict=False)
    )
    assert parrot.fits[-1].keys().isdisjoint(prompt.body for prompt in parrot.asked)


@pytest.mark.parametrize("strategy", ["longest", lambda state, n: range(n)], ids=["scores", "no scores"])
def test_rows_that_a_strategy_picked_are_no_test_set(strategy):
    session().select(5, output="random.csv")
    labeling = session(labeled=answer("random.csv"))
    with pytest.raises(StudyError, match="there are no test rows"):
        labeling.evaluate()
    labeling.select(5, strategy, output="picked.csv")
    with pytest.raises(StudyError, match="5 of its rows were picked by"):
        session(labeled="random.csv").evaluate(answer("picked.csv"))
    disguised = save(Path("test.csv"), [[row[0], row[-1]] for row in load(Path("picked.csv"))])
    both = session(labeled=["random.csv", "picked.csv"], metric="chrf")
    with pytest.raises(StudyError, match="biased test set"):
        both.evaluate(disguised)
    evaluation = both.evaluate("random.csv")
    assert (evaluation.test_rows, evaluation.curve[-1].labeled) == (5, 5)


def test_formality_is_scored_with_chrf_unless_g_score_is_asked_for():
    labeled, test = [{"input": "hey", "target": "Hello."}], [{"input": t, "target": t} for t in TEXTS[:3]]
    assert session(None, task="formality", labeled=labeled).evaluate(test).metric == "chrf"
    asked = session(None, task="formality", metric="g_score", labeled=labeled)
    with pytest.raises(StudyError, match=r"g_score needs the formality classifier.*chrf"):
        asked.evaluate(test)
    asked.save("model")  # its recipe names G-Score, as those of earlier releases do
    assert Session.load("model", labeled=labeled).evaluate(test).metric == "chrf"


@pytest.fixture
def model():
    labels = [{"Text": "known", "target": "label"}]
    session(None, prompt="Say: {input}", columns={"input": "Text"}, labeled=labels).save("model")
    return Path("model")


@pytest.mark.parametrize(
    "suffix", ["csv", "tsv", "xlsx", "jsonl", "json", "parquet", "csv.gz", "jsonl.xz", "tsv.bz2", "csv.zip"]
)
def test_predict_writes_the_users_rows_in_any_format(parrot, model, suffix):
    rows = [["007", 'é, "a"\nb', "old"], ["007", "", "x"], ["9", 'é, "a"\nb', ""]]
    save(Path("new.csv"), [["id", "Text", "Output"], *rows])
    for _ in range(2):
        assert "1 of the rows: The row has no text." in succeeds(
            "predict", model, "new.csv", "--output", f"out.{suffix}"
        )
    table = read_table(Path(f"out.{suffix}"), ["Text"])
    assert table.header == ["id", "Text", "Output (original)", "output", "output_note"]
    assert [[*row.texts(), ""][:4] for row in table.rows] == [[*row, row[1].upper()] for row in rows]
    assert parrot.asked[0].text == f"Say: {rows[0][1]}"


def test_predict_streams_and_never_runs_a_formula_or_replaces_work(parrot, model):
    save(Path("new.csv"), [["Text"], *([f"=row {n}"] for n in range(2100))])
    succeeds("predict", model, "new.csv", "--output", "out.csv")
    assert (parrot.batches, load(Path("out.csv"))[-1][:2]) == (
        [1000, 1000, 100],
        ["'=row 2099", "'=ROW 2099"],
    )
    fill(Path("out.csv"), ["corrected"], "output")
    for name, message in {
        "out.csv": "not be overwritten",
        "new.csv": "also an input",
        "o.txt": "must end in",
    }.items():
        assert message in al4nlg("predict", model, "new.csv", "--output", name).output
    assert len(parrot.batches) == 3


def test_a_folder_that_train_did_not_save(model):
    recipe = model / "al4nlg.json"
    arguments = ["predict", model, "pool.csv", "--output", "out.csv"]
    for text, message in {'{"format": 2}': "newer al4nlg", "{": "is damaged"}.items():
        recipe.write_text(text)
        assert message in al4nlg(*arguments).output
    recipe.unlink()
    assert "pass --task or --prompt" in al4nlg(*arguments).output
    succeeds(*arguments, *SUMMARY)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_save_that_failed_is_one_line_and_can_be_run_again(parrot, failure):
    def fail(folder):
        (folder / "half.bin").touch()
        raise failure

    save(Path("1.csv"), [["input", "target"], [TEXTS[0], "x"]])
    command = ["select", "pool.csv", *SUMMARY, "--labeled", "1.csv", "--n", 1, "--output", "2.csv"]
    parrot.save = fail
    last_line = al4nlg(*command, "--save-model", "model").output.splitlines()[-1]
    assert last_line.startswith(("Error: the disk is full (model:", "Interrupted."))
    del parrot.save
    succeeds(*command, "--save-model", "model")
    assert sorted(path.name for path in Path("model").iterdir()) == ["al4nlg.json", "config.json"]


def test_a_last_round_saves_its_model_although_the_test_rows_cut_a_group():
    rows = [[f"Room {room} is open", f"hour {hour}"] for room in range(3) for hour in range(4)]
    save(Path("pool.csv"), [["context", "answer"], *rows])
    save(Path("1.csv"), [["context", "answer", "target"], ["Elsewhere", "here", "Where?"]])
    command = ["select", "pool.csv", "--task", "question_generation", "--labeled", "1.csv", "--n", 20]
    succeeds(*command, "--holdout", 5, "--output", "2.csv", "--save-model", "model")
    written = [row["context"] for row in read_csv(Path("2.csv"))]
    assert (len(written), set(written[:5]) & set(written[5:])) == (9, set())
    assert Path("model/al4nlg.json").is_file()


@pytest.mark.parametrize("leftover", [".unfinished", ".k3_x9qzb"])
def test_a_save_that_was_killed_can_be_run_again(model, leftover):
    shutil.rmtree(model)
    (model / leftover).mkdir(parents=True)
    (model / leftover / "half.bin").touch()
    session(labeled=[{"input": "a", "target": "b"}]).save(model)
    assert Session.load(model).task.name == "summarization"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Session(TEXTS), "give a task or a prompt"),
        (lambda: session(task="sumarization"), "Did you mean 'summarization'"),
        (lambda: session(learning_rat=1), "did you mean 'learning_rate'"),
        (lambda: session(num_beams=4), "for studies only"),
        (lambda: session().select(0), "n must be a whole number"),
        (lambda: session().select(30, holdout=31), "61 rows are wanted and 60 are left"),
        (lambda: session(None).select(1), "no pool"),
        (lambda: session().save("model"), "no row has a label yet"),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, message):
    with pytest.raises(StudyError, match=message):
        call()


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    session().select(2, output="~/1.csv")
    answer(home / "1.csv")
    session(labeled="~/1.csv").save("~/model")
    assert Session.load("~/model").predict_file("~/1.csv", "~/out.csv") == 2
    assert ((home / "out.csv").exists(), Path("~").exists()) == (True, False)


def test_stored_labels_are_replaced_only_by_a_session_that_holds_them(monkeypatch, tmp_path):
    def stored():
        return sorted(e.references[0] for e in session(labeled="labels.jsonl").labeled)

    first = session(labeled=[{"input": TEXTS[0], "target": "a"}])
    first.write_labels("labels.jsonl")
    with pytest.raises(DataError, match="jsonl will not be overwritten"):
        session().select(1, output="labels.jsonl")
    monkeypatch.setenv("AL4NLG_CACHE", str(tmp_path / "another cache"))
    second = session(labeled="labels.jsonl")
    second.label([{"input": TEXTS[1], "target": "b"}])
    second.write_labels("labels.jsonl")
    with pytest.raises(DataError, match="pass it to label"):
        first.write_labels("labels.jsonl")
    assert stored() == ["a", "b"]
    first.label("labels.jsonl")
    first.write_labels("labels.jsonl")
    assert stored() == ["a", "b"]
    own = save(Path("own.jsonl"), [["input", "target", "note"], [TEXTS[2], "c", "keep me"]])
    with pytest.raises(DataError, match="choose another name"):
        session(labeled=own).write_labels(own)


def test_holdout_marks_in_a_dataframe_outlast_missing_and_corrected_labels():
    batch = session().select(1, holdout=2)
    later = session(labeled=pd.DataFrame(batch).assign(target=["a", None, "c"]))
    later.label({batch[0].id: "corrected", batch[1].id: "late"})
    assert sorted(e.references for e in later.held_out) == [("corrected",), ("late",)]
    assert [e.references for e in later.labeled] == [("c",)]


def test_a_pool_with_a_row_id_is_not_taken_for_label_studios_export():
    pool = [{"ROW_ID": n, "input": text} for n, text in enumerate(TEXTS)]
    session(pool).select(1, holdout=1, drafts=True, output="1.csv")
    later = session(pool, labeled=fill(fill(Path("1.csv"), ["held"]), ["", "edited"], "draft"))
    assert [e.references for e in later.labeled] == [("edited",)]


def test_a_draft_may_be_edited_to_equal_another_but_not_swapped_with_it():
    a, b, _ = session().select(3, drafts=True, output=(sheet := Path("1.csv")))
    later = session(labeled=fill(sheet, [b.draft], "draft"))
    assert [(e.input, *e.references) for e in later.labeled] == [(a.input, b.draft)]
    with pytest.raises(DataError, match="line 2: 'draft' holds another row's draft"):
        session(labeled=fill(sheet, [b.draft, a.draft], "draft"))


def test_the_draft_column_is_never_taken_or_suggested_as_the_target():
    session().select(3, drafts=True, output=(sheet := Path("1.csv")))
    later = session(labeled=fill(sheet, ["edited"], "draft"), columns={"target": "draft"})
    assert [e.references for e in later.labeled] == [("edited",)]
    with pytest.raises(DataError, match=r"the column 'draft' holds new text .* move it to 'target'$"):
        session(labeled=without(sheet, "draft_check"))


def test_labels_in_an_added_column_are_noticed_without_the_pool():
    Path("labels").mkdir()
    session([{"input": "a", "team": "x"}]).select(1, output=(sheet := Path("labels/1.csv")))
    assert session(None, labeled="labels").labeled == []
    header, row = load(sheet)
    save(sheet, [[*header, "Summary"], [*row, "typed"]])
    with pytest.raises(DataError, match="the column 'Summary' holds new text"):
        session(None, labeled="labels")


@pytest.mark.parametrize("label", ["a label", "unusable"])
def test_a_row_takes_its_duplicates_with_it_whatever_their_spacing(label):
    labeling = session(["a b", "a  b", "a\nb", "c"], labeled=[{"input": "a b", "target": label}])
    assert [e.input for e in labeling.unlabeled] == ["c"]


def test_a_list_of_files_with_a_missing_one_is_no_list_of_texts():
    with pytest.raises(DataError, match=r"missing\.csv cannot be read"):
        session(["pool.csv", "missing.csv"])
    assert len(session(["Open a.csv", "Delete b.json"]).unlabeled) == 2


def test_the_suggested_holdout_fits_the_pool():
    command = ["select", "pool.csv", *SUMMARY, "--n", 20, "--output", "1.csv"]
    assert "--holdout 40," in succeeds(*command)
    assert "Wrote 60 rows" in succeeds(*command, "--holdout", 40)


def test_predict_leaves_negative_numbers_as_they_are(model):
    save(Path("new.csv"), [["Text", "balance"], ["a", "-5"], ["b", "-0.25"], ["c", "-2+3"]])
    succeeds("predict", model, "new.csv", "--output", "out.csv")
    assert [row[1] for row in load(Path("out.csv"))[1:]] == ["-5", "-0.25", "'-2+3"]
