"""The product of activations and a weight matrix, where most of the time goes."""

import platform
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_X86 = ("x86_64", "AMD64")


class Matrix(NamedTuple):
    weight: Tensor  # [outputs, inputs], in the precision of the arithmetic
    gradient: Tensor | None = None  # in training, the buffer that the backward pass overwrites

    def __call__(self, x: Tensor) -> Tensor:
        """[tokens, inputs] -> [tokens, outputs]."""
        x = x.to(self.weight.dtype)
        return product(x, self.weight) if self.gradient is None else _Trained.apply(x, *self)


def product(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight.T. On a CPU the result lies column by column in memory, and elementwise work keeps that."""
    if not (x.is_cpu and x.dtype == torch.float32 and _has_onednn()):
        return functional.linear(x, weight)
    # oneDNN repacks its second operand on every call, so that must be the activations, not the weights.
    # PyTorch 2.0 insists on an activation here, and a leaky ReLU of slope 1 is none.
    transposed: Tensor = torch.ops.mkldnn._linear_pointwise(weight, x, None, "leaky_relu", [1.0], "")
    return transposed.T


def _has_onednn() -> bool:
    return platform.machine() in _X86 and torch.backends.mkldnn.is_available()


class _Trained(torch.autograd.Function):
    """Writes the weight's gradient into a lasting buffer: autograd would allocate a model's worth each step."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, gradient: Tensor) -> Tensor:
        context.save_for_backward(x)
        context.matrix = Matrix(weight, gradient)
        return product(x, weight).detach()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        (x,), (weight, gradient) = context.saved_tensors, context.matrix
        torch.mm(upstream.T, x, out=gradient)
        return torch.mm(upstream, weight, out=torch.empty_like(x)), None, None
