"""The parts of `results/study.json` that the figures and the report use. Other keys are ignored."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, field_validator

from paper_figures.errors import ResultsError

FORMAT = 1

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


class Source(BaseModel):
    name: str
    address: str | None = None
    sha256: str
    pinned: bool


class Record(Versioned):
    """How a dataset was prepared."""

    upstream: bool
    licence: str
    sources: list[Source]
    unit: str = "rows"  # what rows_read and dropped count
    rows_read: int
    dropped: dict[str, int]
    kept: int
    train: int
    test: int
    paper_count: str | None = None
    pairs_from: str | None = None


class DatasetEntry(BaseModel):
    name: Name
    title: Name
    task: str
    metric: str
    prompt: str
    overrides: list[str] = []  # the keys with which the study departs from a built-in dataset's defaults
    record: Record | None = None
    text: dict[str, int] = {}  # how many examples were shortened, and the like
    formality_classifier: dict[str, object] = {}


class Settings(BaseModel):
    model_config = ConfigDict(extra="allow")  # the report lists them all

    name: str
    model: str
    strategies: list[Name]
    schedule: list[int]
    repetitions: int
    pool_size: int
    test_size: int
    analysis_batch: int


class Study(Versioned):
    settings: Settings
    model_revisions: dict[str, str | None] = {}
    datasets: list[DatasetEntry]
    libraries: dict[str, str] = {}
    hardware: list[str] = []


def read_study(out: Path) -> Study | None:
    """None when the folder holds only someone's own scores."""
    path = out / "results" / "study.json"
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        # The version comes first: a newer layout would fail validation with a misleading message.
        Versioned.model_validate(content)
        return Study.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "top level"
        raise ResultsError(f"{path}: {where}: {problem['msg'].removeprefix('Value error, ')}") from error
    except (OSError, ValueError) as error:
        raise ResultsError(f"cannot read {path}: {error}") from error
