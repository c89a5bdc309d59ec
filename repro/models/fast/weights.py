"""T5's weights as a few stacks, one for each kind, and the way between them and a Transformers model.

A stack is [layers, parts, outputs, inputs], or [layers, parts, width] for a norm. Its parts (q, k and v, say)
lie side by side, so they make one matrix product, yet each stays a parameter of its own to the optimizer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from transformers.activations import ACT2FN

from repro.models.fast.kernels import allocate

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Architecture:
    heads: int
    gated: bool
    activation: Callable[[Tensor], Tensor]
    epsilon: float
    max_distance: int  # relative positions beyond it share one bucket
    output_scale: float
    dropout_rate: float
    start_token: int


def architecture_of(model: Any) -> Architecture:
    config = model.config
    if transformers.__version__.startswith("4."):
        scaled = _is_tied(model)
    else:  # every head is now called tied, so T5 has a flag of its own, and mT5 never scales
        scaled = config.model_type == "t5" and config.scale_decoder_outputs
    return Architecture(
        heads=config.num_heads,
        gated=config.is_gated_act,
        activation=_tanh_gelu if config.dense_act_fn == "gelu_new" else ACT2FN[config.dense_act_fn],
        epsilon=config.layer_norm_epsilon,
        max_distance=config.relative_attention_max_distance,
        output_scale=config.d_model**-0.5 if scaled else 1.0,
        dropout_rate=config.dropout_rate,
        start_token=model.generation_config.decoder_start_token_id,
    )


def empty_stacks(model: Any, device: torch.device) -> Weights:
    return {
        name: allocate((len(layers), len(layers[0]), *layers[0][0].weight.shape), torch.float32, device)
        for name, layers in _modules(model).items()
    }


def read_weights(model: Any, weights: Weights) -> None:
    for ours, theirs in pair_up(model, weights):
        ours.copy_(theirs)


def write_weights(model: Any, weights: Weights) -> None:
    for ours, theirs in pair_up(model, weights):
        theirs.copy_(ours)


def pair_up(model: Any, weights: Weights) -> list[tuple[Tensor, Tensor]]:
    """Each of the model's parameters, after its place in the stacks."""
    return [
        (weights[name][layer, part], module.weight.detach())
        for name, layers in _modules(model).items()
        for layer, parts in enumerate(layers)
        for part, module in enumerate(parts)
    ]


def _modules(model: Any) -> dict[str, list[list[Any]]]:
    """[layer][part] for each stack. A tied model has no "head"."""
    stacks = {"embedding": [[model.shared]]} | ({} if _is_tied(model) else {"head": [[model.lm_head]]})
    for side in ("encoder", "decoder"):
        blocks = getattr(model, side).block
        stacks[f"{side}.positions"] = [[blocks[0].layer[0].SelfAttention.relative_attention_bias]]
        stacks[f"{side}.final_norm"] = [[getattr(model, side).final_layer_norm]]
        for block in blocks:
            for name, parts in _block_modules(*block.layer).items():
                stacks.setdefault(f"{side}.{name}", []).append(parts)
    return stacks


def _block_modules(*sublayers: Any) -> dict[str, list[Any]]:
    own, dense = sublayers[0].SelfAttention, sublayers[-1].DenseReluDense
    modules = {
        "norms": [sublayer.layer_norm for sublayer in sublayers],
        "qkv": [own.q, own.k, own.v],
        "out": [own.o],
        "up": [dense.wi_0, dense.wi_1] if hasattr(dense, "wi_0") else [dense.wi],
        "down": [dense.wo],
    }
    if len(sublayers) == 3:
        cross = sublayers[1].EncDecAttention
        modules |= {"cross_q": [cross.q], "cross_kv": [cross.k, cross.v], "cross_out": [cross.o]}
    return modules


def _tanh_gelu(x: Tensor) -> Tensor:
    if x.requires_grad or not x.is_cpu or x.dtype != torch.float32:
        return functional.gelu(x, approximate="tanh")
    scale = math.sqrt(8 / math.pi)  # (1 + tanh u) / 2 = sigmoid 2u, and a CPU's sigmoid is far cheaper
    return torch.addcmul(x.new_tensor(scale), x, x, value=0.044715 * scale).mul_(x).sigmoid_().mul_(x)


def _is_tied(model: Any) -> bool:
    return model.lm_head.weight is model.shared.weight
