"""What must hold on a GPU. Each test that takes a device also runs on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from data_prep.tasks import Prompt
from repro.bench.agreement import compare_engines
from repro.models.devices import resolve_precision
from repro.models.fast.kernels import batched_product
from repro.models.fast.learner import FastLearner
from repro.models.learner import EngineSettings, Training
from tests.support.engines import all_weights, both_engines
from tests.support.tiny_models import prompts_of, sentences, tiny_t5

SETTINGS = EngineSettings(max_new_tokens=8, training=Training(epochs=1))
PROMPTS = prompts_of(sentences(12, np.random.default_rng(0)))
TARGETS = sentences(12, np.random.default_rng(1))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def settings(request):
    return replace(SETTINGS, device=request.param)


def in_both_precisions(checkpoint, settings):
    if settings.device != "cpu" and resolve_precision("auto", settings.device) != "bf16":
        pytest.skip("this GPU has no bf16")
    return [FastLearner(checkpoint, replace(settings, precision=name)) for name in ("fp32", "bf16")]


def test_the_engines_agree_in_fp32(t5, settings):
    compare_engines(t5, settings, PROMPTS, TARGETS).check()
    fast, reference = both_engines(t5, settings)
    assert fast.beam_search(PROMPTS, 2) == reference.beam_search(PROMPTS, 2)
    assert fast.sample(PROMPTS, 1, seed=0) == reference.sample(PROMPTS, 1, seed=0)


@pytest.mark.parametrize("tied", [False, True])
def test_bf16_decoding_stays_near_fp32(tmp_path, settings, tied):
    exact, rounded = in_both_precisions(tiny_t5(tmp_path, tied=tied), settings)
    assert 1e-4 < np.abs(exact.embed(PROMPTS) - rounded.embed(PROMPTS)).max() < 0.05
    assert 0 < np.median(np.abs(exact.entropies(PROMPTS) - rounded.entropies(PROMPTS))) < 0.02
    for decode in (FastLearner.generate, lambda fast, prompts: fast.beam_search(prompts, 2)):
        pairs = zip(decode(exact, PROMPTS), decode(rounded, PROMPTS), strict=True)
        assert np.mean([ours == theirs for ours, theirs in pairs]) >= 0.5
    samples = rounded.dropout_samples(PROMPTS, 2, seed=0)
    assert len(samples) == len(PROMPTS)
    assert samples == rounded.dropout_samples(PROMPTS, 2, seed=0)


@pytest.mark.parametrize("tied", [False, True])
def test_bf16_training_stays_near_fp32_and_keeps_fp32_weights(tmp_path, settings, tied):
    exact, rounded = in_both_precisions(tiny_t5(tmp_path, tied=tied, dropout=0.0), settings)
    base = all_weights(exact)
    for fast in (exact, rounded):
        fast.fit(PROMPTS, TARGETS, seed=0)
    assert all_weights(rounded).dtype == torch.float32
    assert 0 < (all_weights(rounded) - all_weights(exact)).norm() < 0.1 * (all_weights(exact) - base).norm()


class BatchedProducts(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.shapes = []  # [matrices, inner size, columns] of each second operand

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        if "bmm" in name or (name == "matmul" and args[1].dim() > 2):
            self.shapes.append(args[-1].flatten(0, -3).shape)
        return operation(*args, **kwargs or {})


def test_no_batched_product_has_an_inner_size_of_1(t5):
    fast, empty = FastLearner(t5, replace(SETTINGS, max_new_tokens=3)), [Prompt("", "", "")]
    with BatchedProducts() as seen:
        for prompts, targets in ((PROMPTS[:2], ["", ""]), (empty, ["cat dog"])):  # empty text is one token
            fast.fit(prompts, targets, seed=0)
            fast.generate(prompts)
            fast.beam_search(prompts, 2)
    assert min(inner for _, inner, _ in seen.shapes) > 1


@pytest.mark.slow
def test_no_batched_product_has_over_65535_matrices(t5):
    fast = FastLearner(t5, replace(SETTINGS, max_new_tokens=2, batch_tokens=10**6))
    prompts = [Prompt("", "cat", ""), Prompt("", "dog", "")]
    with BatchedProducts() as seen:
        outputs = fast.generate(prompts * 11_000)  # each row has three heads
    assert max(matrices for matrices, _, _ in seen.shapes) == 65535
    assert outputs == fast.generate(prompts) * 11_000


@pytest.mark.parametrize("shape", [(5, 3, 1, 4), (5, 1, 3, 4), (5, 3, 4, 1), (70_000, 2, 2, 2)])
def test_batched_products_and_their_gradients_are_torchs(shape):
    (count, rows, inner, columns), generator = shape, torch.Generator().manual_seed(0)
    left, right = (
        torch.randn(count, *size, generator=generator).requires_grad_()
        for size in ((rows, inner), (inner, columns))
    )
    ours, theirs = (
        (product, *torch.autograd.grad(product.square().sum(), [left, right]))
        for product in (batched_product(left, right), left.bmm(right))
    )
    torch.testing.assert_close(ours, theirs)
