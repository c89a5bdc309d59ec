"""Round records. Each is one JSONL file: the record itself, then a line for each test output.

A record carries the settings that made it, so a folder needs no other state to know what may be reused.
"""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from data_prep.atomic import write_text
from data_prep.prepared import TEST, TRAIN
from repro.errors import StudyError
from repro.jobs import Job
from repro.metrics.metric import Score
from repro.settings import StudySettings
from repro.store.layout import Layout
from repro.study import Study

log = logging.getLogger(__name__)

FORMAT = 1
TEST_DATA = "test data"
DATA_FACTS = {TEST: TEST_DATA, TRAIN: "training data"}  # what a record calls the hash of each prepared file


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: int = FORMAT
    settings: dict[str, Any]
    seconds: dict[str, float]
    following_bytes: int = 0  # lets a reader notice a cut file without reading the outputs


class RoundRecord(Record):
    round: int
    labeled: int
    picks: list[str]
    selection_scores: list[float | None]
    earlier_picks: str  # a hash, which ties the round to the ones that it was built on
    seeds: dict[str, int]
    score: float
    parts: dict[str, float]
    signature: str
    outputs_at_limit: int
    hardware: str
    batch_tokens: int
    libraries: dict[str, str]
    labeled_words: int | None = None  # in the targets so far; older records did not count them
    early_loss: float | None = None  # of training's first steps; older records did not note it
    memory: dict[str, Any] = {}  # what the strategy keeps for the next round
    commit: str = ""  # of al4nlg; older records did not note it
    by: str = ""  # what a merge has called the folder that this round came from


class FirstBatchRecord(Record):
    ids: list[str]
    diversity: float
    outlier_score: float
    relative_performance: float | None


class Trajectory(BaseModel):
    """One computation of a job, as the tables show it. Its rows lack the cells that name the job."""

    rounds: list[dict[str, Any]]  # from the zero-shot round on
    picks: list[list[str]] = []  # of each trained round, unless an export has left them out
    batch: dict[str, Any] | None = None
    libraries: dict[str, str] = {}

    @property
    def trained(self) -> list[dict[str, Any]]:
        return [row for row in self.rounds if row["round"]]

    @property
    def extent(self) -> tuple[int, bool]:
        """Of two trajectories, the greater one counts. No score has a say in it."""
        return len(self.trained), self.batch is not None

    def renamed(self, names: Mapping[str, str]) -> "Trajectory":
        picks = [[names.get(picked, picked) for picked in each] for each in self.picks]
        return self.model_copy(update={"picks": picks})


class RowsRecord(Record):
    """What a merge has brought of a job without its records. `settings` are those of the last round."""

    seconds: dict[str, float] = {}
    trajectory: Trajectory | None
    reproductions: list[dict[str, Any]]  # the rounds of the computations that do not count
    batch_settings: dict[str, Any]  # empty if it has no first batch


AnyRecord = TypeVar("AnyRecord", bound=Record)


def write_record(path: Path, record: Record, outputs: Iterable[dict[str, Any]] = ()) -> None:
    _write(path, record, "".join(json.dumps(output) + "\n" for output in outputs))


def copy_record(source: Path, target: Path, record: Record) -> None:
    """Write `record` with the test outputs that `source` has."""
    following = source.read_bytes().partition(b"\n")[2]
    if b"\0" in following or not following.isascii():
        raise _damaged(source)
    _write(target, record, following.decode())


def _write(path: Path, record: Record, following: str) -> None:
    """`following` is ASCII, so a character is a byte."""
    header = record.model_copy(update={"following_bytes": len(following)})
    write_text(path, json.dumps(header.model_dump()) + "\n" + following)


def read_record(path: Path, kind: type[AnyRecord]) -> AnyRecord | None:
    """None if the file is missing or damaged: either way, its work is to be done."""
    try:
        with path.open("rb") as file:
            line = file.readline()
            size = file.seek(-1, 2) + 1 if line else 0
            ending = file.read()
        fields = dict(json.loads(line))
        if fields["format"] > FORMAT:
            raise StudyError(f"{path} has format {fields['format']}, from a later al4nlg: upgrade to read it")
        record = kind.model_validate(fields)
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None
    return record if ending == b"\n" and size == len(line) + record.following_bytes else None


def read_outputs(path: Path, cut_mark: str = "") -> dict[str, str]:
    """A whole record's test outputs, by id. An exported record has none.

    `cut_mark` follows each output that the limit has cut off.
    """
    try:
        lines = map(json.loads, path.read_bytes().splitlines()[1:])
        return {line["id"]: line["output"] + (cut_mark if line.get("cut") else "") for line in lines}
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> StudyError:
    return StudyError(f"{path} is damaged: delete it, and run the study to compute it again")


