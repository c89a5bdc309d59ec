"""Whatever is trained on survives encoding and decoding."""

import unicodedata
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.tasks import Prompt
from repro.models.engines import load_learner
from repro.models.learner import EngineSettings, Training
from repro.models.tokens import Codec
from tests.support.architectures import byt5, byte_gpt2, mt5
from tests.support.tiny_models import WORDS, prompts_of, tiny_gpt2, tiny_t5

VERBATIM = EngineSettings(max_input_tokens=400, max_new_tokens=8, verbatim=True, clean_up_spaces=False)
FRAGMENTS = [
    "cat",
    "Dog",
    " ",
    "  ",
    "\n",
    "\t",
    "\xa0",
    ".",
    " .",
    "'s",
    "{",
    "}",
    "<",
    "\\",
    "ñ",
    "n\u0303",
]
FRAGMENTS += ["⁶", "…", "ﬁ", "▁", "🙂", "\u0301", "\u200b", "</s>", "<s>", "<pad>", "<unk>", "<extra_id_0>"]
EVERYDAY = st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join)
ANY = st.text(max_size=12) | st.text("a \n\ufdd0\U000f7d80\0", max_size=6) | EVERYDAY
MODELS = {"T5": tiny_t5, "bare mT5": mt5, "ByT5": byt5, "GPT-2": byte_gpt2, "lossy causal": tiny_gpt2}


def labels_of(texts):
    return st.lists(texts.map(str.strip).filter(bool), min_size=1, max_size=8)


def composed(texts):
    return [unicodedata.normalize("NFC", text) for text in texts]


@pytest.fixture(scope="module")
def codecs(tmp_path_factory, flan_t5_small):
    built = {name: build(tmp_path_factory.mktemp("model")) for name, build in MODELS.items()}
    return {name: Codec(each, VERBATIM) for name, each in (built | {"FLAN-T5": flan_t5_small}).items()}


@pytest.mark.filterwarnings("ignore:This sequence already has")
@pytest.mark.parametrize("model", MODELS)
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(labels=labels_of(ANY))
def test_any_label_is_returned_whole_or_named_as_damaged(codecs, model, labels):
    codec = codecs[model]
    _, trained_on = codec.training_ids(prompts_of(labels), labels)
    damaged = codec.damaged(labels)
    assert composed(codec.decode(trained_on)) == composed(label for label in labels if label not in damaged)
    stop = codec.tokenizer.eos_token_id
    assert all(ids.index(stop) == len(ids) - 1 for ids in trained_on)


@pytest.mark.parametrize("model", ["FLAN-T5", "T5", "GPT-2"])
@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(labels=labels_of(EVERYDAY))
def test_code_accents_and_white_space_are_never_damaged(codecs, model, labels):
    codecs[model].learn(labels)
    assert codecs[model].damaged(labels) == {}


def test_other_text_keeps_its_tokens_and_a_word_after_a_line_break_its_usual_ones(codecs, flan_t5_small):
    codec, stock = codecs["FLAN-T5"], Codec(flan_t5_small, EngineSettings())
    codec.learn(["{ñ}\n  x"])
    plain = ["The café's 2nd “offer”: 10% off…", "tab\tand 東京"]
    assert codec.encode_targets(plain) == stock.encode_targets(plain)
    (first, line_break, *rest), (usual,) = (
        *codec.encode_targets(["first\nsecond"]),
        stock.encode_targets(["first second"]),
    )
    assert ([first, *rest], line_break >= 32128) == (usual, True)


@pytest.mark.parametrize("model", ["FLAN-T5", "GPT-2"])
def test_a_special_token_in_a_prompt_is_text_unless_the_template_has_it(codecs, model):
    codec = Codec(codecs[model].checkpoint, VERBATIM)
    stop, prompts = codec.tokenizer.eos_token_id, [Prompt("a </s> ", "b </s> c", " d")]
    (own,), (ids,) = codec.encode_prompts([Prompt("", "a", "")]), codec.encode_prompts(prompts)
    assert ids.count(stop) == own.count(stop)
    codec = Codec(codec.checkpoint, replace(VERBATIM, template="a </s> {input} d"))
    assert codec.encode_prompts(prompts)[0].count(stop) == own.count(stop) + 1


