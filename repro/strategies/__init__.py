"""The selection strategies, as plain functions. A new built-in one needs one entry in `REGISTRY`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from repro.errors import StrategyError
from repro.strategies import work
from repro.strategies.beyond_the_paper import dual, facility_location, huds, longest, random_again, uherding
from repro.strategies.paper import (
    coreset,
    idds,
    mc_dropout,
    mean_token_entropy,
    oracle_without_references,
    random,
)
from repro.strategies.state import Strategy
from repro.user_code import STRATEGY, load_function


@dataclass(frozen=True)
class Registration:
    function: Strategy
    reads: work.Reads = field(default_factory=dict)  # what it asks of the model, which is its cost
    settings: tuple[str, ...] = ()  # the study keys that it uses, which its records are bound to


ORACLE = "oracle"
REGISTRY = {
    "random": Registration(random),
    "coreset": Registration(coreset, {"embed": work.pool}),
    "idds": Registration(idds, {"embed": work.pool}, ("idds_weight",)),
    "mte": Registration(mean_token_entropy, {"entropy": work.unlabeled}),
    "mc_dropout": Registration(mc_dropout, {"sample": work.candidates}, ("mc_passes", "mc_candidates")),
    ORACLE: Registration(oracle_without_references, {"generate": work.unlabeled}),  # see `oracle_for`
    "random_again": Registration(random_again),
    "longest": Registration(longest),
    "facility_location": Registration(facility_location, {"embed": work.pool}),
    "uherding": Registration(uherding, {"embed": work.pool, "entropy": work.unlabeled_once_trained}),
    "huds": Registration(huds, {"embed": work.unlabeled, "entropy": work.unlabeled}),
    "dual": Registration(dual, {"embed": work.pool, "sample": work.shortlists}, ("idds_weight", "mc_passes")),
}
PAPER_STRATEGIES = ("random", "coreset", "idds", "mte", "mc_dropout", ORACLE)  # sections 4.4 and 6.2.2
BUILT_IN = tuple(REGISTRY)


def find_strategy(name: str | Callable[..., Any], folder: Path, parameters: Mapping[str, Any]) -> Strategy:
    """A built-in strategy, `file.py:function`, `module:function` or a function, with its parameters bound."""
    if callable(name):
        return _bind_parameters(name, getattr(name, "__name__", type(name).__name__), parameters)
    if name not in REGISTRY:
        return _bind_parameters(load_function(name, folder, STRATEGY), name, parameters)
    function = REGISTRY[name].function
    if not parameters:
        return function
    return _bind_parameters(function, name, _checked_values(function, name, parameters))


def settings_of(name: str) -> set[str]:
    """The study keys that a built-in strategy depends on."""
    return set(REGISTRY[name].settings) if name in REGISTRY else set()


def reads_of(name: str) -> work.Reads:
    """What a strategy asks of the model. A user's strategy is taken to ask what Core-Set does."""
    return REGISTRY.get(name, REGISTRY["coreset"]).reads


def _bind_parameters(function: Callable[..., Any], name: str, parameters: Mapping[str, Any]) -> Strategy:
    """Parameters are the keyword arguments after (state, n). Errors will call the strategy by `name`."""
    signature = inspect.signature(function)
    try:
        filled = signature.bind_partial("state", "n").arguments
    except TypeError as error:
        raise StrategyError(f"the strategy {name} must be a function of (state, n): {error}") from error
    rest = [part for part in signature.parameters.values() if part.name not in filled]
    named = [part for part in rest if part.kind in (part.POSITIONAL_OR_KEYWORD, part.KEYWORD_ONLY)]
    taken = [part.name for part in named]
    takes_any = any(part.kind is part.VAR_KEYWORD for part in rest)
    for key in parameters:
        if key in filled or not (takes_any or key in taken):
            raise StrategyError(
                f"the strategy {name} has no parameter {key!r}. It takes {', '.join(taken) or 'none'}"
            )
    for part in named:
        if part.default is part.empty and part.name not in parameters:
            raise StrategyError(f"the strategy {name} needs a value for its parameter {part.name!r}")
    strategy = update_wrapper(partial(function, **parameters), function)
    strategy.__name__ = name
    return strategy


def _checked_values(function: Strategy, name: str, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    """A built-in strategy's annotations say which values its parameters may have."""
    hints = get_type_hints(function, include_extras=True)
    for key in sorted(parameters.keys() & list(hints)[2:-1]):  # between (state, n) and the return type
        try:
            TypeAdapter(hints[key]).validate_python(parameters[key], strict=True)
        except ValidationError as error:
            fault = error.errors()[0]["msg"].removeprefix("Input ")
            raise StrategyError(f"{key} of the strategy {name} {fault}, not {parameters[key]!r}") from error
    return parameters
