"""A cell's value as text, and text that a spreadsheet must not run."""

import json
import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can hold an emoji cut in two; UTF-8 cannot


@dataclass(frozen=True)
class FormulaError:
    """A cell in which a spreadsheet shows an error such as #NAME?."""

    shown: str

    def __str__(self) -> str:
        return self.shown


def as_text(value: object) -> str:
    """What a person would expect to read in the cell."""
    match value:
        case None | []:
            return ""
        case str():
            return value if value.isascii() else _HALF_CHARACTER.sub("\ufffd", value)
        case bytes():
            return value.decode(errors="backslashreplace")
        case float() if math.isnan(value):
            return ""
        case float():
            return format(Decimal(repr(value)), "f").removesuffix(".0")
        case datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case date() | time():
            return value.isoformat()
        case [only]:
            return as_text(only)
        case bool() | list() | dict():
            return as_text(json.dumps(value, ensure_ascii=False, default=as_text))
    return str(value)


def tidy(text: str) -> str:
    """Drop what depends on the program that saved the file."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def protect(text: str) -> str:
    """Put an apostrophe before a formula, also one behind apostrophes, so that `unprotect` is exact."""
    return "'" + text if _FORMULA.match(text) else text


def unprotect(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text
