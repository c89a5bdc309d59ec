"""The engines by name, the choice between them, and keeping a loaded model for the next job."""

from dataclasses import dataclass
from pkgutil import resolve_name

from repro.errors import SettingsError
from repro.models.checkpoints import Checkpoint
from repro.models.learner import EngineName, EngineSettings, Learner, ReusableLearner

T5_FAMILY = ("t5", "mt5")


@dataclass(frozen=True)
class Engine:
    learner: str  # `module:class`, imported only when a model is loaded
    model_types: tuple[str, ...] | None = None  # None takes every architecture
    scope: str = "any model"  # the same in words

    def runs(self, checkpoint: Checkpoint) -> bool:
        return self.model_types is None or checkpoint.config.get("model_type") in self.model_types


# The default for a model is the first engine that runs it.
ENGINES: dict[EngineName, Engine] = {
    "fast": Engine("repro.models.fast.learner:FastLearner", T5_FAMILY, "T5 models"),
    "reference": Engine("repro.models.reference:ReferenceLearner"),
}


def find_engine(name: EngineName) -> Engine:
    if name not in ENGINES:
        raise SettingsError(f"unknown engine {name!r}: use {' or '.join(ENGINES)}")
    return ENGINES[name]


def resolve_engine(requested: EngineName | None, checkpoint: Checkpoint) -> EngineName:
    """Check that the requested engine runs this model. With no request, choose one that does."""
    default = next(name for name, engine in ENGINES.items() if engine.runs(checkpoint))
    if requested and not (engine := find_engine(requested)).runs(checkpoint):
        raise SettingsError(
            f"the {requested} engine runs only {engine.scope}: "
            f"use the {default} engine for {checkpoint.name!r}"
        )
    return requested or default


def load_learner(engine: EngineName, checkpoint: Checkpoint, settings: EngineSettings) -> ReusableLearner:
    learner: ReusableLearner = resolve_name(find_engine(engine).learner)(checkpoint, settings)
    return learner


class LearnerCache:
    """Holds one loaded model, so that a worker does not read it from disk again for each job."""

    def __init__(self) -> None:
        self._key: object = None
        self._learner: ReusableLearner | None = None

    def learner(self, engine: EngineName, checkpoint: Checkpoint, settings: EngineSettings) -> Learner:
        """The base model with these settings. A learner that was returned earlier must not be used again."""
        key = (engine, checkpoint, settings.device, settings.precision, settings.batch_tokens)
        if self._learner is not None and key == self._key:
            if settings != self._learner.settings:  # otherwise it keeps the pool's tokens
                self._learner.configure(settings)
            self._learner.fit([], [], seed=0)
        else:
            self.clear()  # first, because two models may not fit in memory
            self._learner, self._key = load_learner(engine, checkpoint, settings), key
        return self._learner

    def clear(self) -> None:
        self._learner = None
