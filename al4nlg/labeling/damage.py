"""Recognizing what a spreadsheet did to a sheet, so that it is not taken for a person's edit."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from data_prep.tables.cells import CUT_MARK, EXCEL_CELL_LIMIT, excel_length, unspell

_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\ufffe\uffff]")
_NUMBER = re.compile(r"[+-]?\d+(?:[.,](?P<decimals>\d+))?(?:e(?P<exponent>[+-]?0?\d{1,2}))?", re.IGNORECASE)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_CONVERTIBLE = re.compile(rf"true|false|(?=.*\d)(?:[\d\We]|[ap]m|(?:{_MONTHS})[a-z]{{0,6}}\b){{1,40}}", re.I)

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


def plain(text: str) -> str:
    """The text without what saving it can change."""
    text = unicodedata.normalize("NFC", unspell(text))
    return " ".join((text if text.isprintable() else _INVISIBLE.sub("", text)).split()).lstrip("' ")


def is_damaged(original: str, saved: str) -> bool:
    """Whether a spreadsheet explains the difference between the two, so that it is not a person's edit."""
    return _is_cut(saved) or _is_converted(original, saved) or is_garbled(original, saved)


def looks_converted(text: str) -> bool:
    """Whether the text is a number, a date or a truth value in the form that a spreadsheet gives it."""
    return len(text) <= 40 and bool(_CONVERTIBLE.fullmatch(text))


def _span(identifier: str) -> tuple[float, float] | None:
    """A numeric id's value, and how far rounding to its own digits or to Excel's 15 may have moved it."""
    if len(identifier) > 100 or not (number := _NUMBER.fullmatch(identifier)):
        return None
    value = float(identifier.replace(",", "."))
    last_digit = int(number["exponent"] or 0) - len(number["decimals"] or "")
    return value, max(abs(value) * 1e-14, 10.0**last_digit / 2 if last_digit > 0 else 0)


def _same_id(original: str, saved: str) -> bool:
    before, after = _span(original), _span(saved)
    return abs(before[0] - after[0]) <= after[1] if before and after else original == saved


def _is_cut(text: str) -> bool:
    """Whether we or a spreadsheet cut the text. Spaces at the cut may have been dropped since."""
    return text.endswith(CUT_MARK) or EXCEL_CELL_LIMIT - 50 < excel_length(text) <= EXCEL_CELL_LIMIT


def _is_converted(original: str, saved: str) -> bool:
    """Whether a spreadsheet took the text for a number, a date or a truth value, as it does 007 and 1/2."""
    if _span(original) and _span(saved) and "," not in original:  # 1,000 may be either a thousand or one
        return _same_id(original, saved)
    return looks_converted(original) and looks_converted(saved)
