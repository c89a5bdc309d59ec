"""The benchmarks, and what can be asked of them. Speeds are compared only as ratios within one run."""

from dataclasses import dataclass
from pathlib import Path

from repro.models.learner import Precision

RACES = ("short", "long", "mc-dropout", "mc-selection", "training", "study")  # in the order in which they run
ROWS = (*RACES, "launches", "selection", "large-pool")
TEXT_ROWS = {"mc-selection", "study"}  # these need real text
DEFAULT_ROWS = {*RACES, "launches"} - {"long"}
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
    def wanted(self) -> set[str]:
        """The text rows run once, with the batch sizes that were best in two others."""
        rows = set(self.rows) or (set(RACES) - TEXT_ROWS if self.shape else DEFAULT_ROWS)
        return rows | {"short", "mc-dropout"} if rows & TEXT_ROWS else rows


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))
