"""Recognizing what a spreadsheet did to a sheet, so that it is not taken for a person's edit."""

import re
from collections import Counter
from collections.abc import Sequence

_LOST = "?\ufffd"  # what an encoding puts in place of a letter that it lacks
_LOST_IN_A_WORD = re.compile(r"\ufffd|\?\?|\?[^\W\d]")
_ASCII_REST = re.compile(r"[^!->@-~]+")  # leaves the visible ASCII characters other than "?"


def is_garbled(original: str, saved: str) -> bool:
    """Whether `saved` is `original` after it was saved or opened in the wrong encoding."""
    if original.isascii() or saved == original:
        return False
    if saved == original.encode().decode("cp1252", errors="replace"):
        return True
    lost_letters = _count_lost(saved) > _count_lost(original) and _beyond_ascii(saved) < _beyond_ascii(
        original
    )
    return lost_letters and _ASCII_REST.sub("", saved) == _ASCII_REST.sub("", original)


def looks_garbled(text: str) -> bool:
    """Whether most letters are lost. This needs no original, and so it misses a few lost accents."""
    return _count_lost(text) >= 2 and _count_lost(text) > sum(map(str.isalpha, text))


def has_lost_letters(label: str) -> bool:
    """For a label in a file that is known to be garbled. A question mark that ends a sentence is no loss."""
    return bool(_LOST_IN_A_WORD.search(label))


def first_shuffled(originals: Sequence[object], saved: Sequence[object]) -> int | None:
    """The first row out of place, if the changed rows have only swapped their values with each other."""
    changed = [row for row, pair in enumerate(zip(originals, saved, strict=True)) if pair[0] != pair[1]]
    swapped = Counter(originals[row] for row in changed) == Counter(saved[row] for row in changed)
    return changed[0] if changed and swapped else None


def _count_lost(text: str) -> int:
    return sum(map(text.count, _LOST))


def _beyond_ascii(text: str) -> int:
    return sum(not character.isascii() and character not in _LOST for character in text)
