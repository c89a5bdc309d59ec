"""Running out of memory, injected wherever a batch has more rows than a pretended device can hold."""

import weakref

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from repro.models import bertscore, formality
from repro.models.devices import seeded
from repro.models.learner import EngineSettings, Training
from repro.models.out_of_memory import (
    BatchSplitter,
    MemoryExhaustedError,
    is_out_of_memory,
    map_batches,
    recording_splits,
)
from repro.models.reference import ReferenceLearner
from tests.support.architectures import edit_config
from tests.support.encoders import tiny_roberta
from tests.support.tiny_models import prompts_of, sentences, tiny_gpt2, tiny_t5

SETTINGS = EngineSettings(max_new_tokens=5, training=Training(epochs=1, max_grad_norm=1e9))
TEXTS = sentences(11, np.random.default_rng(0))
TARGETS = sentences(11, np.random.default_rng(1))
PROMPTS = prompts_of(TEXTS)
FULL = "CUDA out of memory. Tried to allocate 2.00 GiB"


def hold_at_most(rows, embeddings):
    """Returns the sizes of the batches that were refused."""
    refused = []

    def check(_, arguments):
        if len(arguments[0]) > rows:
            refused.append(len(arguments[0]))
            raise torch.cuda.OutOfMemoryError(FULL)

    embeddings.register_forward_pre_hook(check)
    return refused


def flat(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


def gpt2_without_dropout(folder):
    tiny_gpt2(folder)
    return edit_config(folder, attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0)


@pytest.fixture
def gradients():
    """Those of each step. Optimizers hide their scale, so the weights cannot show a wrong weighting."""
    steps = []

    def record(optimizer, *_):
        weights = (weight for group in optimizer.param_groups for weight in group["params"])
        steps.append(torch.cat([weight.grad.flatten() for weight in weights]))

    with register_optimizer_step_pre_hook(record):
        yield steps


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("build", [lambda folder: tiny_t5(folder, dropout=0.0), gpt2_without_dropout])
def test_a_split_training_batch_gives_the_same_gradients_and_update(tmp_path, gradients, build, rows):
    learner = ReferenceLearner(build(tmp_path), SETTINGS)
    base = flat(learner.model)
    learner.fit(PROMPTS, TARGETS, seed=0)
    whole = flat(learner.model)
    first_part = learner.model if learner.codec.causal else learner.model.encoder
    refused = hold_at_most(rows, first_part.get_input_embeddings())
    learner.fit(PROMPTS, TARGETS, seed=0)
    assert refused == {1: [8, 4, 2], 3: [8, 4]}[rows]  # the second batch does not fail again
    assert len(gradients) == 4
    torch.testing.assert_close(gradients[2:], gradients[:2], rtol=1e-3, atol=1e-5)
    moved = gradients[0].abs() > 1e-5  # Adafactor magnifies the rounding noise of a gradient that should be 0
    assert (flat(learner.model) - whole)[moved].norm() < 0.01 * (whole - base)[moved].norm()


def test_the_gradients_of_a_failed_attempt_are_thrown_away(tmp_path, gradients):
    learner = ReferenceLearner(tiny_t5(tmp_path, dropout=0.0), SETTINGS)
    learner.fit(PROMPTS[:8], TARGETS[:8], seed=0)
    fails = iter([True, False, True])  # the whole batch, and then the second half

    def fail_in_backward(_):
        if next(fails, False):
            raise torch.cuda.OutOfMemoryError(FULL)

    learner.model.encoder.final_layer_norm.weight.register_hook(fail_in_backward)
    learner.fit(PROMPTS[:8], TARGETS[:8], seed=0)
    assert next(fails, None) is None
    torch.testing.assert_close(gradients[1], gradients[0], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("generate", ()),
        ("beam_search", (2,)),
        ("sample", (2, 0)),
        ("entropies", ()),
        ("log_probs", ()),
        ("embed", ()),
    ],
)
def test_a_halved_inference_batch_gives_the_same_results(t5, method, arguments):
    learner = ReferenceLearner(t5, SETTINGS)
    whole = getattr(learner, method)(PROMPTS, *arguments)
    refused = hold_at_most(6, learner.model.encoder.embed_tokens)
    halved = getattr(learner, method)(PROMPTS, *arguments)
    assert refused
    if isinstance(whole, list):
        assert halved == whole
    else:
        np.testing.assert_allclose(halved, whole, atol=1e-5)


