"""What a strategy is given, and what it gives back."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from data_prep.tasks import Prompt
from repro.errors import PoolExhaustedError, StrategyError, StudyError
from repro.metrics.words import ENGLISH
from repro.models.learner import Predictor

# The values that a built-in strategy's parameter may have.
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Passes = Annotated[int, Field(ge=2)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class StrategySettings:
    idds_weight: float = 0.67  # the IDDS authors' setting
    mc_passes: int = 10
    mc_candidates: int | None = None  # None scores the whole pool
    splitting: str = ENGLISH  # how the dataset's text is split into words


@dataclass(frozen=True)
class Picks:
    """Indices into `PoolState.unlabeled`, best first, and the selection score of each."""

    indices: Sequence[int]
    scores: Sequence[float | None]


@dataclass(frozen=True)
class PoolState:
    """The pool at the start of a round. It holds no target of an unlabeled example."""

    learner: Predictor  # the previous round's model
    pool: Sequence[Prompt]
    labeled_positions: Sequence[int]
    seed: int
    settings: StrategySettings = field(default_factory=StrategySettings)
    labeled_targets: Sequence[str] = ()  # in the order of `labeled`
    memory: dict[str, Any] = field(default_factory=dict)  # what the strategy keeps from round to round

    @property
    def unlabeled_positions(self) -> list[int]:
        return sorted(set(range(len(self.pool))).difference(self.labeled_positions))

    @cached_property
    def unlabeled(self) -> tuple[Prompt, ...]:
        return tuple(self.pool[position] for position in self.unlabeled_positions)

    @cached_property
    def labeled(self) -> tuple[Prompt, ...]:
        return tuple(self.pool[position] for position in self.labeled_positions)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def candidates(self, count: int | None) -> NDArray[np.intp]:
        """The indices of `count` random unlabeled examples, in pool order. None stands for all of them."""
        return np.sort(self.rng.permutation(len(self.unlabeled))[:count])

    def highest(self, scores: ArrayLike, n: int) -> Picks:
        """The n unlabeled examples with the highest of `scores`. Ties go to the earlier one."""
        values = np.asarray(scores, dtype=float)
        if values.shape != (len(self.unlabeled),) or not np.isfinite(values).all():
            raise ValueError(
                f"expected a finite score for each of the {len(self.unlabeled)} unlabeled examples"
            )
        best = np.argsort(-values, kind="stable")[:n]
        return Picks(best.tolist(), values[best].tolist())

    def lowest(self, scores: ArrayLike, n: int) -> Picks:
        picks = self.highest(-np.asarray(scores, dtype=float), n)
        return Picks(picks.indices, np.asarray(scores, dtype=float)[list(picks.indices)].tolist())


Strategy = Callable[[PoolState, int], Picks | Sequence[int] | NDArray[np.integer[Any]]]


def choose(strategy: Strategy, state: PoolState, n: int) -> tuple[list[int], list[float | None]]:
    """Run a strategy and check its batch. Returns positions in the pool, and their selection scores."""
    positions = state.unlabeled_positions
    if n > len(positions):
        raise PoolExhaustedError(
            f"the pool is exhausted: {n} examples are wanted and {len(positions)} are left"
        )
    name = getattr(strategy, "__name__", repr(strategy))
    try:
        picks = strategy(state, n)
    except (StudyError, OSError):
        raise
    except Exception as error:
        raise StrategyError(f"the strategy {name} raised {type(error).__name__}: {error}") from error
    if isinstance(picks, Sequence) or (isinstance(picks, np.ndarray) and picks.ndim == 1):
        picks = Picks(list(picks), [None] * len(picks))
    if fault := _fault(picks, n, len(positions)):
        raise StrategyError(f"the strategy {name} returned {fault}")
    assert isinstance(picks, Picks)
    try:  # the next round gets what a resumed run would read from the record
        state.memory.update(json.loads(json.dumps(_storable(state.memory), allow_nan=False)))
    except ValueError as error:
        raise StrategyError(
            f"the strategy {name} left a state.memory that cannot be stored: {error}"
        ) from error
    scores = [None if score is None else float(score) for score in picks.scores]
    return [positions[index] for index in picks.indices], scores


def _storable(value: object) -> object:
    match value:
        case np.ndarray() | np.generic():
            return _storable(value.tolist())
        case list() | tuple():
            return [_storable(item) for item in value]
        case dict() if all(isinstance(key, str) for key in value):
            return {key: _storable(item) for key, item in value.items()}
        case dict():
            raise ValueError("the keys of a dict must be strings")
        case None | str() | int() | float():
            return value
    raise ValueError(f"a {type(value).__name__} is not a number, string, list or dict")


def _fault(picks: object, n: int, unlabeled: int) -> str | None:
    if not isinstance(picks, Picks):
        return f"a {type(picks).__name__}, not Picks or a flat list of indices into state.unlabeled"
    for index in picks.indices:
        if not isinstance(index, Integral) or isinstance(index, bool):
            return f"a {type(index).__name__} where an index into state.unlabeled belongs"
        if not 0 <= int(index) < unlabeled:
            return f"{index}, but state.unlabeled has only {unlabeled} rows: labeled rows cannot be picked"
    if len(picks.indices) != n:
        return f"{len(picks.indices)} picks, not the {n} asked for"
    if len(set(picks.indices)) != n:
        return "the same example more than once"
    if len(picks.scores) != n or not all(
        s is None or (isinstance(s, Real) and math.isfinite(s)) for s in picks.scores
    ):
        return "scores that are not one finite number (or None) for each pick"
    return None
