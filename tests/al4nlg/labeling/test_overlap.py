"""Nothing that overlaps a test row is trained on, by the rule that studies use."""

from pathlib import Path

import pytest

from al4nlg import Session, StudyError
from al4nlg.labeling.model import SessionModel
from repro.models.learner import Output
from tests.support.table_files import fill, save
from tests.support.workbench import ROOT, read_csv

CASES = ROOT / "tests/fixtures/cases"
THINGS = ["gate", "tap", "lamp", "lift", "roof", "door"]
QUESTIONS = [
    {"context": f"The {thing} broke on Monday and Ana fixed it.", "answer": answer}
    for thing in THINGS
    for answer in ("Monday", "Ana", thing)
]
VARIANTS = [
    text
    for thing in THINGS
    for text in (f"The {thing} is broken.", f"the {thing} is broken", f"THE {thing.upper()} IS BROKEN!")
]
TONES = [{"input": f"the {thing} is broken", "Tone": tone} for thing in THINGS for tone in ("a", "b", "c")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trained(monkeypatch):
    """The examples of each model that `evaluate` trains."""
    lessons = []
    monkeypatch.setattr(SessionModel, "train", lambda _, examples: lessons.append(examples))
    monkeypatch.setattr(SessionModel, "generate", lambda _, prompts: [Output("x", False)] * len(prompts))
    return lessons


def things(rows):
    return {row.input.lower().split()[1] for row in rows}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("pool", "task"),
    [
        (QUESTIONS, {"task": "question_generation"}),
        (VARIANTS, {"task": "summarization"}),
        (TONES, {"prompt": "Rewrite: {input} Tone: {Tone}"}),
    ],
    ids=["contexts", "variants", "tones"],
)
def test_whole_groups_are_held_out(pool, task, seed):
    batch = Session(pool, seed=seed, **task).select(12, holdout=6)
    assert (len(things(batch[:6])), things(batch[:6]) & things(batch[6:])) == (2, set())


def test_the_rest_of_a_group_that_was_cut_is_never_offered():
    session = Session(QUESTIONS, task="question_generation")
    with pytest.raises(StudyError, match="13 rows are wanted and 12 are left that overlap no test row"):
        session.select(13, holdout=4)
    tests = session.select(0, holdout=4, output="1.csv")
    later = Session(QUESTIONS, task="question_generation", labeled=fill(Path("1.csv"), "abcd"))
    assert later.summary == "Rows: 4 held out, 2 unlabeled but overlapping a test row, 12 unlabeled."
    assert things(later.select(12)).isdisjoint(things(tests))


def test_a_later_test_set_costs_no_label():
    session = Session(
        VARIANTS, task="summarization", labeled=[{"input": t, "target": "x"} for t in VARIANTS[:15:3]]
    )
    with pytest.raises(StudyError, match="4 rows are wanted and 3 are left that can be held out"):
        session.select(0, holdout=4)
    assert (things(session.select(0, holdout=3)), len(session.labeled)) == ({"door"}, 5)


def test_a_label_that_overlaps_a_held_out_row_is_kept_but_not_trained_on():
    rows = [["input", "selected_by", "target"], [VARIANTS[0], "holdout", "a"]]
    sheet = save(Path("1.csv"), [*rows, [VARIANTS[1], "", "b"], [VARIANTS[3], "", "c"]])
    Session(task="summarization", labeled=sheet).write_labels("all.jsonl")
    for labeled in (sheet, "all.jsonl"):
        session = Session(task="summarization", labeled=labeled)
        assert session.summary == "Rows: 1 labeled, 1 held out, 1 labeled but overlapping a test row."
        assert [example.references for example in session.labeled] == [("c",)]


@pytest.mark.parametrize(("task", "left"), [("paraphrase", 0), ("summarization", 1)])
def test_a_paraphrase_overlaps_its_reverse(task, left):
    pair = ["The gate is broken.", "The gate does not work."]
    session = Session(pair, task=task)
    (test,) = session.select(0, holdout=1)
    (other,) = set(pair) - {test.input}
    session.label({test.id: other})
    assert len(session.unlabeled) == left
    session.label([{"input": other, "target": test.input}])
    assert len(session.labeled) == left


