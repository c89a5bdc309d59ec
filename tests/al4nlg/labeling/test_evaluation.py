"""What `evaluate` scores, shows, keeps, refuses and replaces."""

import html
import re
from pathlib import Path

import pytest
import sacrebleu
from matplotlib.image import imsave

from al4nlg import DataError, Session, StudyError
from tests.support.table_files import save
from tests.support.workbench import ROOT, al4nlg, read_csv

MAILS = read_csv(ROOT / "tests/fixtures/cases/mail-tone.csv")[:12]
REWRITE = "Rewrite: {Mail} Tone: {Tone}"
LABELED = [{"Mail": "nobody answers our calls", "Tone": "calm", "target": "Nobody answers our calls."}]


@pytest.fixture(autouse=True)
def echo(parrot):
    """The model returns the prompt's main text."""
    parrot.guess = str
    return parrot


def evaluate(test=MAILS, out=None, **options):
    return Session(prompt=REWRITE, labeled=LABELED, **options).evaluate(test, out=out)


def column(name):
    return [row[name] for row in MAILS]


def test_the_copy_baseline_copies_the_longest_column():
    expected = sacrebleu.corpus_chrf(column("Mail"), [column("target")]).score
    assert evaluate(metric="chrf").copy.score == pytest.approx(expected)
    assert expected > 90


def test_ibleu_punishes_a_copy_of_the_longest_column():
    bleu = sacrebleu.corpus_bleu(column("Mail"), [column("target")]).score
    evaluation = evaluate(metric="ibleu")
    assert [evaluation.copy.score, evaluation.curve[-1].score] == pytest.approx([0.8 * bleu - 20] * 2)


def test_an_own_metric_is_given_the_longest_column():
    Path("mine.py").write_text("def shortest(outputs, references, inputs): return min(map(len, inputs))")
    assert evaluate(metric="mine.py:shortest").copy.score == min(map(len, column("Mail")))


@pytest.mark.parametrize("name", ["curve.csv", "curve.png", "outputs.csv", "evaluation.html"])
def test_a_file_of_the_users_is_refused_before_training(echo, name):
    Path(name).write_text("mine")
    with pytest.raises(DataError, match=f"{name} will not be overwritten.*another folder"):
        evaluate(out=".")
    assert (len(echo.fits), [path.read_text() for path in Path().glob("*.*")]) == (0, ["mine"])


@pytest.mark.slow
def test_our_curve_is_replaced_until_somebody_changes_it(echo):
    table = Path("e/curve.csv")
    evaluate(out="e")
    evaluate(out="e", metric="bleu")
    assert {row["metric"] for row in read_csv(table)} == {"bleu"}

    edited = table.read_text() + "a note\n"
    echo.while_training = lambda: table.write_text(edited)
    for _ in ("changed while the model is trained", "changed before"):
        with pytest.raises(DataError, match=r"curve\.csv will not be overwritten"):
            evaluate(out="e", epochs=1)
    assert (len(echo.fits), table.read_text()) == (2, edited)


@pytest.mark.slow
def test_our_curve_is_known_without_the_cache_and_a_users_picture_is_not(monkeypatch):
    evaluate(out="e")
    monkeypatch.setenv("AL4NLG_CACHE", "second")
    evaluate(out="e", metric="bleu")
    assert {row["metric"] for row in read_csv(Path("e/curve.csv"))} == {"bleu"}

    monkeypatch.setenv("AL4NLG_CACHE", "third")
    imsave("e/curve.png", [[0, 1]])
    with pytest.raises(DataError, match=r"curve\.png will not be overwritten"):
        evaluate(out="e")
    Path("e/curve.csv").write_text(Path("e/curve.csv").read_text().replace("bleu", "bleu,a note", 1))
    with pytest.raises(DataError, match=r"curve\.csv will not be overwritten"):
        evaluate(out="e")


def test_bleu_is_refused_before_training_for_targets_of_under_four_words(echo):
    short = [row | {"target": "Broken gate"} for row in MAILS]
    with pytest.raises(StudyError, match=r"bleu cannot give the references a top score.*chrf or rouge_l"):
        evaluate(short, metric="bleu")
    assert not echo.fits


def test_perfect_outputs_get_the_top_score_with_a_few_rows_in_another_script():
    texts = [*column("Mail"), *column("target"), "Лифт застрял между этажами"]
    test = [{"Mail": text, "Tone": str(n), "target": text} for n, text in enumerate(texts)]
    assert evaluate(test, metric="rouge_l").curve[-1].score == 100


def rows(label, count=24, start=0):
    texts = (f"the lift {n} is um stuck on floor {7 * n} again" for n in range(start, start + count))
    return [{"input": text, "target": label(text)} for text in texts]


