"""Log-probabilities, sampling, beam search and refilled batches, against the reference engine."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from repro.errors import ModelError, SettingsError
from repro.models.fast.decoder import Decoder
from repro.models.fast.decoding import entropy_and_log_prob
from repro.models.fast.learner import FastLearner
from repro.models.fast.model import T5
from repro.models.learner import EngineSettings
from tests.support.engines import both_engines
from tests.support.tiny_models import prompts_of, sentences

SETTINGS = EngineSettings(max_new_tokens=12)
PROMPTS = prompts_of(sentences(60, np.random.default_rng(0), longest=30))


def engines_that_stop(checkpoint, eagerness, settings=SETTINGS):
    """A larger row for EOS in the head makes outputs end sooner, and at many different steps."""
    fast, reference = both_engines(checkpoint, settings)
    fast.weights["head"][0, 0, 1] *= eagerness
    reference.model.lm_head.weight.data[1] *= eagerness
    return fast, reference


def test_log_probs_are_the_references(t5):
    fast, reference = both_engines(t5, SETTINGS)
    np.testing.assert_allclose(fast.log_probs(PROMPTS), reference.log_probs(PROMPTS), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("temperature", "batch_tokens"), [(1.0, None), (0.5, 200)])
def test_a_seed_gives_the_references_samples(t5, temperature, batch_tokens):
    fast, reference = both_engines(t5, replace(SETTINGS, batch_tokens=batch_tokens))
    samples = fast.sample(PROMPTS[:8], 3, seed=4, temperature=temperature)
    assert samples == reference.sample(PROMPTS[:8], 3, seed=4, temperature=temperature)
    assert len({text for texts in samples for text in texts}) > 8
    assert fast.sample(PROMPTS[:2], 3, seed=5, temperature=temperature) != samples[:2]


@pytest.mark.parametrize(("count", "temperature"), [(0, 1.0), (2, 0.0)])
def test_sampling_refuses_what_the_reference_refuses(t5, count, temperature):
    with pytest.raises(SettingsError, match="sample needs"):
        FastLearner(t5, SETTINGS).sample(PROMPTS[:2], count, seed=0, temperature=temperature)


@pytest.mark.parametrize(("beams", "limit", "eagerness"), [(2, 12, 1), (4, 5, 1), (3, 8, -1), (5, 1, 1)])
def test_beam_search_is_transformers_own(t5, beams, limit, eagerness):
    fast, reference = engines_that_stop(t5, eagerness, replace(SETTINGS, max_new_tokens=limit))
    outputs = fast.beam_search(PROMPTS, beams)
    assert outputs == reference.beam_search(PROMPTS, beams)
    assert limit == 1 or outputs != fast.generate(PROMPTS)


def test_beam_search_does_not_depend_on_the_batch_size(t5):
    whole, parts = (FastLearner(t5, replace(SETTINGS, batch_tokens=size)) for size in (None, 200))
    assert whole.beam_search(PROMPTS[:9], 3) == parts.beam_search(PROMPTS[:9], 3)
    assert whole.beam_search(PROMPTS[:9], 1) == whole.generate(PROMPTS[:9])


def test_no_prompts_give_no_results(t5):
    fast = FastLearner(t5, SETTINGS)
    assert fast.beam_search([], 2) == fast.sample([], 2, seed=0) == fast.log_probs([]).tolist() == []


def test_numbers_that_are_not_finite_are_errors(t5):
    fast = FastLearner(t5, SETTINGS)
    fast.weights["head"][0, 0, 5] = torch.nan
    for call in (fast.log_probs, lambda p: fast.beam_search(p, 2), lambda p: fast.sample(p, 2, seed=0)):
        with pytest.raises(ModelError, match="output is not finite"):
            call(PROMPTS[:2])


def test_the_clean_up_of_spaces_can_be_turned_off(t5):
    fast = FastLearner(t5, SETTINGS)
    tokens = [ids[:-1] for ids in fast.codec.encode_targets(["the cat sits ."])]
    assert fast.codec.outputs(tokens)[0].text == "the cat sits."
    fast.configure(replace(SETTINGS, clean_up_spaces=False))
    assert fast.codec.outputs(tokens)[0].text == "the cat sits ."


def test_a_prompt_is_encoded_once_for_all_its_samples_but_not_under_dropout(t5, monkeypatch):
    encoded, encode = [], T5.encoder_states
    monkeypatch.setattr(T5, "encoder_states", lambda model, rows: encoded.extend(rows) or encode(model, rows))
    fast = FastLearner(t5, replace(SETTINGS, max_new_tokens=1))
    fast.sample(PROMPTS[:3], 4, seed=0)
    assert len(encoded) == 3
    fast.dropout_samples(PROMPTS[:3] * 2, 2, seed=0)
    assert len(encoded) == 3 + 12


def test_refilled_batches_take_fewer_steps_and_give_the_references_results(t5, monkeypatch):
    fast, reference = engines_that_stop(t5, 1, EngineSettings(max_new_tokens=24, batch_tokens=300))
    reference.batch_tokens, steps, step = 4096, [], Decoder.step

    def counted(batch, tokens):
        steps.append(fast.sizes.share(batch.lengths, 24))
        return step(batch, tokens)

    monkeypatch.setattr(Decoder, "step", counted)
    assert fast.generate(PROMPTS) == reference.generate(PROMPTS)
    taken, inputs = len(steps), fast.codec.encode_prompts(PROMPTS)
    np.testing.assert_allclose(fast.entropies(PROMPTS), reference.entropies(PROMPTS), atol=1e-4)
    lengths = [min(len(ids) + 1, 24) for ids in reference._generate(inputs)]
    batches = fast.sizes.batches([len(ids) for ids in inputs], 24)
    assert taken < 0.8 * sum(max(lengths[row] for row in rows) for rows in batches)
    assert max(steps) <= 1


def test_entropy_and_log_probability_are_those_of_the_softmax():
    logits = 5 * torch.randn(4, 50, generator=torch.Generator().manual_seed(0))
    expected = torch.special.entr(logits.softmax(-1)).sum(-1), logits.log_softmax(-1).amax(-1)
    torch.testing.assert_close(entropy_and_log_prob(logits, logits.amax(-1)), expected)
