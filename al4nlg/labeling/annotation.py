"""What one row of a sheet says."""

from dataclasses import dataclass, replace
from functools import cached_property

from al4nlg.labeling.exports import Revision
from al4nlg.labeling.keys import UNUSABLE, RowKey, label_check, text_key
from data_prep.examples import Example


@dataclass(frozen=True)
class Annotation:
    place: str
    example: Example  # it has no references unless the row is labeled
    selected_by: str = ""
    unusable: bool = False
    key: RowKey | None = None
    keeps_id: bool = True  # whether its id is the one that its key was written with
    origin: Example | None = None  # the pool's row, once that is found
    had_draft: bool = False
    table: str = ""  # the name of the table that it stands in
    is_ours: bool = True  # and not from a table that the user made
    written_id: str = ""  # as that table has it
    revision: Revision | None = None
    history: tuple[str, ...] = ()  # the `checks` of its row's answers so far: see versions.py

    @property
    def answers(self) -> tuple[str, ...]:
        return (UNUSABLE,) if self.unusable else self.example.references

    @property
    def checks(self) -> list[str]:
        return sorted(set(map(label_check, self.answers)))

    @property
    def is_answered(self) -> bool:
        return bool(self.answers)

    @cached_property
    def original_key(self) -> str:
        """The `text_key` of the row before any correction."""
        if self.origin is None and self.key:
            return self.key.text
        return text_key(self.origin or self.example)

    def without_answer(self) -> "Annotation":
        """How the row was selected still holds."""
        return replace(self, example=replace(self.example, references=()), unusable=False, history=())
