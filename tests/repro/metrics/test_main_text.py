"""In a study whose prompt has several columns, the longest one is the input."""

import shutil

import pytest
import sacrebleu

from data_prep.examples import read_examples
from repro.store import as_made
from tests.support.workbench import ROOT, al4nlg, read_csv

MAILS = {"task": "rewriting", "prompt": "Rewrite: {Mail} Tone: {Tone}", "pool": "mail-tone.csv"}
SMALL = {"strategies": ["random"], "schedule": [1], "analysis_batch": 0, "pool_size": 4}


@pytest.fixture
def mails(bench):
    shutil.copy(ROOT / "tests/fixtures/cases/mail-tone.csv", bench.folder)
    return bench


def score_of_the_mails(bench, corpus_score):
    test = read_examples(bench.out / "data/words/test.jsonl")
    copies = [dict(example.extras)["Mail"] for example in test]
    return corpus_score(copies, [[example.references[0] for example in test]]).score


def copy_score(folder):
    (row,) = read_csv(folder / "results/baselines.csv")
    return pytest.approx(float(row["score"]))


def test_a_study_and_its_rescoring_copy_the_mail_and_not_the_tone(mails):
    mails.write([MAILS | {"metric": "chrf"}], **SMALL)
    mails.succeeds("run")
    assert copy_score(mails.out) == score_of_the_mails(mails, sacrebleu.corpus_chrf)
    al4nlg("rescore", mails.out, "--metric", "bleu", "--out", mails.folder / "new")
    assert copy_score(mails.folder / "new") == score_of_the_mails(mails, sacrebleu.corpus_bleu)


def test_ibleu_punishes_a_copy_of_the_mail(mails):
    mails.write([MAILS | {"metric": "ibleu"}], **SMALL)
    mails.succeeds("run")
    assert copy_score(mails.out) == 0.8 * score_of_the_mails(mails, sacrebleu.corpus_bleu) - 20


def test_an_older_folder_keeps_the_input_that_its_metric_had_and_is_another_experiment(mails, monkeypatch):
    (mails.folder / "mine.py").write_text("def size(outputs, references, inputs): return len(inputs[0])")
    dataset, older = MAILS | {"metric": "mine.py:size"}, mails.out
    mails.write([dataset], **SMALL)
    with monkeypatch.context() as earlier:
        earlier.setattr(as_made, "needs_main_text", lambda _: False)
        mails.succeeds("run")
    mails.write([dataset], **SMALL | {"schedule": [1, 1]})
    first = read_examples(older / "data/words/test.jsonl")[0]
    for out, text in ((older, first.input), (mails.folder / "fresh", dict(first.extras)["Mail"])):
        mails.out = out
        mails.succeeds("run")
        assert [float(row["score"]) for row in mails.table("scores.csv")] == [len(text)] * 3
    assert "the metric's input (words) is" in al4nlg("verify", mails.out, "--against", older).output

    monkeypatch.chdir(mails.folder)
    al4nlg("rescore", older, "--metric", "mine.py:size", "--out", "rescored")
    compared = al4nlg("verify", mails.out, "--against", "rescored").output
    assert compared.count("  equal\n") == 2
    assert "would pass as well" in compared  # this metric reads no output, so it shows nothing about training
