"""Strategies that never ask the model, and which the others are measured against."""

from repro.strategies.state import PoolState


def random(state: PoolState, n: int) -> list[int]:
    """The paper's baseline: uniform picks."""
    return [int(index) for index in state.rng.permutation(len(state.unlabeled))[:n]]
