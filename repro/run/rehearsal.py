"""A study at toy size, with its real model, device, data, metrics and strategies."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
from repro.run.examination import Examination
from repro.run.launch import RunSummary, run_jobs
from repro.run.preparation import Preparation
from repro.run.processes import before_the_jobs
from repro.run.scheduler import Workers
from repro.store.layout import Layout
from repro.store.setup import check_code
from repro.study import Study

WHOLE = "whole"  # the folder of the datasets as the study prepares them, except that filters stop early
TOY = "toy"  # the toy study's output folder


@dataclass(frozen=True)
class ToySize:
    pool: int
    test: int
    batch: int
    passes: int  # of MC Dropout
    pairs: int  # that the paraphrase filter looks for


ON_A_GPU = ToySize(pool=64, test=16, batch=8, passes=10, pairs=400)
ON_A_CPU = ToySize(pool=4, test=1, batch=1, passes=2, pairs=40)


def rehearse(preparation: Preparation, jobs: Sequence[Job], workers: Workers) -> RunSummary:
    """Run the toy study on the datasets and strategies of these jobs, below the preparation's folder."""
    size, folder = ON_A_CPU if workers.device == "cpu" else ON_A_GPU, preparation.layout.out
    study = _with_short_filters(preparation.study, size)
    whole = replace(preparation, study=study, layout=Layout(folder / WHOLE))
    toy = replace(
        preparation, study=toy_study(study, size), layout=Layout(folder.absolute() / TOY), is_toy=True
    )

    def prepare_toys() -> None:
        check_code(study)
        whole.layout.check_writable()
        shutil.rmtree(toy.layout.out, ignore_errors=True)  # nothing of an earlier rehearsal may count
        for spec in datasets_of(study, jobs):
            if not whole.how_to_request(spec):
                with suppress(DownloadFailedError):  # the toy study tries again, and reports it
                    data = whole.examples(spec)
                    Examination(preparation.store, spec, data).check_top_score()
                    _keep_longest(data, spec.resolved_task, size, toy.layout.data(spec.name))

    before_the_jobs(workers, prepare_toys)
    part = Part({job.dataset for job in jobs}, {job.strategy for job in jobs})
    return run_jobs(part.of(toy.study), toy, workers)


def with_rehearsed_data(preparation: Preparation, spec: DatasetSpec) -> Preparation:
    """For timing the study on the whole dataset. A filter that stopped early left too little for that."""
    if spec.runs_filter:
        return preparation
    return replace(preparation, layout=Layout(preparation.layout.out / WHOLE))


def toy_study(study: Study, size: ToySize) -> Study:
    """Two rounds, so that every strategy also selects with a fine-tuned model and with labels."""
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


def _with_short_filters(study: Study, size: ToySize) -> Study:
    datasets = tuple(
        spec.model_copy(update={"max_pairs": size.pairs}) if spec.runs_filter else spec
        for spec in study.datasets
    )
    return study.model_copy(update={"datasets": datasets})


def _keep_longest(data: PreparedDataset, task: Task, size: ToySize, folder: Path) -> None:
    train, test = min(len(data.train), size.pool), min(len(data.test), size.test)
    for name, examples, count in ((TRAIN, data.train, train), (TEST, data.test, test)):
        write_examples(folder / name, nlargest(count, examples, key=lambda e: len(task.prompt(e).text)))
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
