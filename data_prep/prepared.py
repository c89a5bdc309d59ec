"""A prepared dataset on disk: its examples, and the record of where they came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from data_prep.errors import DataError
from data_prep.examples import Example, read_examples
from data_prep.hashing import sha256_of

TRAIN, TEST, KEPT_IDS, RECORD = "train.jsonl", "test.jsonl", "kept_ids.txt", "record.json"

PairsFrom = Literal["bertscore", "kept_ids", "unfiltered"]


class SourceRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    address: str | None = None
    sha256: str
    pinned: bool = False  # whether the hash was checked against a published one


class DatasetRecord(BaseModel):
    """rows_read = kept + everything dropped, and kept = train + test."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    upstream: bool  # whether this is the whole upstream release
    licence: str
    sources: list[SourceRecord]
    unit: str = "rows"
    rows_read: int
    dropped: dict[str, int]
    kept: int
    train: int
    test: int
    paper_count: str | None
    sha256: dict[str, str]
    split: Literal["given", "ours"] = "ours"
    pairs_from: PairsFrom | None = None
    kept_ids_sha256: str | None = None
    settings: dict[str, Any] = {}  # those that shape the examples

    @property
    def version(self) -> int:
        """The version of the rules that made the examples."""
        return int(self.settings.get("version", 1))

    @property
    def file_hashes(self) -> dict[str, str]:
        return self.sha256 | ({KEPT_IDS: self.kept_ids_sha256} if self.kept_ids_sha256 else {})


@dataclass(frozen=True)
class PreparedDataset:
    train: list[Example]
    test: list[Example]
    record: DatasetRecord


def read_dataset_record(folder: Path) -> DatasetRecord | None:
    path = folder / RECORD
    if not path.is_file():
        return None
    try:
        return DatasetRecord.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise DataError(
            f"{path} is damaged or comes from another version; delete it to prepare the dataset again"
        ) from error


def load_prepared(folder: Path) -> PreparedDataset:
    record = read_dataset_record(folder)
    if record is None:
        raise DataError(f"{folder} holds no prepared dataset; `al4nlg data` makes it")
    for name, sha256 in record.sha256.items():
        path = folder / name
        if not path.is_file():
            raise DataError(f"{path} is missing; `al4nlg data` makes it again")
        if sha256_of(path) != sha256:
            raise DataError(f"{path} has changed since it was prepared; delete it to have it made again")
    return PreparedDataset(read_examples(folder / TRAIN), read_examples(folder / TEST), record)
