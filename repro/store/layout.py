"""Where each file of a run lives."""

import hashlib
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock

from data_prep.prepared import RECORD
from repro.errors import StudyError
from repro.jobs import Job

ROWS = "rows.jsonl"


@dataclass(frozen=True)
class Layout:
    out: Path

    @property
    def results(self) -> Path:
        return self.out / "results"

    @property
    def study(self) -> Path:
        return self.results / "study.json"

    @property
    def checksums(self) -> Path:
        return self.out / "checksums.txt"

    @property
    def samples(self) -> Path:
        return self.out / "samples.json"

    def data(self, dataset: str) -> Path:
        return self.out / "data" / file_name(dataset)

    def start(self, dataset: str) -> Path:
        return self.out / "start" / file_name(dataset)

    def is_prepared(self, dataset: str) -> bool:
        return (self.data(dataset) / RECORD).is_file()

    @property
    def has_jobs(self) -> bool:
        return any(self.out.glob("records/*/*/repetition-*/*.jsonl"))

    def records(self, dataset: str) -> Path:
        return self.out / "records" / file_name(dataset)

    def shared(self, dataset: str) -> Path:
        return self.records(dataset) / "shared"

    def notes(self, dataset: str) -> Path:
        return self.records(dataset) / "notes.json"

    def zero_shot(self, dataset: str) -> Path:
        return self.records(dataset) / "round-00.jsonl"

    def strategy(self, dataset: str, label: str) -> Path:
        name = file_name(label)
        if name.lower() == self.shared(dataset).name:  # that folder may be deleted at any time
            name += ".strategy"
        return self.records(dataset) / name

    def trajectory(self, job: Job) -> Path:
        return self.strategy(job.dataset, job.strategy) / f"repetition-{job.repetition}"

    def round(self, job: Job, number: int) -> Path:
        return self.trajectory(job) / f"round-{number:02}.jsonl"

    def zero_shot_of(self, job: Job) -> Path:
        """The dataset's, unless a merge has brought the job from a folder that computed its own."""
        return own if (own := self.round(job, 0)).exists() else self.zero_shot(job.dataset)

    def rows(self, job: Job) -> Path:
        return self.trajectory(job) / ROWS

    def first_batch(self, job: Job) -> Path:
        return self.trajectory(job) / "first-batch.jsonl"

    def failure(self, job: Job) -> Path:
        return self.trajectory(job) / "failure.txt"

    def failure_reason(self, job: Job) -> str | None:
        """Why the job's last try failed, if it did."""
        try:
            return self.failure(job).read_text("utf-8").strip()
        except FileNotFoundError:
            return None

    def log(self, job: Job) -> Path:
        return self.out / "logs" / f"{file_name(job.dataset)}.{file_name(job.strategy)}.{job.repetition}.log"

    def lock(self, name: object) -> BaseFileLock:
        """The operating system releases this lock when its process ends, even after a crash."""
        return FileLock(self.out / ".locks" / file_name(str(name)))

    def check_writable(self) -> None:
        try:
            (self.out / ".locks").mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.out).close()
        except OSError as error:
            raise StudyError(f"cannot write to the folder {self.out}: {error.strerror}") from error


def file_name(name: str) -> str:
    """A plain name stands for itself. Any other gets a readable stem and a hash that keeps it distinct."""
    if re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", name, re.ASCII):
        return name
    stem = "-".join(re.findall(r"\w+", name, re.ASCII))[:48] or "name"
    return f"{stem}.{hashlib.sha256(name.encode()).hexdigest()[:10]}"
