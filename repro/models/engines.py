"""The choice between the two engines."""

from repro.errors import SettingsError
from repro.models.checkpoints import Checkpoint
from repro.models.learner import EngineName, EngineSettings, Learner

T5_FAMILY = ("t5", "mt5")


def resolve_engine(requested: EngineName | None, checkpoint: Checkpoint) -> EngineName:
    """`fast` is the default wherever it applies."""
    is_t5 = checkpoint.config.get("model_type") in T5_FAMILY
    if requested == "fast" and not is_t5:
        raise SettingsError(
            f"the fast engine runs only T5 models: use the reference engine for {checkpoint.name!r}"
        )
    return requested or ("fast" if is_t5 else "reference")


def load_learner(engine: EngineName, checkpoint: Checkpoint, settings: EngineSettings) -> Learner:
    from repro.models.fast.learner import FastLearner
    from repro.models.reference import ReferenceLearner

    return (FastLearner if engine == "fast" else ReferenceLearner)(checkpoint, settings)
