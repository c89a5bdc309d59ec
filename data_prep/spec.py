"""One `[[datasets]]` entry of a study file."""

import difflib
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from data_prep.corpora import CORPORA
from data_prep.corpora.corpus import Corpus
from data_prep.errors import DataError
from data_prep.prepared import PairsFrom
from data_prep.tables.locations import (
    File,
    Paths,
    TableSource,
    UrlTable,
    local_files,
    parse_source,
    tables_in,
)
from data_prep.tasks import TABLE_VERSION, TASKS, Task, make_task


class DatasetSpec(BaseModel):
    """A built-in dataset or, when it has a `pool`, the user's own table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    files: Paths = ()  # the user's copy of a built-in dataset, in the upstream format
    members: tuple[str, ...] = ()  # use only these of the release's files

    task: str | None = None
    pool: TableSource | None = None
    test: TableSource | None = None
    columns: dict[str, str | tuple[str, ...]] = {}
    table_version: int | None = Field(default=None, ge=1, le=TABLE_VERSION)  # to repeat an older record

    # What figures and tables say. These bind no record.
    title: str = Field(default="", validate_default=True)
    metric_title: str | None = None
    licence: str | None = None

    prompt: str | None = None
    metric: str | None = Field(default=None, min_length=1)
    max_new_tokens: int | None = Field(default=None, ge=1)
    language: str | None = Field(default=None, min_length=1)
    clean_up_spaces: bool = True
    verbatim: bool | None = None  # whether labels keep every character; by default those of a user's table do

    filter: bool = True  # false takes one seeded pair of each cluster, without BERTScore
    kept_ids: File | None = None  # an earlier run's kept_ids.txt, in place of the filter
    max_pairs: int | None = Field(default=None, ge=2)  # by default 50,000 for ParaBank, all for MSCOCO

    @property
    def corpus(self) -> Corpus | None:
        if self.pool is not None:
            return None
        return CORPORA[self.name].only(self.members) if self.members else CORPORA[self.name]

    @property
    def resolved_task(self) -> Task:
        return self.task_as_of(self.table_version or TABLE_VERSION)

    def task_as_of(self, version: int) -> Task:
        """The task by which that version of the rules reads a table."""
        own = self.corpus.task if self.corpus else None
        return make_task(
            own.name if own else self.task,
            prompt=own.template if own and self.prompt is None else self.prompt,
            metric=self.metric or (own.metric if own else None),
            max_new_tokens=self.max_new_tokens or (own.max_new_tokens if own else None),
            language=self.language,
            clean_up_spaces=self.clean_up_spaces,
            table_version=version,
        )

    @property
    def pair_limit(self) -> int | None:
        return self.max_pairs or (self.corpus.max_pairs if self.corpus else None)

    @property
    def pairs_from(self) -> PairsFrom | None:
        if not (self.corpus and self.corpus.filtered):
            return None
        return "kept_ids" if self.kept_ids else "bertscore" if self.filter else "unfiltered"

    @property
    def runs_filter(self) -> bool:
        return self.pairs_from == "bertscore"

    @property
    def url_tables(self) -> list[UrlTable]:
        return [table for table in tables_in(self.pool) + tables_in(self.test) if isinstance(table, UrlTable)]

    @property
    def version(self) -> int:
        """The version of the rules that make its examples.

        For tables, version 1 sorted the references, and versions 1 and 2 knew no near copies.
        """
        return self.corpus.version if self.corpus else self.table_version or TABLE_VERSION

    def check_files(self) -> None:
        named = [("files", file) for file in self.files]
        for key, source in (("pool", self.pool), ("test", self.test)):
            named += [(key, file) for table in tables_in(source) for file in local_files(table)]
        for key, path in named + ([("kept_ids", self.kept_ids)] if self.kept_ids else []):
            if not path.exists():
                raise DataError(f"dataset {self.name!r}: `{key}` names {path}, which does not exist")
            if key != "files" and path.is_dir():
                raise DataError(f"dataset {self.name!r}: `{key}` must name a file, but {path} is a folder")

    @field_validator("pool", "test", mode="wrap")
    @classmethod
    def _parse_source(cls, value: Any, _: object, info: ValidationInfo) -> TableSource | None:
        """Pydantic would list why the value is none of the forms, by their class names."""
        return None if value is None else parse_source(value, info)

    @field_validator("title")
    @classmethod
    def _title_or_default(cls, title: str, info: ValidationInfo) -> str:
        name = str(info.data.get("name", ""))
        is_built_in = name in CORPORA and info.data.get("pool") is None
        return title.strip() or (CORPORA[name].title if is_built_in else name)

    @model_validator(mode="after")
    def _check_combination(self) -> "DatasetSpec":
        if not self.name.strip():
            raise ValueError("a dataset's name cannot be empty")
        if self.pool is None:
            self._check_built_in()
        else:
            self._check_table()
        self._check_filter()
        try:
            task = self.resolved_task
        except DataError as error:
            raise ValueError(f"dataset {self.name!r}: {error}") from None
        if self.corpus and task.fields != self.corpus.task.fields:
            wanted = " and ".join(f"{{{field}}}" for field in self.corpus.task.fields)
            raise ValueError(f"dataset {self.name!r}: its prompt must hold {wanted} once")
        return self

    def _check_built_in(self) -> None:
        if self.name not in CORPORA:
            nearest = difflib.get_close_matches(self.name.lower(), CORPORA, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Those are {', '.join(CORPORA)}."
            raise ValueError(
                f"{self.name!r} is not a built-in dataset. {hint} A table of your own needs `pool` and `task`"
            )
        corpus = CORPORA[self.name]
        if self.test is not None or self.columns:
            raise ValueError(f"dataset {self.name!r}: `test` and `columns` go with a `pool` of your own")
        for key in ("table_version", "licence"):
            if getattr(self, key):
                raise ValueError(f"dataset {self.name!r}: `{key}` goes with a `pool` of your own")
        if self.task not in (None, corpus.task.name):
            raise ValueError(f"the task of {self.name!r} is {corpus.task.name}, not {self.task}")
        known = [part.name for release in corpus.releases for part in release.parts]
        if not set(self.members) <= set(known):
            raise ValueError(f"the `members` of {self.name!r} are {', '.join(known) or 'none'}")
        if self.files and not corpus.releases:
            raise ValueError(f"{self.name!r} is embedded and takes no `files`; use `pool` for your own table")

    def _check_table(self) -> None:
        if self.task is None and self.prompt is None:
            raise ValueError(
                f"dataset {self.name!r} needs a `task`: one of {', '.join(TASKS)}, "
                "or any other name with a `prompt` and a `metric`"
            )
        if self.task not in TASKS and self.prompt is not None and self.metric is None:
            raise ValueError(f"dataset {self.name!r} has a task of your own, so it needs a `metric`")
        if self.members:
            raise ValueError(
                f"dataset {self.name!r}: `members` goes with a built-in dataset, not with a `pool`"
            )
        if self.files:
            raise ValueError(
                f"dataset {self.name!r} has both `pool` (your own table) and `files` (a built-in's copy)"
            )

    def _check_filter(self) -> None:
        given = {"filter": not self.filter, "kept_ids": self.kept_ids, "max_pairs": self.max_pairs}
        used = [f"`{key}`" for key, value in given.items() if value]
        if used and self.pairs_from is None:
            filtered = ", ".join(name for name, corpus in CORPORA.items() if corpus.filtered)
            raise ValueError(f"dataset {self.name!r}: {used[0]} applies only to {filtered}")
        if self.kept_ids and len(used) > 1:
            raise ValueError(
                f"dataset {self.name!r}: `kept_ids` settles the pairs, so remove one of {' and '.join(used)}"
            )
