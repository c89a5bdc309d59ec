"""Text measured and wrapped before it is placed, so that no name is too long for its place."""

import textwrap
from dataclasses import dataclass
from typing import Literal

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.textpath import text_to_path

from paper_figures.plots.style import INK, NORMAL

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

    def width(self, text: str) -> float:
        line = self._printable(text)
        return text_to_path.get_text_width_height_descent(line, self.properties, ismath=False)[0] / 72

    def wrap(self, text: str, width: float) -> list[str]:
        """Lines no wider than `width`. A word is broken only if it fills a line."""
        text = self._printable(text)
        lines, columns = [text] if text else [], len(text)
        while columns > 1 and (widest := max(map(self.width, lines), default=0)) > width:
            columns = max(1, min(columns - 1, int(max(map(len, lines)) * width / widest)))
            lines = textwrap.wrap(text, columns)
        return lines

    def _printable(self, text: str) -> str:
        """Spell out the characters that the font lacks: they would all be drawn as the same box."""
        face = get_font(findfont(self.properties))
        return "".join(
            character if face.get_char_index(ord(character)) else f"[U+{ord(character):04X}]"
            for character in " ".join(text.split())
        )
