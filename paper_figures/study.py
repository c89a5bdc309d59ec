"""The parts of `results/study.json` that the figures and the report use. Other keys are ignored."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, field_validator

from paper_figures.errors import ResultsError
from paper_figures.names import PAPER_TASKS, metric_title

FORMAT = 1
MARGIN = 0.2  # the smallest gain that matters, as a share of random's gain over zero-shot

Name = Annotated[str, AfterValidator(lambda name: name.strip())]  # as it is read from the CSV files


class Versioned(BaseModel):
    format: int

    @field_validator("format")
    @classmethod
    def _known(cls, version: int) -> int:
        if version > FORMAT:
            raise ValueError(
                f"{version} is newer than the format {FORMAT} that this al4nlg reads; upgrade it"
            )
        return version


class RecordedSource(BaseModel):
    name: str
    address: str | None = None
    sha256: str
    pinned: bool


class RecordedData(Versioned):
    """How a dataset was prepared."""

    upstream: bool
    licence: str
    sources: list[RecordedSource]
    unit: str = "rows"  # what rows_read and dropped count
    rows_read: int
    dropped: dict[str, int]
    kept: int
    train: int
    test: int
    paper_count: str | None = None
    pairs_from: str | None = None
    sha256: dict[str, str] = {}  # of the prepared files


class DatasetEntry(BaseModel):
    name: Name
    title: Name
    task: str
    metric: str
    metric_code: str | None = None  # a hash of a user's own metric
    splitting: str | None = None  # how the metric split words; al4nlg 0.1 knew only 13a
    prompt: str
    max_new_tokens: int | None = None
    clean_up_spaces: bool = True
    overrides: list[str] = []  # the keys with which the study departs from a built-in dataset's defaults
    record: RecordedData | None = None
    text: dict[str, int] = {}  # how many examples were shortened, and the like
    formality_classifier: dict[str, object] = {}
    analysis_batch: int | None = None  # as it was used: the default shrinks to fit a small pool
    rescored_from: str | None = None  # the metric that the study was run with

    @property
    def stand_in(self) -> bool:
        """One of the paper's corpora, but not its upstream release. Any other table may be its authors'."""
        return self.name in PAPER_TASKS and self.record is not None and not self.record.upstream

    @property
    def rescoring(self) -> str:
        """Where rescored outputs are not a study that was run with the new metric."""
        if not self.rescored_from:
            return ""
        new, old = metric_title(self.metric), metric_title(self.rescored_from)
        return (
            f"The outputs of {self.title} were rescored with {new}. Oracle still chose by {old}, "
            f"and Figure 5 still shows {old}."
        )


class RecordedVariant(BaseModel):
    name: str
    parameters: dict[str, object] = {}

    def __str__(self) -> str:
        values = ", ".join(f"{key}={value}" for key, value in self.parameters.items())
        return f"{self.name} with {values}" if values else self.name


class RecordedSettings(BaseModel):
    model_config = ConfigDict(extra="allow")  # the report lists them all

    name: str
    model: str
    strategies: list[Name]
    variants: dict[Name, RecordedVariant] = {}  # what a label stands for
    schedule: list[int]
    repetitions: int
    pool_size: int
    test_size: int
    analysis_batch: int
    warm_start: int = 0
    num_beams: int = 1
    margin: float = MARGIN
    anytime_valid: bool = False


class RecordedStudy(Versioned):
    settings: RecordedSettings
    model_revisions: dict[str, str | None] = {}
    datasets: list[DatasetEntry]
    libraries: dict[str, str] = {}
    hardware: list[str] = []


def read_study(out: Path) -> RecordedStudy | None:
    """None when the folder holds only someone's own scores."""
    path = out / "results" / "study.json"
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        # The version comes first: a newer layout would fail validation with a misleading message.
        Versioned.model_validate(content)
        return RecordedStudy.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "top level"
        raise ResultsError(f"{path}: {where}: {problem['msg'].removeprefix('Value error, ')}") from error
    except (OSError, ValueError) as error:
        raise ResultsError(f"cannot read {path}: {error}") from error
