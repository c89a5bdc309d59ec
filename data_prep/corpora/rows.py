"""What the corpora's readers share: the rows that they yield, parsing, and the count of rows left out."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.files import Member
from data_prep.hashing import short_hash

log = logging.getLogger(__name__)

Raw = TypeVar("Raw")
Parsed = TypeVar("Parsed")

_ENOUGH_TO_REFUSE = 1000  # bad rows, so that gigabytes in the wrong format are not read to their end

Hook = Callable[[dict[str, Any]], Any]  # can shrink each object as soon as it is parsed


@dataclass(frozen=True, slots=True)
class CorpusRow:
    example: Example
    origin: str | None = None  # a hash of its article or post, where different inputs can share one


@dataclass(frozen=True, slots=True)
class SentenceCluster:
    """Distinct sentences that say the same thing."""

    id: str
    sentences: tuple[str, ...]
    rows: int = 1  # how many of the file's rows it joins
    first_is_input: bool = False  # the first sentence is the original, and the others paraphrase it


@dataclass
class Tally:
    read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)

    def drop(self, reason: str, rows: int = 1) -> None:
        if rows:
            self.dropped[reason] += rows


def parsed(
    member: Member,
    rows: Iterable[tuple[int, Raw]],
    parse: Callable[[Raw], Parsed],
    tally: Tally,
    *,
    expected: str,
    place: str = "line",
    warn: bool = True,
) -> Iterator[Parsed]:
    """Parse numbered rows. Bad ones are counted; a file with more bad than good is in the wrong format."""
    good, bad, first_bad = 0, 0, ""
    for number, row in rows:
        try:
            result = parse(row)
        except (ValueError, LookupError, TypeError) as error:
            bad += 1
            first_bad = first_bad or f"{member}, {place} {number}: expected {expected} ({_cause(error)})"
            if bad > max(good, _ENOUGH_TO_REFUSE):
                break
        else:
            good += 1
            yield result
    if bad > good:
        raise DataError(first_bad)
    if not good:
        raise DataError(f"{member} has no rows; expected {expected}")
    if bad and warn:
        log.warning("skipped %d malformed of %d rows. The first is %s", bad, good + bad, first_bad)
    tally.read += good + bad
    tally.drop("malformed", bad)


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return "this is not UTF-8 text" if isinstance(error, UnicodeError) else str(error)


def numbered_lines(member: Member) -> Iterator[tuple[int, bytes]]:
    return ((number, line) for number, line in enumerate(member.lines(), 1) if not line.isspace())


def text(value: object) -> str:
    """A field's text, as it is. Null counts as empty."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise TypeError(f"found {value!r:.40} in place of text")
    value.encode()  # JSON can spell half of a surrogate pair, which no file can hold
    return value


def content_id(example: Example) -> str:
    return short_hash(*example.content, *example.references)


def plain_example(source: str, *references: str, name: object = None) -> Example:
    """An example whose id, unless the corpus names it, follows from its text."""
    source, references = source.strip(), tuple(filter(None, map(str.strip, references)))
    name = content_id(Example("", source, references)) if name in (None, "") else name
    return Example(text(str(name)), source, references)


def json_document(member: Member, hook: Hook | None = None) -> Any:
    try:
        return json.loads("".join(member.text_lines()), object_hook=hook)
    except json.JSONDecodeError as error:
        raise DataError(f"{member}, line {error.lineno}: this is not valid JSON ({error.msg})") from None


def json_list(member: Member, key: str, hook: Hook | None = None) -> list[Any]:
    """The list under `key` of a JSON document."""
    document = json_document(member, hook)
    if not isinstance(document, dict) or not isinstance(document.get(key), list):
        raise DataError(f"{member}, line 1: expected a JSON object with a list {key!r}")
    return document[key]  # type: ignore[no-any-return]


def json_object(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line.decode())
    except json.JSONDecodeError as error:
        raise ValueError(f"this is not valid JSON: {error.msg}") from None
    if not isinstance(value, dict):
        raise TypeError("this is not a JSON object")
    return value


def question_example(name: object, context: str, answer: str, start: object, question: object) -> Example:
    """`answer_start` is right or None: the offset that the corpus gives is only where we look first."""
    start = (start if isinstance(start, int) else 0) + len(answer) - len(answer.lstrip())
    answer = answer.strip()
    if start < 0 or not context.startswith(answer, start):
        start = context.find(answer)
    example = plain_example(context, text(question), name=name)
    # The context is not stripped, which would move the offset, nor copied, since its questions share it.
    return replace(example, input=context, answer=answer, answer_start=start if start >= 0 else None)
