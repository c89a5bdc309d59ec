import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
import transformers

from repro.errors import ModelError, SettingsError
from repro.models import formality
from repro.models.formality import (
    ClassifierTraining,
    FormalityClassifier,
    read_classifier_record,
    train_classifier,
)
from tests.support.encoders import tiny_deberta_v3, tiny_roberta
from tests.support.tiny_models import WORDS

QUICK = ClassifierTraining(epochs=5, batch_size=16, learning_rate=5e-3)
BRIEF = replace(QUICK, epochs=1, batch_size=64)


def toy_data():
    """Informal and formal sentences to train on, then to hold out. The two styles share no word."""
    rng = np.random.default_rng(0)
    styles = (WORDS[:8], WORDS[-8:])
    return [
        [" ".join(rng.choice(words, rng.integers(3, 9))) for _ in range(count)]
        for words, count in zip(styles * 2, (64, 64, 12, 8), strict=True)
    ]


def train(base, cache, training=BRIEF, data=None):
    return train_classifier(base, *(data or toy_data()), cache=cache, device="cpu", training=training)


def probabilities(folder, texts):
    return FormalityClassifier(folder, "cpu").formal_probabilities(texts)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_deberta_v3(tmp_path_factory.mktemp("deberta"))


@pytest.fixture(scope="module")
def trained(base, tmp_path_factory):
    return train(base, tmp_path_factory.mktemp("cache") / "new", QUICK)


def test_the_saved_classifier_tells_the_styles_apart(trained):
    _, _, informal, formal = toy_data()
    assert probabilities(trained, informal).max() < 0.5 < probabilities(trained, formal).min()


def test_the_record_says_how_it_was_made(base, trained):
    record = read_classifier_record(trained)
    assert record.pop("revision").startswith("sha256:")
    assert record.pop("key") in trained.name
    assert record.pop("weights") not in (trained / "classifier.json").read_text()  # so older ones have it too
    sizes = {"train_size": 128, "held_out_size": 20}
    assert record == {"format": 1, "base": base, "accuracy": 1.0, "hyperparameters": asdict(QUICK), **sizes}


def test_accuracy_is_that_of_the_held_out_sentences(base, tmp_path):
    informal, formal, held_informal, held_formal = toy_data()
    mislabeled = [informal, formal, held_informal[5:], held_formal + held_informal[:5]]
    assert read_classifier_record(train(base, tmp_path, QUICK, mislabeled))["accuracy"] == 0.75


def test_half_precision_weights_are_trained_in_fp32(trained):
    weights = next(FormalityClassifier(trained, "cpu")._loaded[0].parameters())
    assert not torch.equal(weights, weights.half().float())


def test_unseen_characters_keep_their_identity(trained):
    _, tokenize = FormalityClassifier(trained, "cpu")._loaded
    assert tokenize("") == [1, 2]
    assert tokenize("the 😀") != tokenize("the 😞")
    assert len(tokenize("cat " * 400)) == QUICK.max_tokens


@pytest.mark.skipif(not transformers.__version__.startswith("4."), reason="Transformers 5 loses bytes")
def test_tokens_are_those_of_debertas_own_tokenizer(base, trained):
    library = transformers.AutoTokenizer.from_pretrained(base, use_fast=False)
    _, tokenize = FormalityClassifier(trained, "cpu")._loaded
    for text in [
        "the cat sleeps",
        "  the  quiet river ",
        "",
        "The CAT, isn't it?",
        "crème… 😀",
        "cat " * 400,
    ]:
        assert tokenize(text) == library.encode(text, truncation=True, max_length=QUICK.max_tokens)


def test_another_architecture_can_be_the_base(tmp_path):
    folder = train(tiny_roberta(tmp_path), tmp_path / "cache", QUICK)
    _, _, informal, formal = toy_data()
    assert probabilities(folder, informal).max() < 0.5 < probabilities(folder, formal).min()


def test_a_probability_does_not_depend_on_the_batch(trained):
    classifier = FormalityClassifier(trained, "cpu")
    texts = ["the a", "", "quiet river " * 400, "crème 😀", "never under the hill today"]
    alone = [classifier.formal_probabilities([text])[0] for text in texts]
    assert classifier.formal_probabilities(texts) == pytest.approx(alone, abs=1e-5)


