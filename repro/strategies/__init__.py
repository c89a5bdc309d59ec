"""The selection strategies of section 4.4, as plain functions."""

from collections.abc import Iterable
from pathlib import Path

from repro.strategies.custom import load_custom_strategy, source_digest
from repro.strategies.informativeness import mc_dropout, mean_token_entropy
from repro.strategies.representativeness import coreset, idds
from repro.strategies.state import PoolState, Strategy


def random(state: PoolState, n: int) -> list[int]:
    """The baseline: uniform picks."""
    return [int(index) for index in state.rng.permutation(len(state.unlabeled))[:n]]


STRATEGIES: dict[str, Strategy] = {
    "random": random,
    "coreset": coreset,
    "idds": idds,
    "mte": mean_token_entropy,
    "mc_dropout": mc_dropout,
}
ORACLE = "oracle"  # not in the dict, because it must be built from the references: see `oracle_for`
BUILT_IN = (*STRATEGIES, ORACLE)


def find_strategy(name: str, folder: Path) -> Strategy:
    """A built-in strategy other than Oracle, or a user's `file.py:function` or `module:function`."""
    return STRATEGIES.get(name) or load_custom_strategy(name, folder)


def strategy_sources(names: Iterable[str], folder: Path) -> dict[str, str]:
    """Load each user's strategy among `names`, and return a hash of its code."""
    return {name: source_digest(name, folder) for name in names if name not in BUILT_IN}
