"""What a strategy keeps in `state.memory` from one batch of a session to the next."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from al4nlg.labeling.keys import A_STRATEGY, SELECTED_BY
from al4nlg.labeling.state import SettledRow
from data_prep.examples import Example
from repro.errors import SettingsError
from repro.strategies.state import PoolState


@dataclass(frozen=True)
class ShrunkPoolState(PoolState):
    """A pool in which rows keep their positions after they became unusable, test rows or copies of those."""

    gone: frozenset[int] = frozenset()

    @property
    def unlabeled_positions(self) -> list[int]:
        return [position for position in super().unlabeled_positions if position not in self.gone]


@dataclass(frozen=True)
class StrategyMemory:
    content: dict[str, Any] = field(default_factory=dict)
    rows: Sequence[Example] = ()  # the pool to whose positions the content may refer

    def arranged(self, pool: Sequence[Example]) -> tuple[list[Example], frozenset[int]]:
        """The pool with each row where the strategy last saw it, and the positions of those that are gone."""
        present = {example.id: example for example in pool}
        rows = {example.id: example for example in self.rows} | present
        return [*rows.values()], frozenset(at for at, name in enumerate(rows) if name not in present)


def refuse_lost_memory(label: str, settled: Sequence[SettledRow], picked_here: Container[str]) -> None:
    """No file holds a strategy's memory, and without it the picks would not be that strategy's."""
    for row in settled:
        if row.strategy in (label, A_STRATEGY) and row.example.id not in picked_here:
            by = "it" if row.strategy == label else f"a strategy that the column {SELECTED_BY} does not name"
            raise SettingsError(
                f"{label} remembers its earlier rounds only within one Python Session, but the id "
                f"{row.example.id!r} was picked in another command or session, by {by}. Go on with a "
                "strategy that needs no memory, or run all rounds in one Session"
            )