def fluent(text):
    return text.replace("um ", "")


def editor(label=fluent, **options):
    return Session(prompt="Edit: {input}", labeled=rows(label, 4, start=100), **options)


@pytest.mark.parametrize(
    ("label", "options", "metric"),
    [
        (fluent, {}, "sari"),
        (fluent, {"task": "formality"}, "sari"),
        (lambda text: fluent(text) if "1 " in text else text, {}, "sari"),
        (fluent, {"metric": "bleu"}, "bleu"),
        (fluent, {"task": "summarization"}, "rouge_l"),
        (str.upper, {}, "chrf"),  # SARI ignores letter case
        (lambda text: f"repair({text.split()[2]})", {}, "chrf"),
        (lambda text: f"repair({text.split()[2]})", {"task": "formality"}, "chrf"),
    ],
)
def test_sari_is_the_default_for_edits_unless_the_paper_has_a_metric(label, options, metric):
    assert editor(label, **options).evaluate(rows(label), points=2).metric == metric


@pytest.mark.parametrize(
    ("label", "guess", "copied"),
    [
        (fluent, str, 1),
        (fluent, lambda text: text.capitalize() + ".", 1),
        (fluent, fluent, 0),
        (str.capitalize, str.capitalize, 0),
        (str.capitalize, str, 1),
        (lambda text: fluent(text) if "lift 1" in text else text, fluent, 0),
        (lambda text: fluent(text) if "lift 1" in text else text, str, 1),
    ],
)
def test_a_copy_counts_where_the_label_changes_something(echo, label, guess, copied):
    echo.guess = guess
    evaluation = editor(label).evaluate(rows(label), points=2)
    assert (evaluation.copied, evaluation.verdict == "copying") == (copied, copied)


@pytest.mark.slow
def test_the_outputs_are_written_worst_first_and_stay_text(echo):
    hostile = {"input": '=1+1 <script>alert("um")</script> um', "target": "<b>&amp; {{ 7 * 7 }}</b>"}
    echo.guess = lambda text: fluent(text) if "lift 2" in text else text
    editor().evaluate([*rows(fluent), hostile], out="e", points=2)

    written = read_csv(Path("e/outputs.csv"))
    assert list(written[0]) == ["id", "input", "reference", "untouched", "output", "score"]
    scores = [float(row["score"]) for row in written]
    assert (scores, scores.count(100), len(scores)) == (sorted(scores), 5, 25)
    assert written[0]["input"] == written[0]["output"] == "'" + hostile["input"]

    page = Path("e/evaluation.html").read_text()
    assert not re.search("<script|<b>", page)
    assert all(text in html.unescape(re.sub("</?(ins|del)>", "", page)) for text in hostile.values())
    assert "the lift 2 is <del>um </del>stuck on floor 14 again" in page
    assert (page.count(">copy</span>"), "returns 80% of the inputs" in page) == (20, True)


@pytest.mark.slow
def test_another_metric_needs_no_training_and_anything_else_does(echo):
    for name, count, start in (("train.csv", 4, 100), ("test.csv", 24, 0)):
        save(Path(name), [["input", "target"], *([*row.values()] for row in rows(fluent, count, start))])

    def fits(*options):
        echo.fits.clear()
        given = ["--labeled", "train.csv", "--test", "test.csv", "--points", 2, "--prompt", "{input}"]
        result = al4nlg("evaluate", *given, *options)
        assert result.exit_code == 0, result.output
        return len(echo.fits)

    assert (fits(), fits("--metric", "chrf", "--metric", "bleu"), echo.loads) == (2, 0, 1)
    assert [row["metric"] for row in read_csv(Path("evaluation/curve.csv"))] == ["chrf"] * 3 + ["bleu"] * 3
    for change in (("--seed", 1), ("--epochs", 9), ("--max-new-tokens", 99), ("--prompt", "Edit: {input}")):
        assert (fits(*change), fits()) == (2, 2)
    Path("train.csv").write_text(Path("train.csv").read_text().replace("again\n", "gain\n"))
    assert fits() == 2


def test_a_session_keeps_its_outputs_too(echo):
    session = editor()
    session.evaluate(rows(fluent), points=2)
    evaluation = session.evaluate(rows(fluent), points=2, metric=["chrf", "rouge_l"])
    assert (evaluation.metric, evaluation.others[0].metric, len(echo.fits)) == ("chrf", "rouge_l", 2)


def test_a_metric_that_needs_several_rows_leaves_the_rows_unscored():
    Path("mine.py").write_text("def second(outputs, references, inputs): return len(outputs[1])")
    assert {row.score for row in evaluate(metric="mine.py:second").outputs} == {None}
