"""What the experiment asks of a model, whichever engine runs it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from data_prep.tasks import Prompt

Floats = NDArray[np.floating[Any]]
EngineName = str  # a key of `engines.ENGINES`
Precision = Literal["fp32", "bf16"]

# Training amplifies rounding, until two machines' models differ as two repetitions do. The loss of its first
# steps is still the same on both, and tells one set of labels from another.
EARLY_STEPS = 16
CPU_THREAD = "CPU thread"  # in the description of every CPU


class Output(NamedTuple):
    text: str
    hit_limit: bool  # decoding stopped at `max_new_tokens`, not at EOS


class EarlyLoss(NamedTuple):
    value: float
    engine: EngineName | None
    precision: str
    hardware: str  # as a record describes it

    @property
    def is_portable(self) -> bool:
        """The fast engine draws the same dropout masks on every CPU, and fp32 rounds too little to matter."""
        return (self.engine, self.precision) == ("fast", "fp32") and CPU_THREAD in self.hardware


@dataclass(frozen=True)
class Training:
    """Section 4.6, and the Trainer's default for the clipping that the paper leaves open."""

    epochs: int = 3
    batch_size: int = 8
    learning_rate: float = 5e-5
    max_grad_norm: float = 1.0
    average_weights: bool = False  # end with a `WeightAverage` of the epochs, which the paper does not


@dataclass(frozen=True)
class EngineSettings:
    device: str = "cpu"
    precision: Precision = "fp32"  # of the arithmetic; weights always stay fp32
    max_input_tokens: int = 512
    max_new_tokens: int = 64
    batch_tokens: int | None = None  # bounds an inference batch; None lets the engine choose
    training: Training = field(default_factory=Training)
    clean_up_spaces: bool = True  # decode "Yes , it is ." as "Yes, it is."
    show_progress: bool = False  # a bar on stderr during long passes
    # Keep every character of the labels, where the paper's recipe loses some. Only the special tokens in
    # the prompts' template are then read as such. Cache keys are made of the repr.
    verbatim: bool = field(default=False, repr=False)
    template: str = field(default="", repr=False)


class Predictor(Protocol):
    """A model as strategies see it. Every result is in the order of `prompts`."""

    def generate(self, prompts: Sequence[Prompt]) -> list[Output]:
        """Greedy outputs."""

    def entropies(self, prompts: Sequence[Prompt]) -> Floats:
        """[prompts]: mean entropy in nats over the greedy output's steps, EOS included."""

    def log_probs(self, prompts: Sequence[Prompt]) -> Floats:
        """[prompts]: mean log-probability of the greedy output's tokens, EOS included."""

    def sample(
        self, prompts: Sequence[Prompt], count: int, seed: int, temperature: float = 1.0
    ) -> list[list[str]]:
        """[prompts][count]: outputs sampled from the whole vocabulary, with dropout off."""

    def dropout_samples(self, prompts: Sequence[Prompt], passes: int, seed: int) -> list[list[str]]:
        """[prompts][passes]: greedy outputs with every dropout site on."""

    def embed(self, prompts: Sequence[Prompt]) -> Floats:
        """[prompts, width], float32: the last encoder state, averaged over each prompt's tokens."""


class Learner(Predictor, Protocol):
    @property
    def batch_tokens(self) -> int:
        """The inference batch size in use, for the record."""

    def fit(self, prompts: Sequence[Prompt], targets: Sequence[str], seed: int) -> None:
        """Fine-tune the base model afresh. With no examples, go back to the base model."""

    def early_loss(self) -> float:
        """The mean training loss of the last fit's first `EARLY_STEPS`, or 0 for the base model."""

    def beam_search(self, prompts: Sequence[Prompt], num_beams: int) -> list[Output]:
        """The outputs of Transformers' beam search with its default settings."""

    def save(self, folder: Path) -> None:
        """Write the current weights, the tokenizer and the decoding settings for `from_pretrained`."""


class ReusableLearner(Learner, Protocol):
    """What an engine adds, so that one loaded model can serve several datasets."""

    settings: EngineSettings

    def configure(self, settings: EngineSettings) -> None:
        """Take new settings. They must have the same `device`, `precision` and `batch_tokens`."""
