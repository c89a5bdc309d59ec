"""An entry of a study's `strategies` that is more than a name: it has a label, parameters or a function."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from repro.errors import SettingsError
from repro.strategies import BUILT_IN, find_strategy
from repro.strategies.state import Strategy
from repro.user_code import STRATEGY, Parts, function_digest, function_parts, source_digest, source_parts

# A name, "file.py:function" or a function; or a dict that has one of these under "name", and parameters.
StrategyEntry = str | Callable[..., Any] | dict[str, Any]


class Variant(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # a built-in strategy, or file.py:function
    parameters: dict[str, Any] = {}
    function: Callable[..., Any] | None = Field(None, exclude=True)  # when it was given in Python

    def load(self, folder: Path) -> Strategy:
        return find_strategy(self.function or self.name, folder, deepcopy(self.parameters))

    def digest(self, folder: Path) -> str | None:
        """A hash of the code, unless the strategy is built in."""
        if self.function:
            return function_digest(self.function)
        return None if self.name in BUILT_IN else source_digest(self.name, folder, STRATEGY)

    def parts(self, folder: Path, settings: Mapping[str, Any]) -> Parts:
        """All that a user's strategy depends on, given the study keys that `state.settings` offers."""
        if self.function:
            return function_parts(self.function, settings)
        return source_parts(self.name, folder, STRATEGY, settings)


def read_entry(entry: object) -> tuple[str, Variant]:
    """The label and the meaning of a name, a function, or a table with either of them under `name`."""
    parameters = dict(entry) if isinstance(entry, dict) else {"name": entry}
    if "name" not in parameters:
        raise SettingsError(f'the table {entry} needs a `name`, such as "idds" or "file.py:function"')
    source, label = parameters.pop("name"), parameters.pop("label", None)
    parameters = {key: _storable(key, value) for key, value in parameters.items()}
    if isinstance(source, str):
        name, variant = source, Variant(name=source, parameters=parameters)
    elif callable(source):
        name = getattr(getattr(source, "func", source), "__name__", type(source).__name__)
        variant = Variant(name=f"the Python function {name}", parameters=parameters, function=source)
    else:
        raise SettingsError(f"a strategy is a name in quotes, or a table with a `name`, not {source!r}")
    if label is None:
        label = " ".join([name, *(f"{key}={value}" for key, value in parameters.items())])
    if not isinstance(label, str) or not label.strip() or not label.isprintable():
        raise SettingsError(f"the `label` of {name} must be one line of text in quotes, not {label!r}")
    return label.strip(), variant


def _storable(key: str, value: object) -> Any:
    """The value as a record gives it back, so that the two compare equal."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=lambda array: array.tolist()))
    except (AttributeError, TypeError, ValueError):
        raise SettingsError(
            f"the parameter {key!r} must be a finite number, a text, true or false, or a list or table of "
            f"those, not {value}"
        ) from None
