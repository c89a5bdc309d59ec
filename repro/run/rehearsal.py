"""A study at toy size, with its real model, device, data, metrics and strategies."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from heapq import nlargest
from pathlib import Path

from data_prep.atomic import write_text
from data_prep.errors import DownloadFailedError
from data_prep.examples import write_examples
from data_prep.hashing import sha256_of
from data_prep.prepared import RECORD, TEST, TRAIN, PreparedDataset
from data_prep.spec import DatasetSpec
from data_prep.tasks import Task
from repro.jobs import Job, Part, datasets_of
from repro.run.launch import RunSummary, run_jobs
from repro.run.measurement import Measurement, measure
from repro.run.preparation import Preparation
from repro.run.scheduler import Workers
from repro.store.layout import Layout
from repro.study import Study


@dataclass(frozen=True)
class ToySize:
    pool: int
    test: int
    batch: int
    passes: int  # of MC Dropout
    pairs: int  # that the paraphrase filter looks for


ON_A_GPU = ToySize(pool=64, test=16, batch=8, passes=10, pairs=400)
ON_A_CPU = ToySize(pool=4, test=1, batch=1, passes=2, pairs=40)


@dataclass(frozen=True)
class Rehearsal:
    study: Study
    folder: Path
    raw: Path | None
    device: str  # this machine's
    workers_device: str

    @property
    def size(self) -> ToySize:
        return ON_A_CPU if self.workers_device == "cpu" else ON_A_GPU

    @property
    def layout(self) -> Layout:
        """The toy study's output folder."""
        return Layout(self.folder / "toy")

    @property
    def preparation(self) -> Preparation:
        """Prepares each dataset as the study would, except that the paraphrase filter stops early."""
        datasets = tuple(
            spec.model_copy(update={"max_pairs": self.size.pairs}) if spec.runs_filter else spec
            for spec in self.study.datasets
        )
        study = self.study.model_copy(update={"datasets": datasets})
        return Preparation(study, Layout(self.folder / "whole"), self.raw, self.device)

    @property
    def toy(self) -> Study:
        """Two rounds, so that every strategy also selects with a fine-tuned model and with labels."""
        study, size = self.preparation.study, self.size
        changes = {
            "name": f"{study.name}, rehearsed at toy size",
            "schedule": tuple(min(n, size.batch) for n in study.schedule[:2]),
            "warm_start": min(study.warm_start, 1),
            "repetitions": 1,
            "epochs": 1,
            "pool_size": min(study.pool_size, size.pool),
            # From a GPU's pool, so few picks make MC Dropout stop early, as it does in the real grid.
            "analysis_batch": min(study.analysis_batch, 2),
            "mc_passes": min(study.mc_passes, size.passes),
        }
        return study.model_copy(update=changes)

    def run(self, jobs: Sequence[Job], workers: Workers) -> RunSummary:
        """Run the toy study on the datasets and strategies of these jobs."""
        self._prepare(datasets_of(self.study, jobs))
        part = Part({job.dataset for job in jobs}, {job.strategy for job in jobs})
        preparation = Preparation(self.toy, Layout(self.layout.out.absolute()), self.raw, self.device)
        return run_jobs(part.of(self.toy), preparation, workers)

    def measure(self, spec: DatasetSpec) -> Measurement:
        """What the whole study costs on a dataset. A filter that stopped early left too little to measure."""
        layout = Layout(self.folder) if spec.runs_filter else self.preparation.layout
        return measure(Preparation(self.study, layout, self.raw, self.device), spec)

    def _prepare(self, specs: Sequence[DatasetSpec]) -> None:
        """Give the toy study the longest inputs of these datasets, and nothing of an earlier rehearsal."""
        preparation = self.preparation
        preparation.layout.check_writable()
        shutil.rmtree(self.layout.out, ignore_errors=True)
        for spec in (preparation.study.dataset(spec.name) for spec in specs):
            if not preparation.how_to_request(spec):
                with suppress(DownloadFailedError):  # the toy study tries again, and reports it
                    data = preparation.examples(spec)
                    self._keep_longest(data, spec.resolved_task, self.layout.data(spec.name))

    def _keep_longest(self, data: PreparedDataset, task: Task, folder: Path) -> None:
        for name, examples, count in ((TRAIN, data.train, self.size.pool), (TEST, data.test, self.size.test)):
            write_examples(folder / name, nlargest(count, examples, key=lambda e: len(task.prompt(e).text)))
        train, test = min(len(data.train), self.size.pool), min(len(data.test), self.size.test)
        changes = {
            "upstream": False,
            "dropped": data.record.dropped | {"not among the longest": data.record.kept - train - test},
            "kept": train + test,
            "train": train,
            "test": test,
            "sha256": {name: sha256_of(folder / name) for name in (TRAIN, TEST)},
            "kept_ids_sha256": None,
        }
        write_text(folder / RECORD, data.record.model_copy(update=changes).model_dump_json(indent=2) + "\n")
