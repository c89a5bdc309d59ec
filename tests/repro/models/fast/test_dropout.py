"""Every dropout site of T5 is live at its rate, with masks that are independent."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import pytest
import torch
from torch.nn import functional

from repro.errors import ModelError
from repro.models.fast import learner as fast_learner
from repro.models.fast.kernels import _has_onednn, seeded_dropout
from repro.models.fast.learner import FastLearner
from repro.models.learner import EngineSettings, Training
from repro.models.reference import ReferenceLearner
from tests.support.engines import distance
from tests.support.tiny_models import prompts_of, sentences, tiny_t5

SETTINGS = EngineSettings(max_new_tokens=5, training=Training(epochs=1))
PROMPTS = prompts_of(sentences(6, np.random.default_rng(0)))
TARGETS = sentences(6, np.random.default_rng(1))
ENCODER_SITES, DECODER_SITES = 2 + 2 * 4, 2 + 2 * 6  # the input, the output, and those of two layers


def replace_masks(monkeypatch, drop):
    """Make both engines call `drop(x, rate)` in place of drawing a mask."""
    monkeypatch.setattr(functional, "dropout", lambda x, p, training, *_: drop(x, p) if training else x)
    monkeypatch.setattr("repro.models.fast.kernels._drop", lambda x, rate, source: drop(x, rate))


def unfused_reference(checkpoint):
    """Transformers 5 would draw attention's masks inside a fused kernel, out of a test's reach."""
    reference = ReferenceLearner(checkpoint, SETTINGS)
    for part in (reference.model.encoder, reference.model.decoder):
        part.config._attn_implementation = "eager"
    return reference


class PatternedMasks:
    """Each site has a mask of its own along the last axis, so a missing or misplaced site shows."""

    def __init__(self):
        self.rates = []

    def __call__(self, x, rate):
        site = len(self.rates)
        self.rates.append(rate)
        return x * (torch.rand(512, generator=torch.Generator().manual_seed(site)) > 0.2)[: x.shape[-1]]


@pytest.mark.parametrize("gated", [True, False])
def test_with_the_same_masks_training_gives_the_references_weights(tmp_path, monkeypatch, gated):
    checkpoint = tiny_t5(tmp_path, gated=gated, dropout=0.25)
    fast, reference = FastLearner(checkpoint, SETTINGS), unfused_reference(checkpoint)
    for learner in (fast, reference):
        replace_masks(monkeypatch, masks := PatternedMasks())
        learner.fit(PROMPTS, TARGETS, seed=0)
        assert masks.rates == [0.25] * (ENCODER_SITES + DECODER_SITES)
    assert distance(fast, reference.model) < 1e-5 < distance(fast, fast.base)


def test_with_the_same_masks_decoding_gives_the_references_tokens(t5, monkeypatch):
    fast, reference = FastLearner(t5, SETTINGS), unfused_reference(t5)
    results = []
    for decode in (
        lambda: [texts[0] for texts in fast.dropout_samples(PROMPTS, 1, seed=0)],
        lambda: reference.model.train() and [output.text for output in reference.generate(PROMPTS)],
    ):
        replace_masks(monkeypatch, masks := PatternedMasks())
        results.append(decode())
        assert masks.rates == [0.1] * (ENCODER_SITES + SETTINGS.max_new_tokens * DECODER_SITES)
    assert results[0] == results[1] != [output.text for output in fast.generate(PROMPTS)]


def test_each_pass_has_its_own_masks_at_every_site(t5, monkeypatch):
    from repro.models.fast.kernels import _drop

    passes, sites = 40, []

    def watched(x, rate, source):
        mask = _drop(torch.ones_like(x), rate, source)
        sites.append((mask == 0).reshape(passes, -1).numpy())
        return x * mask

    monkeypatch.setattr("repro.models.fast.kernels._drop", watched)
    FastLearner(t5, replace(SETTINGS, max_new_tokens=1)).dropout_samples(PROMPTS[:1], passes, seed=0)
    assert len(sites) == ENCODER_SITES + DECODER_SITES
    for dropped in sites:
        in_two_passes = dropped[::2] & dropped[1::2]
        assert dropped.mean() == pytest.approx(0.1, abs=4 * (0.09 / dropped.size) ** 0.5)
        assert in_two_passes.mean() == pytest.approx(0.01, abs=4 * (0.0099 / in_two_passes.size) ** 0.5)


@pytest.mark.parametrize("rate", [0.1, 0.37])
@pytest.mark.parametrize("by_column", [False, True])
def test_masks_have_the_rate_and_scale_and_no_correlation(rate, by_column):
    x = torch.ones(1999, 1001).T if by_column else torch.ones(1001, 1999)
    with seeded_dropout(rate, 0, "cpu") as drop:
        first, second = drop(x).numpy(), drop(x).numpy()
    assert np.unique(first) == pytest.approx([0, 1 / (1 - rate)])
    first, second = first == 0, second == 0
    assert first.mean() == pytest.approx(rate, abs=1e-3)
    for both in (first & second, first[1:] & first[:-1], first[:, 1:] & first[:, :-1]):
        assert both.mean() == pytest.approx(rate**2, abs=1e-3)


def test_samples_depend_on_the_seed_alone_and_dropout_never_stays_on(t5, monkeypatch):
    learner = FastLearner(t5, SETTINGS)
    before, global_state = learner.generate(PROMPTS), torch.get_rng_state()
    samples = learner.dropout_samples(PROMPTS, 3, seed=1)
    assert [len(texts) for texts in samples] == [3] * len(PROMPTS)
    assert any(len(set(texts)) > 1 for texts in samples)
    assert samples != learner.dropout_samples(PROMPTS, 3, seed=2)
    with monkeypatch.context() as patch:
        patch.setattr(fast_learner, "decode", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            learner.dropout_samples(PROMPTS, 3, seed=1)
    assert learner.generate(PROMPTS) == before
    assert learner.dropout_samples(PROMPTS, 3, seed=1) == samples
    assert torch.equal(torch.get_rng_state(), global_state)


@pytest.mark.skipif(not _has_onednn(), reason="the order of the masks follows the layout of x86's products")
@pytest.mark.parametrize(("longest", "checksum"), [(12, 637389554), (90, 919905441)])
def test_a_seed_gives_the_training_masks_of_the_first_release(t5, monkeypatch, longest, checksum):
    """Spot checks and resumed runs retrain recorded rounds. Products change their layout at 256 tokens."""
    from repro.models.fast.kernels import _drop

    masks = []

    def watched(x, rate, source):
        masks.append(_drop(torch.ones_like(x), rate, source))
        return x * masks[-1]

    monkeypatch.setattr("repro.models.fast.kernels._drop", watched)
    texts = sentences(8, np.random.default_rng(0), longest)
    FastLearner(t5, SETTINGS).fit(prompts_of(texts), texts, seed=0)
    assert crc32(b"".join((mask == 0).numpy().tobytes() for mask in masks)) == checksum


def test_samples_stay_with_their_prompts(tmp_path):
    learner = FastLearner(tiny_t5(tmp_path, dropout=1e-9), SETTINGS)
    assert learner.dropout_samples(PROMPTS, 3, seed=0) == [
        [out.text] * 3 for out in learner.generate(PROMPTS)
    ]


def test_a_model_without_dropout_is_refused(tmp_path):
    with pytest.raises(ModelError, match="needs a model with dropout"):
        FastLearner(tiny_t5(tmp_path, dropout=0.0), SETTINGS).dropout_samples(PROMPTS, 2, seed=0)
