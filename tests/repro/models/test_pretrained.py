"""Checkpoints as they are found in the wild."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import al4nlg
from repro.errors import ModelError
from repro.models.checkpoints import fetch_checkpoint
from repro.models.learner import EngineSettings, Training
from repro.models.pretrained import load_generator
from repro.models.reference import ReferenceLearner
from repro.models.tokens import Codec
from tests.support.architectures import bart, edit_config, global_states, led, marian, mbart50, pegasus
from tests.support.encoders import tiny_roberta
from tests.support.manual import blocks
from tests.support.tiny_models import prompts_of, sentences, tiny_gpt2, tiny_t5
from tests.support.workbench import ROOT

SETTINGS = EngineSettings(max_input_tokens=40, max_new_tokens=4, training=Training(epochs=1))
TEXTS = sentences(4, np.random.default_rng(0))
PROMPTS = prompts_of(TEXTS)


def store_only(folder, keep):
    """Replace a checkpoint's weights by a safetensors file that has the names for which `keep` holds."""
    weights = load_generator(fetch_checkpoint(str(folder))).state_dict()
    kept = {name: weight.clone() for name, weight in weights.items() if keep(name)}
    for old in ("pytorch_model.bin", "model.safetensors"):
        (folder / old).unlink(missing_ok=True)
    save_file(kept, folder / "model.safetensors", {"format": "pt"})
    return weights, fetch_checkpoint(str(folder))


TIED = {"model.shared.weight", "model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight"}


@pytest.mark.parametrize("stored", sorted(TIED))
def test_a_tied_embedding_may_be_stored_under_any_of_its_names(tmp_path, stored):
    bart(tmp_path)
    whole, checkpoint = store_only(tmp_path, lambda name: name not in {*TIED, "lm_head.weight"} - {stored})
    torch.testing.assert_close(load_generator(checkpoint).state_dict(), whole, rtol=0, atol=0)


@pytest.mark.parametrize("lost", [{*TIED, "lm_head.weight"}, {"model.decoder.layers.0.fc1.weight"}])
def test_weights_that_are_really_missing_are_named(tmp_path, lost):
    bart(tmp_path)
    _, checkpoint = store_only(tmp_path, lambda name: name not in lost)
    with pytest.raises(ModelError, match=f"not a complete model: its files lack ({'|'.join(lost)})"):
        load_generator(checkpoint)


def test_a_separate_head_that_is_missing_is_not_invented(tmp_path):
    tiny_t5(tmp_path)
    _, checkpoint = store_only(tmp_path, lambda name: name != "lm_head.weight")
    with pytest.raises(ModelError, match=r"its files lack lm_head\.weight"):
        load_generator(checkpoint)


def test_an_encoder_is_not_taken_for_a_language_model(tmp_path):
    with pytest.raises(ModelError, match="not a seq2seq or causal language model"):
        load_generator(fetch_checkpoint(tiny_roberta(tmp_path)))


@pytest.mark.parametrize("kept", [(), ("tokenizer_config.json",)])
def test_a_folder_without_a_vocabulary_is_refused(t5, tmp_path, kept):
    for name in ("config.json", "pytorch_model.bin", *kept):
        shutil.copy(t5.folder / name, tmp_path)
    with pytest.raises(ModelError, match=r"no tokenizer files.*tokenizer\.json.*spiece\.model"):
        Codec(fetch_checkpoint(str(tmp_path)), EngineSettings(max_input_tokens=40))


def test_only_an_unknown_architecture_is_blamed_on_the_architecture(tmp_path):
    checkpoint = tiny_t5(tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"cut short")
    with pytest.raises(ModelError, match=r"files in .* are complete") as refusal:
        load_generator(checkpoint)
    assert "rchitecture" not in str(refusal.value).replace(str(tmp_path), "")
    with pytest.raises(ModelError, match="does not know the architecture 'next-year'"):
        Codec(edit_config(tmp_path, model_type="next-year"), EngineSettings(max_input_tokens=40))


def test_marians_targets_go_through_the_target_tokenizer(tmp_path):
    codec = Codec(marian(tmp_path), EngineSettings(max_input_tokens=40))
    (labels,) = codec.encode_targets(["horse"])
    assert codec.tokenizer.convert_ids_to_tokens(labels) == ["▁horse", "</s>"]
    assert len(codec.tokenizer("horse").input_ids) > 2


@pytest.mark.parametrize(("saved", "used"), [("de_DE", "de_DE"), (None, "en_XX")])
def test_mbarts_targets_start_with_the_target_language(tmp_path, saved, used):
    codec = Codec(mbart50(tmp_path, tgt_lang=saved), EngineSettings(max_input_tokens=40))
    (labels,), (inputs,) = codec.encode_targets(["cat " * 100]), codec.encode_prompts(PROMPTS[:1])
    assert codec.tokenizer.convert_ids_to_tokens([inputs[0], labels[0], labels[-1]]) == [
        "en_XX",
        used,
        "</s>",
    ]


