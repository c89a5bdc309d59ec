"""The ways in which a study file says where a table is."""

import os
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator, model_validator

from data_prep.files import home_expanded
from data_prep.tables.text_files import reference_files

_FORMS = "a path, { url, sha256 }, { hub }, { input, target }, or a list of those"


def _resolved(value: object, info: ValidationInfo) -> Path:
    """A study's paths are relative to its file, whose `folder` is the context of the validation."""
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"give a file's path in quotes, not {value!r:.60}")
    return Path((info.context or {}).get("folder") or "") / home_expanded(value)


File = Annotated[Path, BeforeValidator(_resolved)]
Paths = Annotated[tuple[File, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v,))]


class _Location(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class HubTable(_Location):
    """One split of a dataset on the Hugging Face Hub."""

    hub: str
    split: str = "train"
    config: str | None = None
    revision: str | None = None


class UrlTable(_Location):
    """A file to download."""

    url: str
    sha256: str
    name: str | None = None  # the file's name, for an address that does not end in one

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.name or unquote(urlsplit(self.url).path)).name

    @property
    def public_url(self) -> str:
        """The address without its login and query, which may hold secrets. Results are published."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @field_validator("sha256")
    @classmethod
    def _check_hash(cls, sha256: str) -> str:
        if len(sha256) != 64 or sha256.lower().strip("0123456789abcdef"):
            raise ValueError("give the 64 hexadecimal digits that `sha256sum FILE` prints")
        return sha256.lower()

    @model_validator(mode="after")
    def _check_address(self) -> "UrlTable":
        if urlsplit(self.url).scheme not in ("http", "https"):
            raise ValueError(f"the url {self.url!r} must begin with https:// or http://")
        if not PurePosixPath(self.file_name).suffix.strip("."):
            raise ValueError(
                f'the url {self.url!r} does not show the format; add a name, as in name = "pool.csv"'
            )
        return self


class ParallelFiles(_Location):
    """Text files whose lines belong together, under any names."""

    input: File
    target: Paths


OneTable = Path | HubTable | UrlTable | ParallelFiles
TableSource = OneTable | tuple[OneTable, ...]


def parse_source(value: Any, info: ValidationInfo) -> TableSource:
    """A study's `pool` or `test`."""
    if not isinstance(value, list | tuple):
        return _parse_table(value, info)
    if not value:
        raise ValueError("the list of files is empty")
    return tuple(_parse_table(table, info) for table in value)


def _parse_table(value: Any, info: ValidationInfo) -> OneTable:
    if isinstance(value, dict):
        kinds: list[type[_Location]] = [HubTable, UrlTable, ParallelFiles]
        kind = max(kinds, key=lambda kind: len(value.keys() & kind.model_fields))
        if not value.keys() & kind.model_fields:
            raise ValueError(f"give {_FORMS}, not {value!r}")
        if unknown := next((key for key in value if key not in kind.model_fields), None):
            hint = "".join(
                f" (did you mean {key!r}?)" for key in get_close_matches(unknown, kind.model_fields, 1)
            )
            raise ValueError(f"unknown key {unknown!r}{hint}")
        value = kind.model_validate(value, context=info.context)
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        raise ValueError(f'write an address as {{ url = "{value}", sha256 = "..." }}')
    if isinstance(value, str | os.PathLike):
        return _resolved(value, info)
    if isinstance(value, HubTable | UrlTable | ParallelFiles):
        return value
    raise ValueError(f"give {_FORMS}, not {value!r:.60}")


def tables_in(source: TableSource | list[Any] | None) -> list[OneTable]:
    """Each table once. A file of references that is listed beside its inputs is part of their table."""
    listed = source if isinstance(source, tuple | list) else [source] if source else []
    references = {file for table in listed if isinstance(table, Path) for file in reference_files(table)}
    return [table for table in dict.fromkeys(listed) if table not in references]


def local_files(table: OneTable) -> tuple[Path, ...]:
    if isinstance(table, ParallelFiles):
        return (table.input, *table.target)
    return (table, *reference_files(table)) if isinstance(table, Path) else ()
