"""Faster forms of PyTorch's operations: products, attention, the norm, dropout and allocation."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn import functional

from repro.models.devices import seeded

_FEW_TOKENS = 256
_MANY_OUTPUTS = 16384  # only a head has more
_MOST_MATRICES = 65535  # what one batched product of cuBLAS takes, and one fused attention
_ALIGNMENT = 8  # tensor cores and fused attention read bf16 in rows of 16 bytes
_CPU_TYPES = ("cpu",)
_X86 = ("x86_64", "AMD64")

Dropout = Callable[[Tensor], Tensor]


def like_a_gpu(device: torch.device | str) -> bool:
    """Whether work is arranged to save memory traffic and launches. Each such call also runs on a CPU.

    A CPU gains less by it, and must go on rounding as it did: spot checks retrain its recorded rounds.
    """
    return torch.device(device).type not in _CPU_TYPES


def attention_length(longest: int, device: torch.device) -> int:
    return -(-longest // _ALIGNMENT) * _ALIGNMENT if like_a_gpu(device) else longest


class Matrix(NamedTuple):
    weight: Tensor  # [outputs, inputs], in the precision of the arithmetic
    gradient: Tensor | None  # in training, the buffer that the backward pass overwrites
    accumulate: bool  # add to that buffer instead, for the later parts of a split batch

    def __call__(self, x: Tensor) -> Tensor:
        """[tokens, inputs] -> [tokens, outputs]."""
        x = x.to(self.weight.dtype)
        return product(x, self.weight) if self.gradient is None else _TrainedProduct.apply(x, *self)


def product(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight.T. On a CPU the result may lie column by column, an order that elementwise work keeps."""
    if not (x.is_cpu and x.dtype == torch.float32 and _has_onednn()):
        return functional.linear(x, weight)
    # oneDNN repacks its second operand on every call, which only many tokens repay for a weight matrix.
    if len(x) > _FEW_TOKENS and len(weight) <= _MANY_OUTPUTS:
        return _onednn(x, weight)
    return _onednn(weight, x).T


def batched_product(left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
    """`torch.bmm`, except for two shapes that are not safe on a GPU.

    From PyTorch 2.13, a product of inner size 1 needs Triton's compiler. The backward pass makes one out of
    any size of 1. A batch of too many matrices is taken in pieces.
    """
    if left.shape[2] == 1 or (left.requires_grad and 1 in (left.shape[1], right.shape[2])):
        return torch.sum(left.unsqueeze(3) * right.unsqueeze(1), 2, out=out)
    if len(left) <= _MOST_MATRICES:
        return torch.bmm(left, right, out=out)
    return torch.cat(list(map(torch.bmm, left.split(_MOST_MATRICES), right.split(_MOST_MATRICES))), out=out)


def can_fuse_attention(matrices: int, device: torch.device) -> bool:
    """The fused kernels of PyTorch 2.0 take no bias, and `torch.nn.attention` came with 2.3."""
    return like_a_gpu(device) and torch.__version__ >= "2.3" and matrices <= _MOST_MATRICES


def fused_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, dropout_rate: float) -> Tensor:
    """Attention that stores no scores, on [matrices, length, size]. Dropout draws from the global generator.

    A GPU writes [batch, length, heads, size]. The matrices count as heads, so that the result lies in memory
    position by position.
    """
    attention = import_module("torch.nn.attention")
    q, k, v, bias = (x.unsqueeze(0) for x in (q, k, v, bias))
    kinds = attention.SDPBackend  # all but cuDNN, which builds a plan for each new shape
    with attention.sdpa_kernel([kinds.FLASH_ATTENTION, kinds.EFFICIENT_ATTENTION, kinds.MATH]):
        return functional.scaled_dot_product_attention(q, k, v, bias, dropout_rate, scale=1.0).squeeze(0)


def _onednn(left: Tensor, right: Tensor) -> Tensor:
    # PyTorch 2.0 insists on an activation here, and a leaky ReLU of slope 1 is none.
    return torch.ops.mkldnn._linear_pointwise(left, right, None, "leaky_relu", [1.0], "")


def _has_onednn() -> bool:
    return platform.machine() in _X86 and torch.backends.mkldnn.is_available()


