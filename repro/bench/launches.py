"""What the fast engine would ask of a GPU for FLAN-T5 Large: kernel launches, arithmetic and memory traffic.

The engine runs on PyTorch's meta device. That has shapes but no values, and takes the same branches as CUDA.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from repro.bench import SHAPES
from repro.bench.inputs import flan_config
from repro.bench.measuring import Cells, table
from repro.models.batches import length_sorted_batches
from repro.models.fast.decoder import Decoder, Indices, Sizes, sizes_for
from repro.models.fast.decoding import decode, most_likely
from repro.models.fast.folded import inference_model
from repro.models.fast.kernels import Dropout, attention_length, fused_dropout, no_dropout
from repro.models.fast.model import T5
from repro.models.fast.training import train
from repro.models.fast.weights import architecture_of, empty_stacks
from repro.models.learner import Training

POOL, VOCABULARY, GPU_BYTES, EOS = 10_000, 32_128, 40 * 10**9, 1
_PRODUCTS = ("mm", "bmm", "addmm_")
_ATTENTION = "_scaled_dot_product_efficient_attention"
_NO_KERNEL = ("empty", "empty_like", "new_empty", "new_empty_strided", "_unsafe_view")
_GATHERS = ("embedding", "index", "index_select", "new_zeros")  # they read no more than they write
_SCATTERS = ("index_put_", "index_add_")  # they touch only as much as their last argument holds


class Texts(NamedTuple):
    """Log-normal lengths in tokens, as a median and a spread, like those of the paper's datasets."""

    prompt: tuple[int, float]
    output: tuple[int, float]
    limit: int  # max_new_tokens


TEXTS = {"short": Texts((29, 0.1), (14, 0.35), 64), "long": Texts((320, 0.5), (19, 0.55), 128)}


class Counter(TorchDispatchMode):
    """Counts each operation that is no view or allocation as one kernel. A few are two on a real GPU."""

    def __init__(self) -> None:
        super().__init__()
        self.totals = np.zeros(3)  # launches, floating-point operations, bytes read and written

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = operation(*args, **kwargs or {}), operation.overloadpacket.__name__
        if not (operation.is_view or name in _NO_KERNEL):
            read, written = _tensors(args), _tensors([result])
            flops = 2 * result.numel() * read[-1].shape[-2] if name in _PRODUCTS else 0
            if name == _ATTENTION:  # two products
                flops = 2 * 2 * args[0].numel() * args[1].shape[-2]
            moved = (
                2 * written if name in _GATHERS else 2 * read[-1:] if name in _SCATTERS else read + written
            )
            self.totals += 1, flops, sum(x.numel() * x.element_size() for x in moved)
        return result


