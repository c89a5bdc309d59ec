"""In a study whose prompt has several columns, the longest one is the input."""

import shutil

import pytest
import sacrebleu

from data_prep.examples import read_examples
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