def test_nothing_loads_until_there_is_text(tmp_path):
    assert probabilities(tmp_path / "absent", []).shape == (0,)


def test_a_second_call_loads_no_model(base, trained, monkeypatch):
    monkeypatch.delattr(formality, "_load")
    assert train(base, trained.parent, QUICK) == trained


def test_other_weights_data_or_settings_get_another_folder(base, tmp_path):
    def halve(model):
        model.embeddings.word_embeddings.weight.data /= 2
        return model

    folders = [train(base, tmp_path), train(base, tmp_path, replace(BRIEF, seed=1))]
    folders.append(train(tiny_deberta_v3(tmp_path / "other", edit=halve), tmp_path))
    for part in range(4):
        data = toy_data()
        data[part][0] += " cat"
        folders.append(train(base, tmp_path, data=data))
    assert len(set(folders)) == 7


def test_training_is_repeatable_and_leaves_the_global_generator_alone(base, trained, tmp_path):
    torch.rand(1)
    before = torch.get_rng_state()
    texts = ["the quiet river", "never a cat"]
    assert np.array_equal(probabilities(train(base, tmp_path, QUICK), texts), probabilities(trained, texts))
    assert torch.equal(torch.get_rng_state(), before)


def test_two_launchers_train_once(base, tmp_path, caplog):
    with caplog.at_level("INFO", formality.__name__), ThreadPoolExecutor(2) as launchers:
        first, second = launchers.map(lambda _: train(base, tmp_path), range(2))
    assert first == second
    assert sum(message.startswith("Training") for message in caplog.messages) == 1


def test_a_stop_while_saving_leaves_no_classifier(base, tmp_path, monkeypatch):
    def stop(*paths):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", stop)
        with pytest.raises(KeyboardInterrupt):
            train(base, tmp_path)
    folder = train(base, tmp_path)
    assert 0 < probabilities(folder, ["a cat"])[0] < 1
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == [folder]


def test_a_loss_that_is_not_finite_is_an_error(tmp_path):
    def spoil(model):
        model.embeddings.LayerNorm.bias.data.fill_(torch.nan)
        return model

    with pytest.raises(ModelError, match="not finite at step 1"):
        train(tiny_deberta_v3(tmp_path / "base", edit=spoil), tmp_path / "cache")
    assert not any(path.is_dir() for path in (tmp_path / "cache").iterdir())


@pytest.mark.parametrize("part", range(4))
def test_both_styles_are_needed(base, tmp_path, part):
    data = toy_data()
    data[part] = []
    with pytest.raises(SettingsError, match="informal and formal"):
        train(base, tmp_path, data=data)


@pytest.mark.parametrize("content", [None, "{", '{"format": 2}'])
def test_an_unreadable_record_names_its_folder(tmp_path, content):
    if content:
        (tmp_path / "classifier.json").write_text(content)
    with pytest.raises(ModelError, match=f"{tmp_path.name}.*delete the folder"):
        read_classifier_record(tmp_path)


@pytest.mark.slow
def test_a_real_encoder_learns_formality(samples, tmp_path):
    """Yahoo Answers sentences, rated from -3 to 3 (Pavlick and Tetreault, 2016). None is near 0."""
    lines = (samples / "formality_scores/answers.tsv").read_text(encoding="utf-8").strip().split("\n")
    rows = [line.split("\t") for line in lines]
    informal = [row[3] for row in rows if float(row[0]) <= -1][:800]
    formal = [row[3] for row in rows if float(row[0]) >= 0.5][:800]
    data = [informal[200:], formal[200:], informal[:200], formal[:200]]
    training = ClassifierTraining(epochs=1, batch_size=8, learning_rate=1e-4, max_tokens=48)
    record = read_classifier_record(train("sentence-transformers/all-MiniLM-L6-v2", tmp_path, training, data))
    assert record["held_out_size"] == 400  # half of each style, so guessing gets 0.5
    assert record["accuracy"] > 0.8