class FusedAsOnCuda(TorchFunctionMode):
    """The meta device would take attention apart. CUDA picks the memory-efficient kernel for a bias."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is not functional.scaled_dot_product_attention:
            return function(*args, **kwargs or {})
        q, k, v, bias, rate = args
        if any(x.stride(-1) != 1 or any(step % 8 for step in x.stride()[:-1]) for x in (q, k, v, bias)):
            raise ValueError("CUDA would copy or refuse attention's operands, as their rows are not aligned")
        bias, kernel = bias.expand(*q.shape[:3], -1), torch.ops.aten._scaled_dot_product_efficient_attention
        return kernel(q, k, v, bias, q.requires_grad, rate, **kwargs)[0]


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    flat = (x for value in values for x in (value if isinstance(value, list | tuple) else [value]))
    return [x for x in flat if isinstance(x, Tensor)]


def count(work: Callable[[], object]) -> NDArray[np.float64]:
    with torch.no_grad(), FusedAsOnCuda(), Counter() as counter:
        work()
    return np.array(counter.totals)


@dataclass(frozen=True)
class Steps:
    """The decoding steps of a pool."""

    taken: int
    without_refilling: int
    mean_rows: int
    mean_position: int
    mean_prompt: int  # that a row attends to, which is the longest in its batch, padded


def launch_table() -> Iterator[str]:
    drop = partial(fused_dropout, rate=0.1)
    plain, with_dropout = (
        blank_t5(SHAPES["large"], VOCABULARY, "meta", torch.bfloat16, one) for one in (no_dropout, drop)
    )
    sizes = sizes_for(plain.weights, torch.bfloat16, GPU_BYTES, None)
    yield f"Counted for FLAN-T5 Large in bf16, with a 40 GB GPU's batch of {sizes.batch_tokens} tokens:\n"
    yield from table(_rows(plain, with_dropout, sizes))


def _rows(plain: T5, with_dropout: T5, sizes: Sizes) -> Iterator[Cells]:
    """Each total is the count of one call of average size, times the number of calls."""
    for name, texts in TEXTS.items():
        prompts, outputs = _lengths(*texts.prompt, 512, POOL), _lengths(*texts.output, texts.limit, POOL)
        steps = decoding_steps(prompts, np.random.default_rng(0).permutation(outputs), texts.limit, sizes)
        yield _cells(f"embedding {POOL:,} {name} prompts", "", "", encoding(plain, prompts, sizes))
        for work, model in (("greedy generation for them", plain), ("one pass with dropout", with_dropout)):
            step = decoding_step(model, steps, texts.limit, sizes)
            total = encoding(model, prompts, sizes) + steps.taken * step
            yield _cells(work, f"{steps.taken} ({steps.without_refilling})", f"{step[0]:,.0f}", total)
        step = training_step(with_dropout, texts)
        yield _cells(f"training on 8 {name} examples", "1", f"{step[0]:,.0f}", step)


def encoding(model: T5, lengths: Indices, sizes: Sizes) -> NDArray[np.float64]:
    """The call of average size has one longer row, so that it is padded at least as much as the real ones."""
    pieces = list(length_sorted_batches(lengths.tolist(), sizes.encoder_tokens))
    padding = sum((lengths[rows].max() - lengths[rows]).sum() for rows in pieces) / len(lengths)
    average = np.full(len(lengths) // len(pieces), round(lengths.mean()))
    average[0] += math.ceil(padding)
    return len(pieces) * count(lambda: model.encoder_states(_ids(average)))


def decoding_step(model: T5, steps: Steps, limit: int, sizes: Sizes) -> NDArray[np.float64]:
    batch = Decoder(model, _ids([steps.mean_prompt] * steps.mean_rows), limit, sizes)
    batch.position = min(steps.mean_position, batch.cache.shape[2] - 1)

    def step() -> None:
        states = batch.step(torch.zeros(len(batch), dtype=torch.long, device=model.device))
        for piece in torch.split(states, sizes.head_rows):
            most_likely(model.logits(piece))
        batch.drop_rows(np.arange(len(batch)) % (2 * steps.mean_position + 1) == 0)

    return count(step)


def training_step(model: T5, texts: Texts) -> NDArray[np.float64]:
    size = Training.batch_size
    batch = _ids(_lengths(*texts.prompt, 512, size)), _ids(_lengths(*texts.output, 512, size))
    return count(
        lambda: train(model.architecture, model.weights, [batch], Training(), model.dtype, model.drop)
    )


@torch.inference_mode()
def decoding_steps(prompts: Indices, outputs: Indices, limit: int, sizes: Sizes) -> Steps:
    """Decode on the CPU with a model of almost no size, whose outputs are made to have these lengths."""
    shape = {"d_model": 1, "d_kv": 1, "d_ff": 1, "num_heads": 1, "num_layers": 1}
    model, steps = blank_t5(shape, 2, "cpu", torch.float32, no_dropout), list[tuple[int, int]]()

    def scripted(_: Tensor, rows: Indices, step: int) -> tuple[Tensor, Tensor]:
        steps.append((len(rows), attention_length(prompts[rows].max(), torch.device("meta"))))
        return torch.from_numpy(EOS * (outputs[rows] == step + 1)), torch.zeros(2, len(rows))

    whole_batches = replace(sizes, head_rows=len(prompts))  # so that `scripted` is called once a step
    decode(model, _ids(prompts), [EOS], limit, whole_batches, scripted, progress=lambda _: None)
    unrefilled = sum(outputs[rows].max() for rows in sizes.batches(prompts.tolist(), limit))
    position = (outputs * (outputs - 1) // 2).sum() / outputs.sum()
    attended = sum(rows * longest for rows, longest in steps) / outputs.sum()
    return Steps(len(steps), unrefilled, round(outputs.sum() / len(steps)), round(position), round(attended))


def blank_t5(shape: dict[str, int], vocabulary: int, device: str, dtype: torch.dtype, drop: Dropout) -> T5:
    with torch.device("meta"):
        modules = transformers.T5ForConditionalGeneration(flan_config(shape, vocabulary))
        modules.lm_head.weight = torch.nn.Parameter(torch.empty_like(modules.shared.weight))
    weights = {name: stack.zero_() for name, stack in empty_stacks(modules, torch.device(device)).items()}
    return inference_model(architecture_of(modules), weights, dtype, drop)


def _lengths(median: int, spread: float, longest: int, number: int) -> Indices:
    """Evenly spaced quantiles, so that even a few lengths are typical."""
    normal = torch.special.ndtri((torch.arange(number) + 0.5) / number).numpy()
    return np.array((median * np.exp(spread * normal)).round().clip(1, longest), np.int64)


def _ids(lengths: Sequence[int] | Indices) -> list[list[int]]:
    return [[0] * length for length in lengths]


def _cells(work: str, steps: str, launches_a_step: str, totals: NDArray[np.float64]) -> Cells:
    launches, flops, moved = totals
    return {
        "work": work,
        "steps (without refilling)": steps,
        "launches a step": launches_a_step,
        "launches": f"{launches:,.0f}",
        "TFLOP": f"{flops / 1e12:,.2f}",
        "GB moved": f"{moved / 1e9:,.0f}",
    }