class Notes(BaseModel):
    """What preparing a dataset found out."""

    text: dict[str, int] = {}  # how many examples were shortened, and the like
    decoding: dict[str, int | bool] = {}  # the settings that have followed from the labels
    formality_classifier: dict[str, Any] = {}
    baselines: dict[str, Score] = {}


def read_notes(layout: Layout, dataset: str) -> Notes | None:
    """None if the file is missing or damaged. Each run of the dataset writes it again."""
    try:
        return Notes.model_validate(json.loads(layout.notes(dataset).read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def write_notes(layout: Layout, dataset: str, notes: dict[str, Any]) -> None:
    write_text(layout.notes(dataset), json.dumps(notes, indent=2) + "\n")


def _is_damaged(path: Path) -> bool:
    """A crash can leave a file at its full length, with blocks of zero bytes in it."""
    return read_record(path, Record) is None or b"\0" in path.read_bytes()


def picks_digest(rounds: Sequence[RoundRecord]) -> str:
    return hashlib.sha256(json.dumps([record.picks for record in rounds]).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Records:
    """A folder's records. Reading them takes only the settings, which its `study.json` has too."""

    layout: Layout
    study: StudySettings

    def zero_shot(self, dataset: str) -> RoundRecord | None:
        return read_record(self.layout.zero_shot(dataset), RoundRecord)

    def rounds(self, job: Job) -> list[RoundRecord]:
        """The finished rounds from 1 on, as far as each follows from those before it."""
        rounds: list[RoundRecord] = []
        for number in range(1, len(self.study.schedule) + 1):
            record = read_record(self.layout.round(job, number), RoundRecord)
            if record is None or record.earlier_picks != picks_digest(rounds):
                break
            rounds.append(record)
        return rounds

    def first_batch(self, job: Job) -> FirstBatchRecord | None:
        return (
            read_record(self.layout.first_batch(job), FirstBatchRecord) if self.study.analysis_batch else None
        )

    def rows(self, job: Job) -> RowsRecord | None:
        return read_record(self.layout.rows(job), RowsRecord)


@dataclass(frozen=True)
class Store(Records):
    """What a folder holds of a study."""

    study: Study

    def is_done(self, job: Job, last_round: int | None = None) -> bool:
        """As far as `last_round`, which by default is the schedule's."""
        return self.is_done_elsewhere(job, last_round) or (
            self.zero_shot(job.dataset) is not None
            and self._suffices(len(self.rounds(job)), self.first_batch(job) is not None, last_round)
        )

    def is_done_elsewhere(self, job: Job, last_round: int | None = None) -> bool:
        """Whether a merge has brought enough rows. Too few cannot be extended, so that job starts anew."""
        trajectory = rows.trajectory if (rows := self.rows(job)) else None
        return trajectory is not None and self._suffices(*trajectory.extent, last_round)

    def _suffices(self, rounds: int, has_batch: bool, last_round: int | None) -> bool:
        analyzed = has_batch or not self.study.analysis_batch
        return analyzed and rounds >= (last_round or len(self.study.schedule))

    def damaged(self) -> list[Path]:
        """This reads every record to its end, which the other methods avoid."""
        layout, names = self.layout, [spec.name for spec in self.study.datasets]
        unreadable = (layout.notes(name) for name in names if read_notes(layout, name) is None)
        notes = [path for path in unreadable if path.is_file()]
        return sorted([*notes, *(path for name in names for path in self._paths(name) if _is_damaged(path))])

    def discard_damaged(self) -> None:
        for path in self.damaged():
            log.warning("%s is cut short or damaged, so it counts as not done and is computed again", path)
            path.unlink(missing_ok=True)

    def recorded_facts(self, dataset: str) -> dict[str, Any] | None:
        """Those of any one of the dataset's records, which all agree on its data and its scoring."""
        record = next(filter(None, (read_record(path, Record) for path in self._paths(dataset))), None)
        return record.settings if record else None

    def data_hashes(self, dataset: str) -> dict[str, str] | None:
        """Those of the prepared files that the dataset's records were made from, if it has any record."""
        recorded = self.recorded_facts(dataset)
        return {file: recorded[key] for file, key in DATA_FACTS.items()} if recorded else None

    def _paths(self, dataset: str) -> Iterable[Path]:
        return self.layout.records(dataset).rglob("[!.]*.jsonl")
