"""The benchmarks, and what can be asked of them. Speeds are compared only as ratios within one run."""

from dataclasses import dataclass
from pathlib import Path

from repro.models.learner import Precision

ENGINE_ROWS = ("short", "long", "mc-dropout", "training")
TEXT_ROWS = ("mc-selection", "study")  # these score real text
ROWS = (*ENGINE_ROWS, *TEXT_ROWS, "launches", "selection", "large-pool")
DEFAULT_ROWS = ("short", "mc-dropout", "training", *TEXT_ROWS, "launches")
DEFAULT_MODEL = "google/flan-t5-small"
SHAPES = {  # of FLAN-T5, apart from the last
    "large": {"d_model": 1024, "d_ff": 2816, "num_heads": 16, "num_layers": 24},
    "small": {"d_model": 512, "d_ff": 1024, "num_heads": 6, "num_layers": 8},
    "tiny": {"d_model": 128, "d_ff": 64, "num_heads": 2, "num_layers": 1},
}


@dataclass(frozen=True)
class Plan:
    rows: tuple[str, ...]  # if empty, the default rows
    raw: Path | None
    model: str
    shape: str | None  # random weights of this shape, in place of `model` and real text
    device: str | None
    precision: Precision | None
    scale: float | None

    @property
    def wanted(self) -> tuple[str, ...]:
        return self.rows or (ENGINE_ROWS if self.shape else DEFAULT_ROWS)


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))
