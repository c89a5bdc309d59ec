"""Estimates of the disk space that a study needs."""

from collections.abc import Sequence
from pathlib import Path

from data_prep.fetch.sources import needs_download
from data_prep.spec import DatasetSpec
from repro.jobs import Job
from repro.run.memory import Peak
from repro.run.workload import nominal_workload
from repro.store.layout import Layout
from repro.study import Study

MB = 1e6
FIGURE_BYTES = 1.2 * MB
RECORD_BYTES = 2000  # a round's record and its rows in the tables, without the outputs
OUTPUT_BYTES_PER_TOKEN = 1.2  # of the limit: outputs use about a quarter of it


def output_bytes(study: Study, layout: Layout, jobs: Sequence[Job], model_width: int | None = None) -> float:
    """The size of the output folder once `jobs` are done. An unknown model is taken for FLAN-T5 Large."""
    total = FIGURE_BYTES
    for dataset in {job.dataset for job in jobs}:
        own = [job for job in jobs if job.dataset == dataset]
        workload = nominal_workload(study, layout, dataset)
        text = OUTPUT_BYTES_PER_TOKEN * study.dataset(dataset).resolved_task.max_new_tokens
        corpus = study.dataset(dataset).corpus
        total += folder_bytes(layout.data(dataset)) or (MB * corpus.prepared_mb if corpus else 0)
        total += (len(own) * len(study.schedule) + 1) * (RECORD_BYTES + workload.test * (text + 30))
        shared_per_example = 4 * (model_width or 1024) + text * (
            1 + study.mc_passes * ("mc_dropout" in study.strategies)
        )
        total += len({job.repetition for job in own}) * workload.pool * shared_per_example
    return total


def download_bytes(specs: Sequence[DatasetSpec], layout: Layout, raw: Path | None) -> float:
    """The corpora that are still to be fetched. The size of a user's file at an address is not known."""
    missing = [spec for spec in specs if not layout.data(spec.name).is_dir() and needs_download(spec, raw)]
    return MB * sum(spec.corpus.download_mb for spec in missing if spec.corpus)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("[!.]*") if path.is_file())


def format_bytes(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / MB:.0f} MB" if size >= 1e7 else f"{size / MB:.1f} MB"


def format_peak(peak: Peak) -> str:
    main = f"{format_bytes(peak.main)} of main memory"
    return f"{format_bytes(peak.gpu)} on the GPU, with {main}" if peak.gpu else main
