"""`results/study.json`: all that made a folder's tables."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from data_prep.prepared import DatasetRecord
from repro.errors import ResultsError
from repro.metrics.words import ENGLISH, MIXED
from repro.settings import Count, StudySettings
from repro.store.layout import Layout
from repro.study import PAPER_TASKS
from repro.user_code import Parts

INPUT_COLUMN, MAIN_TEXT = "the input column", "the longest column"  # what a metric can take for the input
LAST_PAPER_RECIPE = 2  # up to this `table_version`, users' tables were decoded and scored as the paper's data


class RecordedSettings(StudySettings):
    """A key that a file lacks had its default, which cannot be said of the model and the plan."""

    model_config = ConfigDict(extra="allow")  # a later al4nlg's keys, which the report lists with the rest

    model: str
    strategies: tuple[str, ...]
    schedule: tuple[Count, ...]
    repetitions: Count


class RecordedDataset(BaseModel):
    name: str
    title: str
    task: str
    metric: str
    metric_title: str | None = None  # these two as the study gives them
    licence: str | None = None
    metric_code: str | None = None  # a hash of a user's own metric
    metric_parts: Parts | None = None  # all that it depends on
    metric_input: str = INPUT_COLUMN
    prompt: str
    max_new_tokens: int | str | None = None  # such as "64 or more", if it follows from the labels
    language: str | None = None
    splitting: str | None = ENGLISH  # how the metric splits words; None if the test set was not there to tell
    clean_up_spaces: bool = True
    verbatim: bool = False
    analysis_batch: int | None = None  # as it was used: the default shrinks to fit a small pool
    overrides: list[str] = []  # the keys with which the study departs from a built-in dataset's defaults
    record: DatasetRecord | None = None
    text: dict[str, int] = {}  # how many examples were shortened, and the like
    decoding: dict[str, int | bool] = {}  # with `verbatim`, what has followed from the labels
    formality_classifier: dict[str, Any] = {}
    rescored_from: str | None = None  # the metric that the study was run with

    @property
    def stand_in(self) -> bool:
        """One of the paper's corpora, but not its upstream release. Any other table may be its authors'."""
        return self.name in PAPER_TASKS and self.record is not None and not self.record.upstream

    @property
    def may_be_a_table(self) -> bool:
        """The name does not tell, since a user's table may have that of a corpus."""
        return self.record is None or "pool" in self.record.settings

    @property
    def keys_to_repeat(self) -> dict[str, int | str]:
        """The dataset's keys with which a new folder follows the earlier defaults that made this record."""
        keys: dict[str, int | str] = {}
        if self.record and self.may_be_a_table:
            version = self.record.version  # today's, if deleted data came out the same when it was made again
            if version <= LAST_PAPER_RECIPE or not (self.verbatim or "verbatim" in self.overrides):
                keys["table_version"] = min(version, LAST_PAPER_RECIPE)
        if self.language is None and self.splitting not in (None, MIXED if self.may_be_a_table else ENGLISH):
            keys["language"] = self.splitting
        return keys


class RecordedStudy(BaseModel):
    format: Literal[1]
    settings: RecordedSettings
    planned_repetitions: Count | None = None  # when a verdict could first be seen, if that is another number
    model_revisions: dict[str, str | None] = {}
    strategy_code: dict[str, str] = {}  # a hash of each user's strategy, by its label
    strategy_parts: dict[str, Parts] = {}  # all that each depends on
    datasets: list[RecordedDataset]
    libraries: dict[str, str] = {}
    hardware: list[str] = []

    @property
    def revision(self) -> str | None:
        return self.model_revisions.get(self.settings.model)

    def analysis_size(self, dataset: RecordedDataset) -> int:
        return self.settings.analysis_batch if dataset.analysis_batch is None else dataset.analysis_batch

    @property
    def first_plan(self) -> int:
        return self.planned_repetitions or self.settings.repetitions

    def after_plans(self, plans: Iterable[int]) -> "RecordedStudy":
        """`plans` are the numbers of repetitions under which a verdict could be seen."""
        others = set(plans) - {self.settings.repetitions}
        return self.model_copy(update={"planned_repetitions": min(others, default=None)})

    def as_json(self) -> str:
        unused = set() if self.planned_repetitions else {"planned_repetitions"}
        content = self.model_dump(mode="json", exclude_unset=True, exclude=unused)
        return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def read_study(layout: Layout) -> RecordedStudy:
    path = layout.study
    if not path.exists():
        raise ResultsError(f"{path} does not exist, so there is no telling which experiment this is")
    try:
        return RecordedStudy.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        raise ResultsError(f"{path}: {_explain(error.errors())}") from error
    except (OSError, ValueError) as error:
        raise ResultsError(f"cannot read {path} ({error}): restore it, or run the study again") from error


def _explain(faults: Sequence[ErrorDetails]) -> str:
    """A later format explains every other fault, whose message would mislead."""
    newer = [fault for fault in faults if fault["loc"][-1:] == ("format",) and type(fault["input"]) is int]
    fault = (newer or faults)[0]
    where = ".".join(map(str, fault["loc"])) or "top level"
    if newer:
        return f"{where}: {fault['input']} is newer than the format that this al4nlg reads; upgrade it"
    return f"{where}: {fault['msg']}"
