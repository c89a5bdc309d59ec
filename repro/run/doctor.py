"""Checks of the machine that take a minute or so, before a run that takes hours."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tqdm import tqdm

from data_prep.errors import DataError
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import missing_on_request, needs_download, wrong_download
from data_prep.spec import DatasetSpec
from repro.errors import StudyError
from repro.jobs import Job, datasets_of
from repro.models.checkpoints import BERTSCORE_MODEL, hub_cache, is_cached, weight_bytes
from repro.run.hardware import Hardware
from repro.run.measurement import try_model
from repro.run.memory import memory_limit
from repro.run.preparation import fetch_model
from repro.run.processes import workers_on_each
from repro.run.scheduler import Workers, ask
from repro.run.workload import download_bytes, folder_bytes, output_bytes
from repro.store.layout import Layout
from repro.store.setup import check_code
from repro.study import Study

GB = 1e9


@dataclass(frozen=True)
class Check:
    topic: str
    verdict: Literal["ok", "note", "FAIL"]
    text: str  # for a failure, it says what to do


def examine(
    study: Study, layout: Layout, raw: Path | None, hardware: Hardware, jobs: Sequence[Job]
) -> Iterator[Check]:
    """The model is downloaded and tried last, and only if nothing else has failed."""
    with ExitStack() as stack:
        try:
            workers = stack.enter_context(hardware.workers_for(study, len(jobs)))
        except StudyError as error:
            yield Check("device", "FAIL", str(error))
            return  # without a usable device the rest is moot
        # Those that share this machine's memory. What a cluster's nodes have is not known here.
        local_workers = None if hardware.ray else min(len(jobs), workers.room())
        failed = False
        for check in _inspect(study, layout, raw, jobs, workers.device, local_workers):
            failed |= check.verdict == "FAIL"
            yield check
        if not failed:
            yield _examine_training(study, jobs, workers, local_workers or 1)


def _inspect(
    study: Study,
    layout: Layout,
    raw: Path | None,
    jobs: Sequence[Job],
    device: str,
    local_workers: int | None,
) -> Iterator[Check]:
    from repro.models.devices import checked_gpus

    gpus = checked_gpus(device) if local_workers else []
    names = "; ".join(name for name, _ in gpus) or "the CPU"
    yield Check("device", "ok", names if local_workers else "the cluster's")

    try:
        check_code(study)
    except StudyError as error:
        yield Check("code", "FAIL", str(error))

    specs = datasets_of(study, jobs)
    data = [_examine_data(spec, layout, raw) for spec in specs]
    yield from data
    available = [spec for spec, check in zip(specs, data, strict=True) if check.verdict == "ok"]

    sizes, to_fetch = [], 0
    for name, revision in _models(study, available, layout):
        try:
            sizes.append(weight_bytes(name, revision))
        except StudyError as error:
            sizes.append(0)
            yield Check("model", "FAIL", str(error))
            continue
        here = is_cached(name, revision)
        to_fetch += 0 if here else sizes[-1]
        yield Check("model", "ok", f"{name} {'is here' if here else 'will be downloaded'}")

    if local_workers:
        yield from _examine_memory(sizes[0], local_workers, [memory for _, memory in gpus])

    outputs = max(1, output_bytes(study, layout, jobs) - folder_bytes(layout.out))
    needs = {
        (layout.out, "OUT or --out"): outputs,
        (cache_folder(), "AL4NLG_CACHE"): download_bytes(available, layout, raw),
        (hub_cache(), "HF_HOME"): to_fetch,
    }
    yield from _examine_folders({place: size for place, size in needs.items() if size})


def _examine_data(spec: DatasetSpec, layout: Layout, raw: Path | None) -> Check:
    try:
        spec.check_files()
        if layout.is_prepared(spec.name):
            return Check("data", "ok", f"{spec.title} is prepared")
        if advice := missing_on_request(spec, raw):
            return Check("data", "note", f"{advice} Until then it is marked as not run.")
        if fault := wrong_download(spec, raw):
            return Check("data", "note", f"{fault} The other datasets can run.")
        return Check(
            "data", "ok", f"{spec.title} {'will be downloaded' if needs_download(spec, raw) else 'is here'}"
        )
    except DataError as error:
        return Check("data", "FAIL", str(error))


def _models(study: Study, specs: Sequence[DatasetSpec], layout: Layout) -> Iterator[tuple[str, str | None]]:
    yield study.locate(study.model), study.revision
    g_score = any(spec.resolved_task.metric == "g_score" for spec in specs)
    if g_score or any(spec.runs_filter and not layout.is_prepared(spec.name) for spec in specs):
        yield BERTSCORE_MODEL, None
    if g_score:
        yield study.locate(study.formality_model), None


def _examine_training(study: Study, jobs: Sequence[Job], workers: Workers, neighbors: int) -> Check:
    longest = max((spec.resolved_task for spec in datasets_of(study, jobs)), key=lambda t: t.max_new_tokens)
    try:
        trial = ask(workers, try_model, study, *fetch_model(study), workers.device, longest, neighbors)
    except (StudyError, RuntimeError) as error:  # PyTorch reports a kernel's failure as the latter
        return Check("training", "FAIL", str(error))
    text = (
        f"a {trial.precision} step on {trial.examples} x {study.max_input_tokens} tokens took "
        f"{trial.seconds:.1f} s and {trial.peak}, and the model decodes"
    )
    if trial.examples == study.batch_size:
        return Check("training", "ok", text)
    advice = "If your inputs are that long, lower batch_size or max_input_tokens, or use fewer --workers."
    return Check("training", "note", f"{text}. A batch of {study.batch_size} may not fit. {advice}")


def _examine_memory(weights: int, workers: int, gpu_memories: Sequence[int]) -> Iterator[Check]:
    """Lower bounds: weights, their gradients and the base model's copy, and a gigabyte to work in."""
    needs = [("memory", memory_limit() / workers, (2 if gpu_memories else 3) * weights + GB)]
    if gpu_memories:
        sharing = zip(gpu_memories, workers_on_each(len(gpu_memories), workers), strict=True)
        needs.append(("GPU memory", min(memory / n for memory, n in sharing if n), 3 * weights + GB))
    for topic, has, needed in needs:
        text = (
            f"{tqdm.format_sizeof(has, 'B')} for each worker, "
            f"which needs at least {tqdm.format_sizeof(needed, 'B')}"
        )
        remedy = ": use fewer --workers, a smaller model or a larger machine"
        yield Check(topic, "ok", text) if has >= needed else Check(topic, "FAIL", text + remedy)


def _examine_folders(needs: dict[tuple[Path, str], float]) -> Iterator[Check]:
    existing = {folder: _nearest_existing(folder.absolute()) for folder, _ in needs}
    disks = {folder: path.stat().st_dev for folder, path in existing.items()}
    for folder, setting in needs:
        try:
            tempfile.TemporaryFile(dir=existing[folder]).close()
        except OSError as error:
            yield Check(
                "disk",
                "FAIL",
                f"cannot write to {folder} ({error.strerror}): set {setting} to a writable folder",
            )
            continue
        free = shutil.disk_usage(existing[folder]).free
        needed = sum(size for (other, _), size in needs.items() if disks[other] == disks[folder])
        text = (
            f"{folder} is writable, with {tqdm.format_sizeof(free, 'B')} free "
            f"of about {tqdm.format_sizeof(needed, 'B')} needed"
        )
        remedy = f": free some space, or set {setting} to a folder on another disk"
        yield Check("disk", "ok", text) if free >= needed else Check("disk", "FAIL", text + remedy)


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