def test_variants_of_the_rows_of_a_test_file_are_not_trained_on(trained, caplog):
    labeled = [{"input": text, "target": "x"} for text in VARIANTS[::3]]
    test = [{"input": text, "target": "x"} for text in VARIANTS[1:12:3]]
    Session(task="summarization", metric="chrf", labeled=labeled).evaluate(test)
    assert things(trained[-1]) == {"roof", "door"}
    assert "4 labeled rows overlap a test row, so they are not trained on" in caplog.text


def test_a_later_test_set_avoids_the_text_that_a_labeled_row_had_before_its_correction():
    sheet, two_contexts = Path("1.csv"), QUESTIONS[:6]
    (picked,) = Session(two_contexts, task="question_generation").select(1, output=sheet)
    fill(fill(sheet, [picked.input.replace("Ana", "Anna")], "context"), "a")
    session = Session(two_contexts, task="question_generation", labeled=sheet)
    with pytest.raises(StudyError, match="4 rows are wanted and 3 are left that can be held out"):
        session.select(0, holdout=4)


def test_test_rows_of_one_context_count_as_one(trained, caplog):
    session = Session(QUESTIONS, task="question_generation", metric="chrf")
    session.label({row.id: "a question" for row in session.select(2, holdout=3)})
    assert "The 3 test rows share their texts, so an interval counts them as only 1" in caplog.text
    with pytest.raises(StudyError, match="too few test rows to give a score an interval"):
        session.evaluate()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "task", "shared"),
    [
        ("questions.csv", {"task": "question_generation"}, lambda row: row.input),
        ("variants.csv", {"task": "summarization"}, lambda row: row.input.lower().split()[1]),
        ("mail-tone.csv", {"prompt": "Rewrite: {Mail} Tone: {Tone}"}, lambda row: dict(row.extras)["Mail"]),
    ],
    ids=["questions", "variants", "tones"],
)
def test_no_row_that_is_left_has_a_held_out_twin(name, task, shared, seed):
    rows = [{**row, "target": ""} for row in read_csv(CASES / name)]
    session = Session(rows, seed=seed, **task)
    tests = {*map(shared, session.select(0, holdout=10))}
    others = [row for row in Session(rows, **task).unlabeled if shared(row) not in tests]
    assert session.unlabeled == others != []


@pytest.mark.parametrize("seed", range(3))
def test_no_sentence_of_a_held_out_paraphrase_is_trained_on(seed):
    labels = {row["input"]: row["target"] for row in read_csv(CASES / "paraphrases-both-ways.csv")}
    session = Session(list(labels), task="paraphrase", seed=seed)
    session.label({row.id: labels[row.input] for row in session.select(len(labels) - 10, holdout=10)})
    assert things(session.labeled) == things(Session(list(labels), task="paraphrase").unlabeled) - things(
        session.held_out
    )


def test_a_forwarded_copy_is_held_out_with_its_original():
    pool = [row["input"] for name in ("train.csv", "test-near.csv") for row in read_csv(CASES / name)]
    batch = Session(pool, task="summarization").select(30, holdout=10)
    tests, picks = ({row.input.removeprefix("Fwd: ") for row in rows} for rows in (batch[:10], batch[10:]))
    assert (len(tests), tests & picks) == (5, set())


@pytest.mark.parametrize("name", ["test-variants.csv", "test-near.csv"])
def test_twins_of_a_test_file_are_not_trained_on_and_rows_of_their_template_are(name, trained):
    other = {"input": "The roof in the hall is broken.", "target": "Fix hall roof"}
    labeled = [*read_csv(CASES / "train.csv"), other]
    Session(task="summarization", metric="chrf", labeled=labeled).evaluate(CASES / name)
    assert [example.input for example in trained[-1]] == [other["input"]]


def test_the_pool_shows_that_a_few_labeled_rows_share_only_a_disclaimer_with_the_test_rows():
    disclaimer = " ".join(f"Clause {n} of our terms applies to this mail." for n in range(40))
    mails = [f"The {thing} on floor {n} is broken. {disclaimer}" for thing in THINGS for n in range(5)]
    session = Session(mails, task="summarization")
    session.label({row.id: "a title" for row in session.select(3, holdout=3)})
    assert len(session.labeled) == 3
