import csv
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

import al4nlg as library
from repro.strategies import BUILT_IN, ORACLE
from tests.support.tiny_models import sentences
from tests.support.workbench import ROOT, al4nlg, read_csv

TEXTS = list(dict.fromkeys(sentences(14, np.random.default_rng(0))))

pytestmark = pytest.mark.slow


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def select(tmp_path, wordy_t5, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "pool.csv", [{"Text": text, "Team": "007"} for text in TEXTS])

    def run(output, *options, strategy="mte", n=4):
        fixed = ["pool.csv", "--task", "paraphrase", "--model", wordy_t5, "--column", "input=Text"]
        fixed += ["--max-new-tokens", 4]
        return al4nlg("select", *fixed, "--strategy", strategy, "--n", n, "--output", output, *options)

    return run


def label(path, count):
    rows = read_csv(path)
    write_csv(path, [row | {"target": "the cat sits" * (n < count)} for n, row in enumerate(rows)])
    return [row["Text"] for row in rows[:count]]


@pytest.mark.parametrize("strategy", [name for name in BUILT_IN if name not in (ORACLE, "dual")])
def test_labeled_rows_never_come_back_and_empty_ones_do(select, tmp_path, strategy):
    assert select("1.csv", strategy=strategy).exit_code == 0
    header = list(read_csv(tmp_path / "1.csv")[0])
    assert header == ["Text", "Team", "id", "row_key", "selection_score", "target"]
    labeled = label(tmp_path / "1.csv", 3)
    write_csv(tmp_path / "pool.csv", read_csv(tmp_path / "pool.csv")[::-1])
    assert select("2.csv", "--labeled", "1.csv", strategy=strategy, n=len(TEXTS) - 3).exit_code == 0
    rest = read_csv(tmp_path / "2.csv")
    assert sorted(labeled + [row["Text"] for row in rest]) == sorted(TEXTS)
    assert {(row["Team"], row["target"]) for row in rest} == {("007", "")}


def test_dual_is_refused_once_it_would_have_forgotten_its_shortlists(select, tmp_path):
    assert select("1.csv", strategy="dual").exit_code == 0
    label(tmp_path / "1.csv", 3)
    result = select("2.csv", "--labeled", "1.csv", strategy="dual")
    assert (result.exit_code, (tmp_path / "2.csv").exists()) == (1, False)
    assert "dual remembers its earlier rounds" in result.output


def test_labels_change_the_model_which_plain_transformers_loads(select, tmp_path, wordy_t5):
    select("1.csv", n=len(TEXTS))
    before = {row["Text"]: float(row["selection_score"]) for row in read_csv(tmp_path / "1.csv")}
    assert list(before.values()) == sorted(before.values(), reverse=True)
    label(tmp_path / "1.csv", 4)
    assert select("2.csv", "--labeled", "1.csv", "--save-model", "tuned").exit_code == 0
    assert any(float(row["selection_score"]) != before[row["Text"]] for row in read_csv(tmp_path / "2.csv"))
    tuned, base = (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder) for folder in ("tuned", wordy_t5)
    )
    assert 0 < (tuned.lm_head.weight - base.lm_head.weight).abs().max() < 0.01
    assert not torch.equal(tuned.lm_head.weight, tuned.shared.weight)
    assert transformers.AutoTokenizer.from_pretrained("tuned")("the cat").input_ids[-1] == 1


def test_what_cannot_work_is_refused_and_no_label_is_overwritten(select, tmp_path):
    select("1.csv")
    label(tmp_path / "1.csv", 1)
    sheet = (tmp_path / "1.csv").read_bytes()
    refusals = {
        "1.csv will not be overwritten": select("1.csv"),
        "is also an input": select("pool.csv"),
        "oracle picks by the true targets": select("2.csv", strategy="oracle"),
        "did you mean 'coreset'": select("2.csv", strategy="corset"),
        "the pool is exhausted": select("2.csv", n=100),
        "no row has a label yet": select("2.csv", "--save-model", "tuned"),
        "new or empty folder": select("2.csv", "--labeled", "1.csv", "--save-model", "."),
    }
    for message, result in refusals.items():
        assert (result.exit_code, message in result.output) == (1, True), result.output
    assert (tmp_path / "1.csv").read_bytes() == sheet
    assert not (tmp_path / "2.csv").exists()


