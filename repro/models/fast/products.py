"""The product of activations and a weight matrix, where most of the time goes."""

import platform
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_FEW_TOKENS = 256
_MANY_OUTPUTS = 16384  # only a head has more
_X86 = ("x86_64", "AMD64")


class Matrix(NamedTuple):
    weight: Tensor  # [outputs, inputs], in the precision of the arithmetic
    gradient: Tensor | None = None  # in training, the buffer that the backward pass overwrites

    def __call__(self, x: Tensor) -> Tensor:
        """[tokens, inputs] -> [tokens, outputs]."""
        x = x.to(self.weight.dtype)
        return product(x, self.weight) if self.gradient is None else _Trained.apply(x, *self)


def product(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight.T. On a CPU the result may lie column by column, an order that elementwise work keeps."""
    if not (x.is_cpu and x.dtype == torch.float32 and _has_onednn()):
        return functional.linear(x, weight)
    # oneDNN repacks its second operand on every call, which only many tokens repay for a weight matrix.
    if len(x) > _FEW_TOKENS and len(weight) <= _MANY_OUTPUTS:
        return _onednn(x, weight)
    return _onednn(weight, x).T


def _onednn(left: Tensor, right: Tensor) -> Tensor:
    # PyTorch 2.0 insists on an activation here, and a leaky ReLU of slope 1 is none.
    return torch.ops.mkldnn._linear_pointwise(left, right, None, "leaky_relu", [1.0], "")


def _has_onednn() -> bool:
    return platform.machine() in _X86 and torch.backends.mkldnn.is_available()


class _Trained(torch.autograd.Function):
    """Writes the weight's gradient to a lasting buffer, where autograd would allocate it at each step."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, gradient: Tensor) -> Tensor:
        context.save_for_backward(x)
        context.matrix = Matrix(weight, gradient)
        return product(x, weight).detach()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        (x,), (weight, gradient) = context.saved_tensors, context.matrix
        torch.mm(upstream.T, x, out=gradient)
        return torch.mm(upstream, weight, out=torch.empty_like(x)), None, None
