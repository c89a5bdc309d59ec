"""JSON for the readers, with errors that name the file and the line."""

import json
from collections.abc import Callable
from typing import Any

from data_prep.errors import DataError
from data_prep.fetch.members import Member

Hook = Callable[[dict[str, Any]], Any]  # can shrink each object as soon as it is parsed


def json_document(member: Member, hook: Hook | None = None) -> Any:
    try:
        with member.open() as stream:
            return json.loads(stream.read(), object_hook=hook)
    except json.JSONDecodeError as error:
        raise DataError(f"{member}, line {error.lineno}: this is not valid JSON ({error.msg})") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{member}, line {line}: this is not UTF-8 text") from None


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
