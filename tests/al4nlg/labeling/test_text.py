"""Text in is text out: from a file of labels, through `train`, to `predict` and plain Transformers."""

import json
import random
import re
from pathlib import Path

import pytest
import transformers

from al4nlg import Session
from repro.errors import ModelError
from tests.support.architectures import byte_gpt2
from tests.support.table_files import fill, load, save
from tests.support.tiny_models import WORDS, tiny_gpt2, tiny_t5
from tests.support.workbench import ROOT, al4nlg, read_csv

pytestmark = pytest.mark.slow

CASES = ROOT / "tests/fixtures/cases"
PROMPT = ["--prompt", "Write: {input}"]
FRAGMENTS = ["rm", "cat", " ", "  ", "\n", "\t", " .", ",", "{", "}", "<", "ñ", "⁶", "🙂", "</s>", "<pad>"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def succeeds(*arguments):
    result = al4nlg(*arguments, "--device", "cpu")
    assert result.exit_code == 0, result.output
    return result.output


def predictions(file, *options):
    succeeds("predict", "saved", file, "--output", "out.jsonl", *options)
    rows = [json.loads(line) for line in Path("out.jsonl").read_text("utf-8").splitlines()]
    Path("out.jsonl").unlink()
    return rows


def in_plain_transformers(text):
    """As the manual does it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("saved")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("saved")
    recipe = json.loads(Path("saved/al4nlg.json").read_bytes())
    ids = model.generate(**tokenizer(recipe["prompt"].replace("{input}", text), return_tensors="pt"))[0]
    return tokenizer.decode(
        ids, skip_special_tokens=True, clean_up_tokenization_spaces=recipe["clean_up_spaces"]
    )


def test_flan_t5_small_returns_the_commands_that_it_has_learned():
    training = ["--model", "google/flan-t5-small", "--epochs", 40, "--learning-rate", 1e-3]
    succeeds("train", "--labeled", CASES / "commands.csv", *PROMPT, *training, "--output", "saved")
    rows = predictions(CASES / "commands.csv")
    assert [row["output"] for row in rows] == [row["target"] for row in read_csv(CASES / "commands.csv")]
    assert {row["output_note"] for row in rows} == {""}
    assert [in_plain_transformers(row["input"]) for row in rows[3:]] == [row["target"] for row in rows[3:]]


@pytest.mark.parametrize(
    ("build", "engine", "seed"), [(tiny_t5, "fast", 0), (tiny_t5, "reference", 1), (byte_gpt2, None, 2)]
)
def test_a_model_that_has_learned_random_labels_returns_them_whole(tmp_path, build, engine, seed):
    rng = random.Random(seed)
    labels = {word: f"x{''.join(rng.choices(FRAGMENTS, k=5))}y" for word in WORDS[:4]}
    rows = [{"input": text, "target": label} for text, label in labels.items()]
    (tmp_path / "model").mkdir()
    model = build(tmp_path / "model")
    # With dropout, whether a repeated character is counted right depends on the processor's rounding.
    config = {key: 0.0 if re.search("dropout|pdrop", key) else value for key, value in model.config.items()}
    (model.folder / "config.json").write_text(json.dumps(config))
    session = Session(
        prompt="{input}", model=model.name, engine=engine, labeled=rows, epochs=200, learning_rate=0.005
    )
    session.save("saved")
    assert session.predict([*labels]) == Session.load("saved").predict([*labels]) == [*labels.values()]


@pytest.mark.parametrize("name", ["spanish.csv", "commands-chat.csv"])
def test_flan_t5_can_write_every_label(flan_t5_small, name, caplog):
    codec = Session(prompt="{input}", labeled=CASES / name)._model.codec
    labels = [row["target"] for row in read_csv(CASES / name)]
    assert (codec.decode(codec.encode_targets(labels)), caplog.text) == (labels, "")


@pytest.mark.parametrize("plain_rows", [2, 19])
def test_a_label_that_the_model_cannot_write_is_left_out_if_it_is_rare_and_else_refused(
    tmp_path, plain_rows, caplog
):
    rows = [{"id": word, "input": word, "target": word} for word in WORDS[:plain_rows]]
    odd = {"id": "odd", "input": "zebra", "target": "the {cat}"}
    session = Session(prompt="{input}", model=tiny_gpt2(tmp_path / "model").name, labeled=[*rows, odd])
    named = r"in odd, 'the {cat}' becomes 'the cat'"
    if plain_rows == 2:
        with pytest.raises(
            ModelError, match=f"cannot write 1 of 3 labels .{named}.. Choose a model that can"
        ):
            session.save("saved")
        return
    session.save("saved")
    assert f"cannot write 1 of 20 labels, which are not trained on ({named})" in caplog.text


def test_the_output_limit_follows_the_labels_unless_it_is_given(t5):
    train = ["train", "--labeled", CASES / "long-labels.csv", "--task", "formality", "--model", t5.name]
    tokens = len(
        transformers.AutoTokenizer.from_pretrained(t5.folder)(load(CASES / "long-labels.csv")[1][1]).input_ids
    )
    succeeds(*train, "--max-input-tokens", 2000, "--output", "saved")
    succeeds(*train, "--max-new-tokens", 9, "--output", "given")
    follows, given = (json.loads(Path(name, "al4nlg.json").read_bytes()) for name in ("saved", "given"))
    assert (follows["max_new_tokens"] > tokens > 64, given["max_new_tokens"]) == (True, 9)
    assert transformers.GenerationConfig.from_pretrained("saved").max_new_tokens == follows["max_new_tokens"]


def test_a_session_makes_room_for_a_longer_label_that_comes_later(t5):
    session = Session(["cat", "dog"], task="formality", model=t5.name, epochs=1)
    (first,) = session.select(1, drafts=True)
    session.label({first.id: "cat " * 99})
    session.save("saved")
    assert transformers.GenerationConfig.from_pretrained("saved").max_new_tokens == 150


def test_a_saved_model_keeps_the_decoding_of_its_labels_as_the_base_of_another(t5):
    settings = {"task": "formality", "epochs": 1}
    Session(model=t5.name, labeled=[{"input": "cat", "target": "dog . " * 50}], **settings).save("saved")
    Session(model="saved", labeled=[{"input": "dog", "target": "cat"}], **settings).save("further")
    first, further = (json.loads(Path(name, "al4nlg.json").read_bytes()) for name in ("saved", "further"))
    assert (further["max_new_tokens"], further["clean_up_spaces"]) == (first["max_new_tokens"], False)
    assert first["max_new_tokens"] > 64


@pytest.mark.parametrize(("changes", "limit"), [({}, 150), ({"max_new_tokens": 9}, 9)])
def test_a_loaded_model_makes_room_for_longer_labels_unless_a_limit_is_given(t5, changes, limit):
    Session(task="formality", model=t5.name, labeled=[{"input": "cat", "target": "dog"}]).save("saved")
    Session.load("saved", labeled=[{"input": "dog", "target": "cat " * 99}], **changes).save("further")
    assert transformers.GenerationConfig.from_pretrained("further").max_new_tokens == limit


def test_predict_marks_each_row_whose_output_may_be_incomplete(wordy_t5):
    Session(prompt="{input}", model=wordy_t5, labeled=[{"input": "cat", "target": "dog"}]).save("saved")
    texts = [*(f"cat {n}" for n in range(1000)), "cat " * 50, "cat € dog", ""]
    save(Path("new.csv"), [["n", "input"], *([n, text] for n, text in enumerate(texts))])
    short, long = (predictions("new.csv", "--max-new-tokens", n, "--max-input-tokens", 20) for n in (2, 3))
    notes = {
        (row["output"] != more["output"], row["output_note"])
        for row, more in zip(short[:1000], long, strict=False)
    }
    assert {(True, "The output was cut at 2 tokens."), (False, "")} <= notes
    assert (True, "") not in notes
    assert "The input was shortened to 20 tokens." in short[1000]["output_note"]
    assert "The input has characters that the model cannot read." in short[1001]["output_note"]
    assert short[1002]["output_note"] == "The row has no text."


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "jsonl"])
def test_a_draft_that_was_cut_is_marked_in_its_sheet(suffix, tmp_path, monkeypatch):
    sheet, options = Path(f"1.{suffix}"), [CASES / "long-mail.csv", "--task", "formality"]
    select = ["select", *options, "--n", 1, "--drafts", "--max-new-tokens", 8, "--output", sheet]
    succeeds(*select)
    monkeypatch.setenv("AL4NLG_CACHE", str(tmp_path / "another cache"))
    succeeds(*select)  # the sheet is still known to be untouched
    header, row = load(sheet)
    assert row[header.index("draft_note")] == "The output was cut at 8 tokens."
    assert Session(CASES / "long-mail.csv", task="formality", labeled=fill(sheet, ["Done."])).labeled


def test_label_studio_shows_that_a_draft_was_cut():
    options = ["--task", "formality", "--n", 1, "--drafts", "--max-new-tokens", 8, "--output", "1.json"]
    succeeds("select", CASES / "long-mail.csv", *options)
    (task,) = json.loads(Path("1.json").read_bytes())
    assert task["data"]["draft_note"] == "The output was cut at 8 tokens."
    assert 'value="$draft_note"' in Path("1.xml").read_text()
