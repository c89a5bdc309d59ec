"""What must hold on a GPU. Each test that takes a device also runs on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from data_prep.tasks import Prompt
from repro.bench.agreement import compare_engines
from repro.models.devices import resolve_precision
from repro.models.fast.kernels import batched_product
from repro.models.fast.learner import FastLearner
from repro.models.fast.weights import read_weights
from repro.models.learner import EngineSettings, Training
from tests.support.engines import all_weights, both_engines
from tests.support.tiny_models import prompts_of, sentences, tiny_t5

SETTINGS = EngineSettings(max_new_tokens=8, training=Training(epochs=1))
PROMPTS = prompts_of(sentences(12, np.random.default_rng(0)))
TARGETS = sentences(12, np.random.default_rng(1))


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """The CPU makes every call that a GPU would."""
    monkeypatch.setattr("repro.models.fast.kernels._CPU_TYPES", ())


@pytest.fixture(params=["cpu", "cpu-as-gpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def settings(request):
    if request.param == "cpu-as-gpu":
        request.getfixturevalue("as_on_a_gpu")
    return replace(SETTINGS, device=request.param.partition("-")[0])


def in_both_precisions(checkpoint, settings):
    if settings.device != "cpu" and resolve_precision("auto", settings.device) != "bf16":
        pytest.skip("this GPU has no bf16")
    return [FastLearner(checkpoint, replace(settings, precision=name)) for name in ("fp32", "bf16")]


class ScoredKeys(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.lengths = set()

    def __torch_function__(self, function, _, args=(), kwargs=None):
        if function in (torch.Tensor.softmax, functional.scaled_dot_product_attention):
            self.lengths.add(args[0 if function is torch.Tensor.softmax else 3].shape[-1])
        return function(*args, **kwargs or {})


def test_the_engines_agree_in_fp32(t5, settings):
    compare_engines(t5, settings, PROMPTS, TARGETS).check()
    fast, reference = both_engines(t5, settings)
    assert fast.beam_search(PROMPTS, 2) == reference.beam_search(PROMPTS, 2)
    assert fast.sample(PROMPTS, 1, seed=0) == reference.sample(PROMPTS, 1, seed=0)


def test_uneven_gains_long_prompts_and_refills_agree_in_fp32(tmp_path, settings):
    """A fresh model's gains are all 1, so one that was folded into the wrong matrix would not show."""
    fast, reference = both_engines(tiny_t5(tmp_path), replace(settings, batch_tokens=400))
    generator = torch.Generator().manual_seed(0)
    for name, weight in reference.model.named_parameters():
        if "layer_norm" in name:
            weight.data.copy_(0.5 + torch.rand(weight.shape, generator=generator))
    read_weights(reference.model, fast.weights)
    prompts = [
        *prompts_of([*sentences(60, np.random.default_rng(2), 30), "cat dog " * 80]),
        Prompt("", "", ""),
    ]
    assert fast.generate(prompts) == reference.generate(prompts)
    np.testing.assert_allclose(fast.entropies(prompts), reference.entropies(prompts), atol=1e-4, rtol=0)
    np.testing.assert_allclose(fast.embed(prompts), reference.embed(prompts), atol=1e-4, rtol=0)


def test_each_attention_has_dropout_exactly_when_the_other_sites_do(t5, as_on_a_gpu, monkeypatch):
    rates, softmax, fused = [], torch.Tensor.softmax, functional.scaled_dot_product_attention
    weights = []  # of the attention that is not fused

    def watched_dropout(x, rate):
        if weights and x is weights[-1]:
            rates.append(rate)
        return x

    def watched_attention(*arguments, **options):
        rates.append(arguments[4])
        return fused(*arguments, **options)

    monkeypatch.setattr(torch.Tensor, "softmax", lambda *both: weights.append(softmax(*both)) or weights[-1])
    monkeypatch.setattr(functional, "scaled_dot_product_attention", watched_attention)
    monkeypatch.setattr("repro.models.fast.kernels.fused_dropout", watched_dropout)
    fast = FastLearner(t5, replace(SETTINGS, max_new_tokens=1))
    fast.generate(PROMPTS)
    assert not any(rates)
    sites = t5.config["num_layers"] + 2 * t5.config["num_decoder_layers"]
    for call in (
        lambda: fast.dropout_samples(PROMPTS, 1, seed=0),
        lambda: fast.fit(PROMPTS[:4], TARGETS[:4], 0),
    ):
        rates.clear()
        call()
        assert rates == [0.1] * sites


def test_training_fuses_no_attention(t5, as_on_a_gpu, monkeypatch):
    """On a GPU, that kernel's gradients differ from one run to the next."""
    monkeypatch.setattr(functional, "scaled_dot_product_attention", lambda *_, **__: pytest.fail("fused"))
    fast = FastLearner(t5, SETTINGS)
    base = all_weights(fast)
    fast.fit(PROMPTS, TARGETS, seed=0)
    assert not torch.equal(all_weights(fast), base)


def test_attention_takes_multiples_of_8_keys(t5, as_on_a_gpu):
    """Apart from an output's own past in decoding, which grows by one a step."""
    fast = FastLearner(t5, replace(SETTINGS, max_new_tokens=1))
    with ScoredKeys() as seen:
        fast.fit(PROMPTS[:3], TARGETS[:3], seed=0)
        fast.generate(PROMPTS[:3])
    assert {keys % 8 for keys in seen.lengths - {1}} == {0}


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