@pytest.mark.parametrize("model", ["T5", "GPT-2"])
def test_a_cut_target_does_not_teach_stopping(codecs, model):
    codec = Codec(codecs[model].checkpoint, replace(VERBATIM, max_input_tokens=20))
    short, long = codec.encode_targets(["cat", "cat " * 50])
    assert (short[-1], len(long)) == (codec.tokenizer.eos_token_id, 20)
    assert codec.tokenizer.eos_token_id not in long


@pytest.mark.parametrize(
    ("labels", "keep_limit", "expected"),
    [
        ([], False, (8, True)),
        (["cat, dog."], False, (8, True)),
        (["cat", "find . -name"], True, (8, False)),
        (["cat " * 19], False, (30, True)),
        (["cat " * 19], True, (8, True)),
        (["cat " * 999], False, (400, True)),
    ],
)
def test_the_limit_and_the_clean_up_follow_the_labels(t5, labels, keep_limit, expected):
    codec = Codec(t5, replace(VERBATIM, clean_up_spaces=True))
    codec.follow(labels, keep_limit=keep_limit)
    assert (codec.settings.max_new_tokens, codec.settings.clean_up_spaces) == expected


@pytest.mark.parametrize("tied", [False, True])
def test_the_engines_learn_new_characters_alike_and_forget_them_with_the_labels(tmp_path, tied):
    checkpoint, prompts = tiny_t5(tmp_path, tied=tied, dropout=0.0), prompts_of(["cat {", "dog ^", "ñ"])
    trained = replace(VERBATIM, training=Training(epochs=2, learning_rate=0.01))
    results = []
    for engine in ("fast", "reference"):
        learner = load_learner(engine, checkpoint, trained)
        untouched = learner.entropies(prompts)
        learner.fit(prompts, ["a\nb", "é", "x"], seed=0)
        learner.fit(prompts, ["{a}", "^", "ñ"], seed=0)
        results.append(learner.entropies(prompts))
        learner.fit([], [], seed=0)
        assert np.array_equal(learner.entropies(prompts), untouched)
    np.testing.assert_allclose(*results, rtol=1e-3)


def test_new_characters_do_not_drown_the_words_of_a_tied_head(tmp_path):
    learner, prompts = load_learner("reference", tiny_t5(tmp_path, tied=True), VERBATIM), prompts_of(WORDS)
    with torch.no_grad():  # as in T5 Small, the decoder's states are large where embeddings hardly vary
        learner.model.shared.weight[:, 0] = 0
        learner.model.decoder.final_layer_norm.weight[0] = 1_000
    before = learner.generate(prompts)
    learner.codec.learn(["{ñ} … <^>"])
    learner.codec.alphabet.resize(learner.model)
    assert learner.generate(prompts) == before


def test_a_saved_model_can_be_given_more_characters(t5, tmp_path):
    learner = load_learner("fast", t5, VERBATIM)
    learner.fit(prompts_of(["cat"]), ["{a}\nb"], seed=0)
    learner.save(tmp_path)
    codec, labels = Codec(replace(t5, folder=tmp_path), VERBATIM), ["{ñ}\n  b\t⁶ \n" + "c"]
    codec.learn(labels)
    assert (codec.alphabet.characters, codec.damaged(labels)) == (("\t", " ", "ñ", "⁶"), {})


def test_a_causal_models_beams_do_not_depend_on_the_batch(tmp_path):
    checkpoint = tiny_gpt2(tmp_path)
    learner = load_learner("reference", checkpoint, EngineSettings(max_input_tokens=60, max_new_tokens=6))
    with torch.no_grad():
        learner.model.lm_head.weight[1] *= 4  # some outputs then end early, and the length penalty decides
    prompts = [Prompt("", text, "") for text in (*WORDS[:8], "cat " * 40)]
    assert learner.beam_search(prompts, 3) == [learner.beam_search([prompt], 3)[0] for prompt in prompts]
