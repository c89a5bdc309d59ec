"""Text measured and wrapped before it is placed, so that no name is too long for its place."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.textpath import text_to_path

from paper_figures.names import code_point
from paper_figures.plots.style import FAMILY, INK, NORMAL

LEADING = 1.3


@dataclass(frozen=True)
class Font:
    size: float = NORMAL
    weight: Literal["normal", "bold"] = "normal"
    colour: str = INK

    @property
    def properties(self) -> FontProperties:
        return FontProperties(size=self.size, weight=self.weight)

    @property
    def line_height(self) -> float:
        """In inches, like every length on a page."""
        return self.size * LEADING / 72

    def width(self, line: str) -> float:
        """Of a line from `wrap`. Kerning is left out: it moves the end by less than the gaps around it."""
        return math.fsum(_advance(character, self.weight) or 0 for character in line) * self.size / 72

    def wrap(self, text: str, width: float) -> list[str]:
        """Lines no wider than `width`, broken after spaces and the separators of paths and identifiers."""
        lines = [""]
        for word in re.findall(r"[^ /_:]*.", self._printable(text)):
            for piece in [word] if self.width(word.rstrip()) <= width else word:
                if self.width((lines[-1] + piece).strip()) > width:
                    lines.append("")
                lines[-1] += piece
        return [line.strip() for line in lines if line.strip()]

    def _printable(self, text: str) -> str:
        """Spell out the characters that the font lacks: they would all be drawn as the same box."""
        return "".join(
            f"[{code_point(character)}]" if _advance(character, self.weight) is None else character
            for character in " ".join(text.split())
        )


@cache
def _advance(character: str, weight: str) -> float | None:
    """A character's width at size 1, or None if the font lacks it."""
    face = get_font(findfont(FontProperties(family=[FAMILY], weight=weight)))
    if not face.get_char_index(ord(character)):
        return None
    large = FontProperties(family=[FAMILY], weight=weight, size=100)
    between, around = (
        text_to_path.get_text_width_height_descent(text, large, ismath=False)[0]
        for text in (f"|{character}|", "||")
    )
    return (between - around) / 100
