"""A cell's value as text or as a list of texts, and text that a spreadsheet must not run."""

import ast
import json
import math
import re
import warnings
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal

EXCEL_CELL_LIMIT = 32_767  # UTF-16 units
CUT_MARK = " [cut to fit this cell]"
# What Excel, Google Sheets and LibreOffice save in place of a formula that failed.
SHOWN_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:VALUE|REF|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!)|Err:5\d\d")

_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")  # spreadsheets turn a CR into an LF
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can hold an emoji cut in two; UTF-8 cannot
# xlsx spells the characters that XML cannot hold as _x000D_, and the underscore of such text as _x005F_.
_UNFIT_FOR_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4})")
_SPELLED = re.compile(r"_x(00[01][0-9a-fA-F]|005[fF]|[fF]{3}[efEF])_")

_STRING = r"""(?:"[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*')"""
_LIST = rf"\[\s*((?:{_STRING}\s*(?:,\s*)?)*)\]"  # NumPy leaves out the commas
_SQUAD_ANSWERS = rf"""\{{.*?["']text["']:\s*(?:array\()?{_LIST}.*\}}"""


@dataclass(frozen=True)
class SheetValue:
    """A worksheet's cell that shows something other than its value, such as $1,200.50 for 1200.5."""

    shown: str
    value: object
    number_format: str
    fault: str | None = None  # why it cannot be an input or a label; in other columns it does no harm

    def __str__(self) -> str:
        return self.shown

    def as_of(self, version: int) -> object:
        """Before version 3 of the rules for tables, only formats such as 000, 0.00 and 0% were followed."""
        if version >= 3 or re.fullmatch(r"General|0+(\.0+)?%?", self.number_format):
            return self
        return float(f"{self.value:.15g}") if isinstance(self.value, float) else self.value


class ChatInput(str):
    """A conversation's turns as one text."""

    without_system: str

    def as_of(self, version: int) -> object:
        """Before version 3 of the rules for tables, system turns were left out."""
        return self if version >= 3 else self.without_system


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
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\0").strip()


def protect(text: str) -> str:
    """Put an apostrophe before a formula, also one behind apostrophes, so that `unprotect` is exact."""
    return "'" + text if _FORMULA.match(text) else text


def unprotect(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def spell(text: str) -> str:
    return _UNFIT_FOR_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def unspell(text: str) -> str:
    return _SPELLED.sub(lambda found: chr(int(found[1], 16)), text)


def excel_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def written_list(text: str) -> list[str] | None:
    """The texts of `["a", "b"]`, `['a', 'b']` or `{"text": ["a", "b"]}`, and None for anything else."""
    text = text.strip()
    if not (found := re.fullmatch(_LIST if text.startswith("[") else _SQUAD_ANSWERS, text, re.DOTALL)):
        return None
    try:
        return [_unquoted(item) for item in re.findall(_STRING, found[1], re.DOTALL)]
    except (ValueError, SyntaxError):
        return None


def _unquoted(item: str) -> str:
    try:
        return str(json.loads(item, strict=False))
    except ValueError:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about a backslash that escapes nothing
            return str(ast.literal_eval(item.replace("\r", r"\r").replace("\n", r"\n")))