@pytest.mark.filterwarnings("ignore")
def test_the_manuals_way_to_set_mbarts_languages_works(tmp_path, monkeypatch):
    (base := tmp_path / "facebook/mbart-large-50").mkdir(parents=True)  # a folder wins over the Hub's name
    mbart50(base, tgt_lang=None)
    monkeypatch.chdir(tmp_path)
    exec(next(code for _, code in blocks(ROOT / "docs/models.md") if "tgt_lang" in code), {})
    learner = ReferenceLearner(fetch_checkpoint("mbart-de-fr"), SETTINGS)
    inputs, labels = learner.codec.encode_prompts(PROMPTS[:1]), learner.codec.encode_targets(["cat"])
    firsts = [inputs[0][0], labels[0][0], learner._generate(inputs)[0][0]]
    assert learner.codec.tokenizer.convert_ids_to_tokens(firsts) == ["de_DE", "fr_XX", "fr_XX"]


@pytest.mark.parametrize(
    ("build", "limits", "advice"),
    [
        (
            lambda f: pegasus(f, 60),
            (512, 64),
            "max_input_tokens from 512 to 60 and max_new_tokens from 64 to 60",
        ),
        (lambda f: pegasus(f, 60), (60, 64), "max_new_tokens from 64 to 60"),
        (lambda f: led(f, 44, 16), (512, 16), "max_input_tokens from 512 to 40"),
        (lambda f: led(f, 48, 16), (48, 64), "max_new_tokens from 64 to 16"),
    ],
)
def test_the_limit_at_fault_is_named_and_the_advice_works(tmp_path, build, limits, advice):
    checkpoint = build(tmp_path)
    settings = dict(zip(("max_input_tokens", "max_new_tokens"), limits, strict=True))
    with pytest.raises(ModelError, match=f"lower {advice}$"):
        ReferenceLearner(checkpoint, EngineSettings(**settings))
    settings |= {words[0]: int(words[-1]) for words in map(str.split, advice.split(" and "))}
    learner = ReferenceLearner(checkpoint, EngineSettings(**settings, training=Training(epochs=1)))
    learner.fit(prompts_of(["cat " * 600]), ["dog " * 600], seed=0)
    learner.model.final_logits_bias[0, learner.stops] = -1e4
    assert learner.generate(prompts_of(["cat " * 600]))[0].hit_limit


def test_a_causal_models_target_is_cut_to_the_positions_that_the_prompt_leaves(tmp_path):
    codec = Codec(tiny_gpt2(tmp_path), EngineSettings(max_input_tokens=1000))
    (labels,) = codec.encode_targets(["cat " * 100])
    assert (len(labels), labels[-1]) == (24, codec.tokenizer.eos_token_id)


@pytest.mark.parametrize("setting", [{"gradient_checkpointing": True}, {"decoder_layerdrop": 0.5}])
def test_training_settings_that_break_the_cache_do_not_stop_mc_dropout(tmp_path, setting):
    bart(tmp_path, decoder_layers=3)
    learner = ReferenceLearner(edit_config(tmp_path, **setting), SETTINGS)
    learner.fit(PROMPTS, TEXTS, seed=0)
    samples = learner.dropout_samples(PROMPTS, 3, seed=0)
    assert any(len(set(texts)) > 1 for texts in samples)
    assert learner.model.get_decoder().layerdrop == setting.get("decoder_layerdrop", 0)


def test_layer_drop_in_training_follows_the_seed(tmp_path):
    learner = ReferenceLearner(bart(tmp_path, decoder_layers=6, decoder_layerdrop=0.5), SETTINGS)
    trained = []
    for _ in range(2):
        learner.fit(PROMPTS, TEXTS, seed=0)
        trained.append(torch.cat([weight.detach().flatten() for weight in learner.model.parameters()]))
    assert torch.equal(*trained)


@pytest.mark.slow
@pytest.mark.parametrize("build", [tiny_t5, bart])
def test_select_leaves_the_callers_generators_alone(tmp_path, build):
    (model := tmp_path / "model").mkdir()
    build(model)
    rows = [{"input": text, "target": "cat" * (row < 2)} for row, text in enumerate(TEXTS)]
    (pool := tmp_path / "pool.jsonl").write_text("\n".join(map(json.dumps, rows)))
    before = global_states()
    picks = al4nlg.select(
        pool,
        task="paraphrase",
        strategy="mc_dropout",
        n=1,
        model=str(model),
        max_input_tokens=60,
        mc_passes=2,
    )
    assert len(picks) == 1
    assert global_states() == before
