"""The keys of a study, each with its default and the records that it binds. The defaults are the paper's."""

from enum import Enum, auto
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from repro.models.learner import EngineName, EngineSettings, Precision, Training
from repro.strategies import PAPER_STRATEGIES
from repro.strategies.state import StrategySettings
from repro.strategies.variants import Variant

Count = Annotated[int, Field(strict=True, ge=1)]
Natural = Annotated[int, Field(strict=True, ge=0)]
Positive = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]

MIN_REPETITIONS = 3  # of a verdict
STATED = "the paper states this default"  # any other is our reading of it


class Binds(Enum):
    """What a change of a key's value would change. `store/identity.py` applies this."""

    NOTHING = auto()
    VERDICTS = auto()  # no record, only what is concluded from them
    ROUNDING = auto()  # every record, but only as much as another machine would
    EVERYTHING = auto()
    SELECTION = auto()  # every record in which a strategy has picked
    TRAINING = auto()  # every record of a fine-tuned model
    ANALYSIS = auto()  # the records of first batches
    ITS_STRATEGIES = auto()  # the records of the strategies that `REGISTRY` says use it
    ITS_DATASETS = auto()  # what it makes of a dataset, whose entry in `study.json` says so


class StudySettings(BaseModel):
    name: Annotated[str, Binds.NOTHING] = Field(min_length=1)
    needs_gpu: Annotated[bool, Binds.NOTHING] = False  # refuse the CPU unless it is asked for

    model: Annotated[str, Binds.EVERYTHING, STATED] = Field("google/flan-t5-large", min_length=1)
    revision: Annotated[str | None, Binds.EVERYTHING] = None
    engine: Annotated[EngineName | None, Binds.ROUNDING] = None
    precision: Annotated[Literal[Precision, "auto"], Binds.ROUNDING] = "auto"
    batch_tokens: Annotated[Count | None, Binds.NOTHING] = None

    # The strategies' labels, and what a label stands for unless it is a strategy's own name.
    strategies: Annotated[tuple[str, ...], Binds.NOTHING] = Field(PAPER_STRATEGIES, min_length=1)
    variants: Annotated[dict[str, Variant], Binds.ITS_STRATEGIES] = {}
    schedule: Annotated[tuple[Count, ...], Binds.TRAINING, STATED] = Field(
        (20,) * 10 + (100,) * 8, min_length=1
    )
    warm_start: Annotated[Natural, Binds.SELECTION] = 0  # the first rounds, in which all take random's batch
    repetitions: Annotated[Count, Binds.VERDICTS, STATED] = 5
    pool_size: Annotated[Count, Binds.SELECTION, STATED] = 10_000
    test_size: Annotated[Count, Binds.EVERYTHING] = 1_500
    seed: Annotated[Natural, Binds.SELECTION] = 0

    epochs: Annotated[Count, Binds.TRAINING, STATED] = Training.epochs
    batch_size: Annotated[Count, Binds.TRAINING, STATED] = Training.batch_size
    learning_rate: Annotated[Positive, Binds.TRAINING, STATED] = Training.learning_rate
    max_grad_norm: Annotated[Positive, Binds.TRAINING] = Training.max_grad_norm
    average_weights: Annotated[bool, Binds.TRAINING] = Training.average_weights
    max_input_tokens: Annotated[Count, Binds.EVERYTHING] = EngineSettings.max_input_tokens
    num_beams: Annotated[Count, Binds.EVERYTHING] = 1  # for the test outputs only

    idds_weight: Annotated[float, Binds.ITS_STRATEGIES] = Field(
        StrategySettings.idds_weight, strict=True, ge=0, le=1
    )
    mc_passes: Annotated[int, Binds.ITS_STRATEGIES] = Field(StrategySettings.mc_passes, strict=True, ge=2)
    mc_candidates: Annotated[Count | None, Binds.ITS_STRATEGIES] = StrategySettings.mc_candidates

    analysis_batch: Annotated[Natural, Binds.ITS_DATASETS, STATED] = 100  # each dataset has its own size
    outlier_neighbors: Annotated[Count, Binds.ANALYSIS, STATED] = 10
    formality_model: Annotated[str, Binds.ITS_DATASETS] = "microsoft/deberta-v3-base"

    # The smallest gain that matters, as a share of training's gain.
    margin: Annotated[Positive, Binds.VERDICTS] = 0.2
    anytime_valid: Annotated[bool, Binds.VERDICTS] = False

    def variant(self, label: str) -> Variant:
        return self.variants.get(label) or Variant(name=label)


def keys_marked(*marks: Binds | str) -> list[str]:
    """The keys that have any of these marks, in the order above."""
    fields = StudySettings.model_fields
    return [key for key, field in fields.items() if any(mark in field.metadata for mark in marks)]


def default_of(key: str) -> object:
    """As JSON would give it back."""
    default = StudySettings.model_fields[key].default
    return list(default) if isinstance(default, tuple) else default
