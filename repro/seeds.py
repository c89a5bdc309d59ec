"""Every random choice has a seed of its own, so a resumed run equals an uninterrupted one."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Seeds:
    """The seeds of one repetition. They ignore the strategy, which pairs the comparisons with random."""

    study_seed: int
    dataset: str
    repetition: int

    def of(self, purpose: Literal["pool", "selection", "training"], round_number: int = 0) -> int:
        key = json.dumps([self.study_seed, self.dataset, self.repetition, round_number, purpose])
        return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4], "big")
