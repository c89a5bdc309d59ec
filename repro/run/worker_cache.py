"""What a worker keeps from one job to the next."""

from pathlib import Path

from data_prep.prepared import PreparedDataset, load_prepared, read_dataset_record
from repro.models.engines import LearnerCache


class WorkerCache:
    """The loaded model, and the examples of the last dataset."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.learners = LearnerCache()
        self._data: PreparedDataset | None = None

    def data(self, folder: Path) -> PreparedDataset:
        if self._data is None or self._data.record != read_dataset_record(folder):
            self._data = load_prepared(folder)
        return self._data