def test_the_library_picks_what_the_command_does_in_any_row_order(select, tmp_path, wordy_t5):
    select("1.csv", strategy="random")
    write_csv(tmp_path / "other.csv", [{"input": text} for text in reversed(TEXTS)])
    picks = library.select("other.csv", task="paraphrase", strategy="random", n=4, model=wordy_t5)
    assert [pick[:2] for pick in picks] == [(row["id"], row["Text"]) for row in read_csv(tmp_path / "1.csv")]


def test_the_model_of_a_wholly_labeled_pool_can_be_saved(select, tmp_path):
    select("1.csv", strategy="random", n=len(TEXTS))
    label(tmp_path / "1.csv", len(TEXTS))
    assert "no sheet was written" in select("2.csv", "--labeled", "1.csv", "--save-model", "tuned").output
    assert (tmp_path / "tuned/config.json").is_file()


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_plain_transformers_gives_the_outputs_of_predict(select, tmp_path, wordy_t5, engine):
    select("1.csv", strategy="random")
    label(tmp_path / "1.csv", 4)
    settings = ["--max-new-tokens", 30, "--learning-rate", 1e-4, "--epochs", 1, "--engine", engine]
    task = ["--prompt", "say this: {input}", "--column", "input=Text", "--model", wordy_t5]
    assert al4nlg("train", "--labeled", "1.csv", *task, *settings, "--output", "tuned").exit_code == 0
    assert al4nlg("predict", "tuned", "pool.csv", "--output", "out.csv").exit_code == 0
    rows = read_csv(tmp_path / "out.csv")
    tokenizer = transformers.AutoTokenizer.from_pretrained("tuned")
    inputs = tokenizer([f"say this: {row['Text']}" for row in rows], padding=True, return_tensors="pt")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("tuned")
    ids = model.generate(inputs.input_ids, attention_mask=inputs.attention_mask)
    assert ids.shape[1] == 1 + 30
    assert [row["output"] for row in rows] == [
        t.strip() for t in tokenizer.batch_decode(ids, skip_special_tokens=True)
    ]


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_the_callers_global_generators_are_untouched(select, tmp_path, wordy_t5, engine):
    def states():
        return random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    write_csv(tmp_path / "done.csv", [{"Text": TEXTS[0], "target": "the cat"}])
    before = states()
    library.select(
        "pool.csv", task="paraphrase", strategy="mc_dropout", n=2, model=wordy_t5, labeled=["done.csv"],
        columns={"input": "Text"}, output="1.xlsx", save_model="tuned", engine=engine, max_new_tokens=2,
    )  # fmt: skip
    assert states() == before


def test_text_that_the_model_cannot_read_is_refused_before_training(tmp_path, wordy_t5):
    labeled = ["--labeled", ROOT / "tests/fixtures/labeling/russian.csv", "--task", "summarization"]
    result = al4nlg("train", *labeled, "--model", wordy_t5, "--output", tmp_path / "tuned")
    assert ("multilingual model" in result.output, "Fine-tuning" in result.output) == (True, False)
    rows = [row["input"] for row in read_csv(labeled[1])]
    with pytest.raises(library.StudyError, match="multilingual model"):
        library.select(rows, task="summarization", strategy="coreset", n=1, model=wordy_t5)


def test_random_imports_no_heavy_library(select):
    script = (
        "import sys; from al4nlg.cli import main; main(sys.argv[1:], standalone_mode=False);"
        "assert not {'torch', 'transformers', 'pandas', 'scipy'} & sys.modules.keys()"
    )
    arguments = ["select", "pool.csv", "--prompt", "{Text}", "--n", "2", "--output", "1.csv"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
