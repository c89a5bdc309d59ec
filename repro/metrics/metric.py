"""What the experiment asks of a metric, and a user's function as one. Higher is better."""

import math
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol, SupportsFloat

import numpy as np

from data_prep.examples import Example
from data_prep.tasks import Task
from repro.errors import SettingsError
from repro.models.learner import Floats

ScoreFunction = Callable[[list[str], list[list[str]], list[str]], float]
_TRIAL_SIZE = 8
_MADE_UP = (
    Example("1", "The lift has been stuck since Monday.", ("The lift is out of order.",)),
    Example("2", "Rain drips into the reading room.", ("The roof of the reading room leaks.",)),
)


@dataclass(frozen=True)
class Score:
    value: float
    parts: dict[str, float]  # what the value was computed from
    signature: str  # the settings that it was computed with


class Metric(Protocol):
    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        """The score of a test set. The built-in ones go up to 100."""

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        """[examples]: the per-example scores that Oracle and Figure 5 use."""


def main_texts(examples: Sequence[Example], task: Task | None) -> list[str]:
    """What metrics and baselines take for the input: the longest column, or a question's context.

    `Example.input` is only the column that a row must fill. Without a task, there is no other.
    """
    return [task.prompt(example).body if task else example.input for example in examples]


class _RaisedError(SettingsError):
    """The user's function raised an exception."""


@dataclass(frozen=True)
class OwnMetric:
    """A user's `score(outputs, references, inputs) -> float`."""

    name: str
    function: ScoreFunction
    source: str | None = None  # a hash of the code
    task: Task | None = None

    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        return Score(self._call(outputs, examples), {}, f"{self.name}|code:{self.source}")

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        """An example's score is that of a test set which holds only this example."""
        pairs = zip(outputs, examples, strict=True)
        return np.array([self._call([output], [example]) for output, example in pairs])

    def try_out(self, examples: Sequence[Example], per_example: bool) -> None:
        """Score the first references as if they were outputs."""
        labeled = [example for example in examples if example.references][:_TRIAL_SIZE]
        trial = labeled or _MADE_UP
        outputs = [example.references[0] for example in trial]
        # A metric may rightly fail on made-up text, for instance if it parses the references.
        with suppress(*(() if labeled else (_RaisedError,))):
            self.corpus(outputs, trial)
            if per_example:
                self.each(outputs, trial)

    def prefers_wrong_outputs(self, examples: Sequence[Example]) -> bool:
        """Whether the same outputs score less against their own references than against other rows'.

        An error rate does. A metric that ignores the references scores both alike.
        """
        trial = examples[:_TRIAL_SIZE]
        outputs, others = [example.references[0] for example in trial], [*trial[1:], trial[0]]
        swapped = [replace(e, references=other.references) for e, other in zip(trial, others, strict=True)]
        try:
            right, wrong = self._call(outputs, trial), self._call(outputs, swapped)
        except SettingsError:  # a metric may rightly fail if a reference does not fit its input
            return False
        return right < wrong and not math.isclose(right, wrong)

    def _call(self, outputs: Sequence[str], examples: Sequence[Example]) -> float:
        references = [list(example.references) for _, example in zip(outputs, examples, strict=True)]
        given = f"{len(outputs)} outputs"
        if len(outputs) == 1:
            given = f"the one output {reprlib.repr(outputs[0])} (Oracle and Figure 5 score single examples)"
        try:
            result: object = self.function(list(outputs), references, main_texts(examples, self.task))
        except Exception as error:
            raise _RaisedError(
                f"the metric {self.name} failed on {given}: {type(error).__name__}: {error}"
            ) from error
        is_number = isinstance(result, SupportsFloat) and getattr(result, "ndim", 0) == 0
        if not (is_number and not isinstance(result, str) and math.isfinite(result)):  # type: ignore[arg-type]
            raise SettingsError(
                f"the metric {self.name} must return one finite number, "
                f"but it returned {reprlib.repr(result)} for {given}"
            )
        return float(result)  # type: ignore[arg-type]
