"""Recognizing what a spreadsheet did to a text, so that it is not taken for a person's edit."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from data_prep.examples import Example
from data_prep.tables.cells import CUT_MARK, EXCEL_CELL_LIMIT, SHOWN_ERROR, excel_length, unspell

ALIKE = 0.6  # the least `likeness` of a text and its correction

_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\ufffe\uffff]")
_NUMBER = re.compile(r"[+-]?\d+(?:[.,](?P<decimals>\d+))?(?:e(?P<exponent>[+-]?0?\d{1,2}))?", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_CONVERTIBLE = re.compile(rf"true|false|(?=.*\d)(?:[\d\We]|[ap]m|(?:{_MONTHS})[a-z]{{0,6}}\b){{1,40}}", re.I)
_LOST = "?\ufffd"  # what an encoding puts in place of a letter that it lacks
_LOST_IN_A_WORD = re.compile(r"\ufffd|\?\?|\?[^\W\d]")
_ASCII_REST = re.compile(r"[^!->@-~]+")  # leaves the visible ASCII characters other than "?"
_WORD = re.compile(r"[^\s\u0e00-\U0010ffff]+|\S")


def plain(text: str) -> str:
    """The text without what saving it can change. Stored row keys are made from this."""
    text = unicodedata.normalize("NFC", unspell(text))
    return " ".join((text if text.isprintable() else _INVISIBLE.sub("", text)).split()).lstrip("' ")


def is_unedited(original: str, saved: str) -> bool:
    """Whether a spreadsheet explains any difference between the two."""
    return (
        plain(original) == plain(saved)
        or is_cut(saved)
        or _is_converted(original, saved)
        or is_garbled(original, saved)
        or bool(SHOWN_ERROR.fullmatch(saved))
    )


def is_cut(text: str) -> bool:
    """Whether we or a spreadsheet cut the text. Spaces at the cut may have been dropped since."""
    return text.endswith(CUT_MARK) or EXCEL_CELL_LIMIT - 50 < excel_length(text) <= EXCEL_CELL_LIMIT


def looks_converted(text: str) -> bool:
    """Whether the text is a number, a date or a truth value in the form that a spreadsheet gives it."""
    return len(text) <= 40 and bool(_CONVERTIBLE.fullmatch(text))


def number_span(text: str) -> tuple[float, float] | None:
    """A number's value, and how far rounding to its own digits or to Excel's 15 may have moved it."""
    if len(text) > 100 or not (number := _NUMBER.fullmatch(text)):
        return None
    value = float(text.replace(",", "."))
    last_digit = int(number["exponent"] or 0) - len(number["decimals"] or "")
    return value, max(abs(value) * 1e-14, 10.0**last_digit / 2 if last_digit > 0 else 0)


def same_value(original: str, saved: str) -> bool:
    before, after = number_span(original), number_span(saved)
    return abs(before[0] - after[0]) <= after[1] if before and after else original == saved


def is_garbled(original: str, saved: str) -> bool:
    """Whether `saved` is `original` after it was saved or opened in the wrong encoding."""
    if original.isascii() or saved == original:
        return False
    if saved == original.encode().decode("cp1252", errors="replace"):
        return True
    return (
        _count_lost(saved) > _count_lost(original)
        and _beyond_ascii(saved) < _beyond_ascii(original)
        and ascii_part(saved) == ascii_part(original)
    )


def ascii_part(text: str) -> str:
    """What is left of the text in any encoding."""
    return _ASCII_REST.sub("", text)


def looks_garbled(text: str) -> bool:
    """Whether most letters are lost. This needs no original, and so it misses a few lost accents."""
    return _count_lost(text) >= 2 and _count_lost(text) > sum(map(str.isalpha, text))


def has_lost_letters(label: str) -> bool:
    """For a label in a file that is known to be garbled. A question mark that ends a sentence is no loss."""
    return bool(_LOST_IN_A_WORD.search(label))


def likeness(original: Example, saved: Example) -> float:
    """From 0 to 1. A conversion or a wrong encoding costs nothing."""

    def ratio(before: str, after: str) -> float:
        if _is_converted(before, after) or is_garbled(before, after):
            return 1.0
        if max(len(before), len(after)) <= 200:
            return SequenceMatcher(None, before.casefold(), after.casefold(), autojunk=False).ratio()
        # Words are quicker to compare. Scripts without spaces go by character.
        first, second = (_WORD.findall(text[:1000]) for text in (before, after))
        return SequenceMatcher(None, first, second, autojunk=False).ratio()

    return min(ratio(original.input, saved.input), ratio(original.answer or "", saved.answer or ""))


def first_shuffled(originals: Sequence[Example], saved: Sequence[Example]) -> int | None:
    """The first row out of place, if in some column the changed rows have only swapped their texts."""
    columns = (zip(*(map(plain, row.content) for row in rows), strict=False) for rows in (originals, saved))
    for before, after in zip(*columns, strict=False):
        changed = [at for at in range(len(before)) if before[at] != after[at]]
        if changed and Counter(before) == Counter(after):
            return changed[0]
    return None


def _is_converted(original: str, saved: str) -> bool:
    """Whether a spreadsheet took the text for a number, a date or a truth value, as it does 007 and 1/2."""
    if number_span(original) and number_span(saved) and "," not in original:  # 1,000 may be one or a thousand
        return same_value(original, saved)
    # A spreadsheet changes the form, or swaps day and month. Other digits in the same form were typed.
    retyped = _DIGIT.sub("0", original) == _DIGIT.sub("0", saved) and sorted(original) != sorted(saved)
    return looks_converted(original) and looks_converted(saved) and not retyped


def _count_lost(text: str) -> int:
    return sum(map(text.count, _LOST))


def _beyond_ascii(text: str) -> int:
    return sum(not character.isascii() and character not in _LOST for character in text)
