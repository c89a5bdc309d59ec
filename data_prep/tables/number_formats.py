"""What a spreadsheet in English shows for a number or a time under one of xlsx's number formats."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from data_prep.tables.cells import as_text

Moment = date | time | timedelta

# Each program shows these in the way of its user's country, so the file does not say what was seen.
_LOCAL_DATES = re.compile(r"mm-dd-yy|m/d/yy h:mm|\[\$-(?:F[48]00|x-sys\w+)\].*")
_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|y+|m+|d+|h+|s+(?:\.0+)?|[0#?.][0#?,.]*(?:e[+-]0+)?|.',
    re.IGNORECASE | re.DOTALL,
)
_DIGITS = re.compile(r"([0#?,]*?)(?:(\.)([0#?]*))?(,*)(?:(e[+-])(0+))?", re.IGNORECASE)
_COLOR = re.compile(r"\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.IGNORECASE)
_CURRENCY = re.compile(r"\[\$([^-]*)(?:-(.*))?\]")  # a symbol and a locale
_ENGLISH = re.compile(r"0*[0-9a-f]{0,2}09|en\b.*", re.IGNORECASE)
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_SECONDS = {"h": 3600, "m": 60, "s": 1}


class UnknownFormatError(ValueError):
    """The format has a part that we cannot follow, such as a condition or the months of another language."""


def shown(value: float | Moment, number_format: str) -> str:
    if number_format.lower() in ("general", "@") or _LOCAL_DATES.fullmatch(number_format):
        return as_text(value)
    sections: list[list[str]] = [[]]  # for positive numbers, negative ones, zero and text
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if isinstance(value, Moment):
        return _moment(value, sections[0]).strip()
    if any(re.match(r"\[[<>=]", token) for token in sections[0]):
        raise UnknownFormatError
    sections = [tokens for tokens in sections[:3] if "@" not in tokens] or [["General"]]
    at = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    text = _number(abs(Decimal(str(value))), sections[at]).strip()
    return "-" + text if value < 0 and at == 0 and re.search("[1-9]", text) else text


def _literal(token: str) -> str:
    if token[0] in '"\\':
        return token[1:-1] if token[0] == '"' else token[1:]
    if token[0] in "_*" or _COLOR.fullmatch(token):  # padding and color
        return ""
    if currency := _CURRENCY.fullmatch(token):
        return currency[1]
    if token[0] == "[" or (token.isascii() and token.isalpha()):
        raise UnknownFormatError
    return token


def _number(number: Decimal, tokens: Sequence[str]) -> str:
    number *= 100 ** tokens.count("%")
    slots = [token for token in tokens if re.match(r"\.?[0#?]", token)]
    if not slots:
        return "".join(as_text(float(number)) if t.lower() == "general" else _literal(t) for t in tokens)
    if fraction := re.fullmatch(r"(?:([#0])\\? )?[?#]+/(\?+)", "".join(tokens)):
        return _fraction(number, fraction[1], len(fraction[2]))
    if len(slots) == 1:
        texts = [_decimal(number, slots[0])]
    elif re.fullmatch("[0#]+", "".join(slots)) and "/" not in tokens:  # groups, as in a phone number
        digits = _decimal(number, "".join(slots))
        texts = []
        for slot in slots[:0:-1]:
            digits, texts = digits[: -len(slot)], [digits[-len(slot) :], *texts]
        texts.insert(0, digits)
    else:
        raise UnknownFormatError
    return "".join(texts.pop(0) if token in slots else _literal(token) for token in tokens)


def _decimal(number: Decimal, pattern: str) -> str:
    if not (found := _DIGITS.fullmatch(pattern)):
        raise UnknownFormatError
    whole, point, decimals, thousands, exponent_mark, exponent_digits = found.groups("")
    number, suffix = number.scaleb(-3 * len(thousands)), ""
    if exponent_mark:
        if whole != "0":
            raise UnknownFormatError
        number = Context(len(decimals) + 1, ROUND_HALF_UP).plus(number)
        power = number.adjusted() if number else 0
        sign = "-" if power < 0 else exponent_mark[1].strip("-")
        number, suffix = (
            number.scaleb(-power),
            f"{exponent_mark[0]}{sign}{abs(power):0{len(exponent_digits)}}",
        )
    rounded = number.quantize(Decimal(10) ** -len(decimals), ROUND_HALF_UP, Context(prec=400))
    before, _, after = f"{rounded:f}".partition(".")
    before = before.lstrip("0").zfill(whole.count("0"))
    if "," in whole:
        before = ",".join(re.findall(".{1,3}", before[::-1]))[::-1]
    return before + point + after.rstrip("0").ljust(decimals.count("0"), "0") + suffix


def _fraction(number: Decimal, whole_pattern: str | None, digits: int) -> str:
    nearest = Fraction(number).limit_denominator(10**digits - 1)
    if whole_pattern is None:
        return f"{nearest.numerator}/{nearest.denominator}"
    whole, rest = divmod(nearest, 1)
    return f"{whole if whole or whole_pattern == '0' else ''} {rest}" if rest else str(whole)


def _moment(value: Moment, tokens: Sequence[str]) -> str:
    if isinstance(value, timedelta):
        elapsed = value
    elif isinstance(value, datetime | time):
        elapsed = (
            datetime.combine(date.min, value if isinstance(value, time) else value.time()) - datetime.min
        )
    else:
        elapsed = timedelta()
    codes = [token.lower() for token in tokens]
    units = {
        at: code.lstrip("[")[0] for at, code in enumerate(codes) if re.match(r"\[[hms]+\]|[ymdhs]", code)
    }
    locales = [found[2] for found in map(_CURRENCY.fullmatch, tokens) if found and found[2]]
    has_words = any(re.fullmatch("m{3,}|d{3,}|am/pm", code) for code in codes)
    if has_words and not all(map(_ENGLISH.fullmatch, locales)):
        raise UnknownFormatError
    texts, order = (
        [token if at in units else "" for at, token in enumerate(tokens)],
        ["", *units.values(), ""],
    )
    for position, (at, unit) in enumerate(units.items(), 1):
        # "mm" means minutes after hours or before seconds, and otherwise the month.
        is_minutes = len(codes[at]) < 3 and (order[position - 1] == "h" or order[position + 1] == "s")
        if unit in "hs" or codes[at][0] == "[" or (unit == "m" and is_minutes):
            texts[at] = _clock(abs(elapsed), codes[at], has_12_hours="am/pm" in codes)
        elif isinstance(value, date):
            texts[at] = _calendar(value, codes[at])
        else:
            raise UnknownFormatError
    half = "PM" if elapsed.seconds >= 12 * 3600 else "AM"
    parts = (
        text or (half if t.lower() == "am/pm" else _literal(t)) for text, t in zip(texts, tokens, strict=True)
    )
    return "-" * (elapsed < timedelta()) + "".join(parts)


def _clock(elapsed: timedelta, code: str, *, has_12_hours: bool) -> str:
    unit, point, decimals = code.strip("[]").partition(".")
    count = elapsed // timedelta(seconds=_SECONDS[unit[0]])
    if code[0] != "[":  # brackets let it run on, as in 36:00
        count %= 24 if unit[0] == "h" else 60
        if unit[0] == "h" and has_12_hours:
            count = count % 12 or 12
    return f"{count:0{len(unit)}}{point}" + f"{elapsed.microseconds:06}"[: len(decimals)]


def _calendar(day: date, code: str) -> str:
    if code[0] == "y":
        return str(day.year)[-4 if len(code) > 2 else -2 :]
    if len(code) < 3:
        return f"{day.month if code[0] == 'm' else day.day:0{len(code)}}"
    name = _MONTHS.split()[day.month - 1] if code[0] == "m" else _DAYS.split()[day.weekday()]
    return name[:3] if len(code) == 3 else name[0] if code == "mmmmm" else name