def test_a_single_example_that_does_not_fit_is_an_error_that_does_not_blame_the_gpu(t5):
    learner = ReferenceLearner(t5, SETTINGS)
    hold_at_most(0, learner.model.encoder.embed_tokens)
    for work in (lambda: learner.fit(PROMPTS, TARGETS, seed=0), lambda: learner.generate(PROMPTS)):
        with pytest.raises(MemoryExhaustedError, match="a single example: lower max_input_tokens") as refusal:
            work()
        assert not any(word in str(refusal.value) for word in ("GPU", "CUDA"))


def test_a_model_that_cannot_be_loaded_quotes_pytorch(t5, monkeypatch):
    def occupied(*_):
        raise torch.cuda.OutOfMemoryError(FULL)

    monkeypatch.setattr(torch.nn.Module, "to", occupied)
    with pytest.raises(MemoryExhaustedError, match=r"while loading .* \(CUDA out of memory\): use fewer"):
        ReferenceLearner(t5, SETTINGS)


def test_a_failed_attempts_tensors_are_freed_before_the_next():
    held = []

    def work(parts):
        assert all(reference() is None for reference in held)
        held.append(weakref.ref(activations := torch.zeros(1)))
        if len(parts) < 4:
            raise MemoryError(len(activations))
        return parts

    assert BatchSplitter().run(list(range(6)), work) == [[0, 1], [2, 3], [4], [5]]


def test_splits_are_recorded_only_within_the_block():
    def two_at_most(rows):
        if len(rows) > 2:
            raise MemoryError
        return rows

    with recording_splits() as splits:
        map_batches(two_at_most, [[0, 1], [2, 3, 4, 5, 6]])
    map_batches(two_at_most, [[0, 1, 2]])
    assert splits == [5, 5]


@pytest.mark.parametrize(
    "words",
    [
        "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "CUDA error: out of memory",
        "CUDA driver error: out of memory",
    ],
)
def test_cuda_gets_the_memory_that_pytorch_kept_and_is_quoted_if_that_does_not_help(monkeypatch, words):
    def run(rows):
        if kept:
            raise RuntimeError(f"{words}\nCUDA kernel errors might be asynchronously reported")
        return [len(rows)] * len(rows)

    kept = ["blocks"]
    with pytest.raises(MemoryExhaustedError) as refusal:
        map_batches(run, [[0, 1]])
    assert f"out of memory while running a single example ({words}): lower" in str(refusal.value)
    monkeypatch.setattr(torch.cuda, "empty_cache", kept.clear)
    assert map_batches(run, [[0, 1, 2, 3]]) == [2] * 4


@pytest.mark.parametrize("words", ["std::bad_alloc", "unable to mmap 9 bytes: Cannot allocate memory (12)"])
def test_a_batch_is_split_when_main_memory_is_refused_outside_pytorchs_allocator(words):
    def run(rows):
        if len(rows) > 1:
            raise RuntimeError(words)
        return rows

    assert map_batches(run, [[0, 1]]) == [0, 1]


@pytest.mark.parametrize(
    "words", ["an illegal memory access was encountered", "CUBLAS_STATUS_EXECUTION_FAILED when calling"]
)
def test_other_errors_are_not_retried(words):
    def broken(_):
        raise RuntimeError(f"CUDA error: {words}")

    with pytest.raises(RuntimeError, match=words):
        map_batches(broken, [[0, 1]])


def test_the_cpu_allocators_real_error_is_recognized():
    with pytest.raises(RuntimeError) as refusal:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(refusal.value)


def test_bertscore_halves_its_batches(tmp_path):
    scorer = bertscore.BertScorer("cpu", tiny_roberta(tmp_path), layer=2)
    references = [[target] for target in TARGETS]
    whole = scorer.best_f1(TEXTS, references)
    refused = hold_at_most(3, scorer._encoder.get_input_embeddings())
    np.testing.assert_allclose(scorer.best_f1(TEXTS, references), whole, atol=1e-5)
    assert refused


def test_the_formality_classifier_splits_its_batches(tmp_path, gradients):
    tiny_roberta(tmp_path)
    checkpoint = edit_config(tmp_path, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    probabilities, training = [], formality.ClassifierTraining(epochs=1, max_grad_norm=1e9)
    for rows in (11, 3):
        with seeded(0, "cpu"):
            model, tokenize = formality._load(checkpoint, 32, "cpu")
        refused = hold_at_most(rows, model.get_input_embeddings())
        labels = [row % 2 for row in range(11)]
        formality._fit(model, list(map(tokenize, TEXTS)), labels, training)
        probabilities.append(formality._predict(model, tokenize, TEXTS))
    assert refused == [11, 6, 11, 6]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(*probabilities, atol=1e-5)
