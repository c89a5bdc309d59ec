import json

import numpy as np
import pytest
import torch

from repro.errors import ModelError, SettingsError
from repro.models.checkpoints import fetch_checkpoint
from repro.models.engines import load_learner, resolve_engine
from repro.models.fast.decoder import sizes_for
from repro.models.fast.decoding import best_tokens
from repro.models.fast.kernels import no_dropout, product
from repro.models.fast.learner import FastLearner
from repro.models.fast.training import train
from repro.models.learner import EngineSettings, Training
from tests.support.engines import all_weights
from tests.support.tiny_models import prompts_of, sentences, tiny_gpt2, tiny_t5

SETTINGS = EngineSettings(max_new_tokens=8, training=Training(epochs=1))
PROMPTS = prompts_of(sentences(12, np.random.default_rng(0)))
TARGETS = sentences(12, np.random.default_rng(1))


def test_fast_is_the_default_for_t5_alone(t5, tmp_path):
    gpt2 = tiny_gpt2(tmp_path)
    assert (resolve_engine(None, t5), resolve_engine(None, gpt2)) == ("fast", "reference")
    assert isinstance(load_learner("fast", t5, SETTINGS), FastLearner)
    with pytest.raises(SettingsError, match="only T5"):
        resolve_engine("fast", gpt2)


def test_each_fit_starts_from_the_base_model_and_depends_on_its_seed_alone(t5):
    learner, fresh = FastLearner(t5, SETTINGS), FastLearner(t5, SETTINGS)
    base, global_state = all_weights(learner), torch.get_rng_state()
    fresh.fit(PROMPTS, TARGETS, seed=1)
    learner.fit(PROMPTS, TARGETS, seed=2)
    assert not torch.equal(all_weights(learner), all_weights(fresh))
    learner.dropout_samples(PROMPTS, 2, seed=0)
    with torch.no_grad():
        learner.fit(PROMPTS, TARGETS, seed=1)
    assert torch.equal(all_weights(learner), all_weights(fresh))
    learner.fit([], [], seed=1)
    assert torch.equal(all_weights(learner), base)
    assert torch.equal(torch.get_rng_state(), global_state)


def test_no_prompts_give_no_results(t5):
    learner = FastLearner(t5, SETTINGS)
    assert learner.generate([]) == learner.dropout_samples([], 3, seed=0) == []
    assert (learner.entropies([]).shape, learner.embed([]).shape) == ((0,), (0, 32))


@pytest.mark.parametrize("stack", ["head", "encoder.up", "decoder.cross_kv"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_numbers_that_are_not_finite_are_errors(t5, stack, value):
    learner = FastLearner(t5, SETTINGS)
    learner.weights[stack][0, 0, 5] = value
    for call in (learner.generate, learner.entropies, *([learner.embed] * stack.startswith("encoder"))):
        with pytest.raises(ModelError, match="output is not finite"):
            call(PROMPTS)


def test_a_loss_that_is_not_finite_is_an_error(t5):
    learner = FastLearner(t5, SETTINGS)
    learner.base.lm_head.weight.data[5] = torch.nan
    with pytest.raises(ModelError, match="loss or its gradient is not finite"):
        learner.fit(PROMPTS, TARGETS, seed=0)


def test_a_forced_first_token_is_left_to_the_reference_engine(tmp_path):
    config = tiny_t5(tmp_path).config | {"forced_bos_token_id": 5}
    (tmp_path / "generation_config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match="use the reference engine"):
        FastLearner(fetch_checkpoint(str(tmp_path)), SETTINGS)


def test_training_never_reads_from_its_device(t5):
    """The meta device holds no values, and its tensors do not mix with the CPU's."""
    learner = FastLearner(t5, SETTINGS)
    stacks = {name: stack.to("meta") for name, stack in learner.weights.items()}
    batch = learner.codec.encode_prompts(PROMPTS), learner.codec.encode_targets(TARGETS)
    assert train(learner.architecture, stacks, [batch], Training(), torch.float32, no_dropout).is_meta


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("memory", [16e9, 40e9, 80e9])
def test_flan_t5_larges_batch_leaves_room_on_the_gpu(dtype, memory):
    stacks = {"decoder.qkv": (24, 3, 1024, 1024), "the others": (783_150_080 - 72 * 1024**2,)}
    sizes = sizes_for({n: torch.empty(s, device="meta") for n, s in stacks.items()}, dtype, int(memory), None)
    size = torch.finfo(dtype).bits // 8
    model, cache = 783e6 * (4 + size), sizes.batch_tokens * 24 * 2 * 1024 * size
    attention = sizes.encoder_tokens * 16 * 512 * size * 5  # bias, scores, softmax, mask and their product
    assert 0.2 * memory < cache < 0.8 * memory - model - attention


@pytest.mark.parametrize("vocabulary", [131, 384])
@pytest.mark.parametrize("by_column", [False, True])
def test_the_best_token_is_the_first_of_equals(vocabulary, by_column):
    logits = torch.randint(200, (50, vocabulary), generator=torch.Generator().manual_seed(0)).float()
    top, tokens = best_tokens(logits.T.contiguous().T if by_column else logits)
    assert torch.equal(top, logits.amax(-1))
    assert tokens.tolist() == logits.numpy().argmax(-1).tolist()


@pytest.mark.parametrize("tokens", [1, 7, 300])
def test_products_equal_torchs(tokens):
    x, weight = torch.randn(tokens + 40, 24, generator=torch.Generator().manual_seed(0)).split([tokens, 40])
    for layout in (x, x.T.contiguous().T):
        torch.testing.assert_close(product(layout, weight), x @ weight.T)