class _TrainedProduct(torch.autograd.Function):
    """Writes the weight's gradient to a reused buffer, where autograd would allocate one at each step."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, gradient: Tensor, accumulate: bool) -> Tensor:
        context.save_for_backward(x)
        context.matrix = Matrix(weight, gradient, accumulate)
        return product(x, weight).detach()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        (x,), (weight, gradient, accumulate) = context.saved_tensors, context.matrix
        gradient.addmm_(upstream.T, x, beta=int(accumulate))
        of_x = upstream @ weight  # a CPU writes this fastest row by row, even if it must then copy it
        return of_x if x.is_contiguous() else torch.empty_like(x).copy_(of_x), None, None, None


def rms_norm(x: Tensor, gain: Tensor, floor: Tensor, dtype: torch.dtype) -> Tensor:
    """T5's norm of fp32 [tokens, width], in `dtype`. It takes half the kernels of the textbook formula.

    With width d, x / sqrt(mean(x^2) + epsilon) * weight = x / hypot(|x|, floor) * gain, where
    floor = sqrt(epsilon d) and gain = weight sqrt(d).
    """
    if x.requires_grad:
        return _TrainedNorm.apply(x, gain, floor, dtype)
    return _scaled(x / _lengths(x, floor, dtype), gain, dtype)


def unit_rows(x: Tensor, floor: Tensor, dtype: torch.dtype) -> Tensor:
    """`rms_norm` without its gain."""
    return torch.div(x, _lengths(x, floor, dtype), out=torch.empty_like(x, dtype=dtype))


def _lengths(x: Tensor, floor: Tensor, dtype: torch.dtype) -> Tensor:
    if x.is_cpu and dtype == torch.float32:  # a CPU's `vector_norm` rounds more, and is slow on columns
        return (x * x).sum(1, keepdim=True).sqrt_().hypot_(floor)
    return vector_norm(x, dim=1, keepdim=True).hypot_(floor)


def _scaled(unit: Tensor, gain: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.mul(unit, gain, out=torch.empty_like(unit, dtype=dtype))


class _TrainedNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, gain: Tensor, floor: Tensor, dtype: torch.dtype) -> Tensor:
        lengths = _lengths(x, floor, dtype)
        context.save_for_backward(unit := x / lengths, lengths, gain)
        return _scaled(unit, gain, dtype)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        unit, lengths, gain = context.saved_tensors
        products = unit * upstream
        along_unit = products.mv(gain).unsqueeze(1)
        return (
            (upstream * gain).addcmul_(unit, along_unit, value=-1).div_(lengths),
            products.sum(0),
            None,
            None,
        )


def no_dropout(x: Tensor) -> Tensor:
    return x


@contextmanager
def seeded_dropout(rate: float, seed: int, device: str) -> Iterator[Dropout]:
    """The forward pass is handed its dropout as a function, so there is no mode to leave switched on."""
    if rate == 0:
        yield no_dropout
    elif not like_a_gpu(device):
        yield partial(_drop, rate=rate, source=np.random.SFC64(seed))
    else:
        with seeded(seed, device):
            yield partial(fused_dropout, rate=rate)


def fused_dropout(x: Tensor, rate: float) -> Tensor:
    """The one kernel behind `functional.dropout` on a GPU. It draws from the global generator."""
    return torch.native_dropout(x, rate, train=True)[0]


def _drop(x: Tensor, rate: float, source: np.random.BitGenerator) -> Tensor:
    """Sixteen random bits for each element give the rate to 1e-5, at a fraction of `bernoulli_`'s cost."""
    draws = source.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    kept = torch.from_numpy((draws >= round(rate * 2**16)).view(np.uint8))
    # The mask is filled in x's order in memory. Recorded rounds are retrained from their seeds, so a change
    # to that order, here or in the layout of a product, would keep them from being reproduced.
    mask = torch.empty_like(x, dtype=torch.float32)
    mask.as_strided((x.numel(),), (1,)).copy_(kept).mul_(1 / (1 - rate))
    return (x * mask).to(x.dtype)


def allocate(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """`torch.empty` for large buffers. NumPy asks Linux for huge pages, and PyTorch does not."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    integers = np.empty(shape, f"int{torch.finfo(dtype).bits}")  # NumPy has no bf16
    return torch.from_numpy(integers).view(dtype)


def keep_freed_memory() -> None:
    """On a CPU, page faults would otherwise take a tenth of the time.

    glibc keeps twice the largest block that was ever freed, up to 64 MB, and hands back the rest.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def send(values: ArrayLike, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    return torch.from_numpy(np.asarray(values)).to(device, non_blocking=True)
