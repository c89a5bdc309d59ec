"""What `evaluate` scores, refuses and replaces."""

from pathlib import Path

import pytest
import sacrebleu
from matplotlib.image import imsave

from al4nlg import DataError, Session, StudyError
from tests.support.workbench import ROOT, read_csv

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
    assert evaluate().copy.score == pytest.approx(expected)
    assert expected > 90


def test_ibleu_punishes_a_copy_of_the_longest_column():
    bleu = sacrebleu.corpus_bleu(column("Mail"), [column("target")]).score
    evaluation = evaluate(metric="ibleu")
    assert [evaluation.copy.score, evaluation.curve[-1].score] == pytest.approx([0.8 * bleu - 20] * 2)


def test_an_own_metric_is_given_the_longest_column():
    Path("mine.py").write_text("def shortest(outputs, references, inputs): return min(map(len, inputs))")
    assert evaluate(metric="mine.py:shortest").copy.score == min(map(len, column("Mail")))


@pytest.mark.parametrize("name", ["curve.csv", "curve.png"])
def test_a_file_of_the_users_is_refused_before_training(echo, name):
    Path(name).write_text("mine")
    with pytest.raises(DataError, match=f"{name} will not be overwritten.*another folder"):
        evaluate(out=".")
    assert (len(echo.fits), [path.read_text() for path in Path().glob("curve.*")]) == (0, ["mine"])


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
            evaluate(out="e")
    assert (len(echo.fits), table.read_text()) == (3, edited)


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
