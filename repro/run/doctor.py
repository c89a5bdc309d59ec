"""Checks of the machine that take a minute or so, before a run that takes hours."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Literal

from tqdm import tqdm

from data_prep.errors import DataError
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import missing_on_request, needs_download
from data_prep.spec import DatasetSpec
from data_prep.tasks import Prompt
from repro.errors import StudyError
from repro.jobs import Job, datasets_of
from repro.models.checkpoints import (
    BERTSCORE_MODEL,
    Checkpoint,
    fetch_checkpoint,
    hub_cache,
    is_cached,
    weight_bytes,
)
from repro.models.engines import load_learner, resolve_engine
from repro.models.learner import Precision
from repro.run.hardware import Hardware
from repro.run.memory import Peak, available_memory, memory_limit, peak_memory
from repro.run.scheduler import Workers, ask
from repro.run.workload import download_bytes, folder_bytes, output_bytes
from repro.store.layout import Layout
from repro.store.setup import check_code
from repro.study import Study

GB = 1e9
DECODED_TOKENS = 4


@dataclass(frozen=True)
class Finding:
    topic: str
    verdict: Literal["ok", "note", "FAIL"]
    text: str  # for a failure, it says what to do


@dataclass(frozen=True)
class Trial:
    """One training step at full size, which shows a wrong driver or too little memory at once."""

    precision: Precision
    examples: int  # in the largest step, which is less than a batch if more might not have fitted
    seconds: float  # of that step
    peak: Peak


def examine(
    study: Study, layout: Layout, raw: Path | None, hardware: Hardware, jobs: Sequence[Job]
) -> Iterator[Finding]:
    """The model is downloaded and tried last, and only if nothing else has failed."""
    with ExitStack() as stack:
        try:
            workers = stack.enter_context(hardware.workers_for(study, len(jobs)))
        except StudyError as error:
            yield Finding("device", "FAIL", str(error))
            return  # without a usable device the rest is moot
        # Those that share this machine's memory. What a cluster's nodes have is not known here.
        local_workers = None if hardware.ray else min(len(jobs), workers.room())
        findings = []
        for finding in _inspect(study, layout, raw, jobs, workers.device, local_workers):
            findings.append(finding)
            yield finding
        if all(finding.verdict != "FAIL" for finding in findings):
            try:
                yield _examine_training(study, jobs, workers, local_workers or 1)
            except (StudyError, RuntimeError) as error:  # PyTorch reports a kernel's failure as the latter
                yield Finding("training", "FAIL", str(error))


def _inspect(
    study: Study,
    layout: Layout,
    raw: Path | None,
    jobs: Sequence[Job],
    device: str,
    local_workers: int | None,
) -> Iterator[Finding]:
    from repro.models.devices import checked_gpus

    gpus = checked_gpus(device) if local_workers else []
    names = "; ".join(name for name, _ in gpus) or "the CPU"
    yield Finding("device", "ok", names if local_workers else "the cluster's")

    try:
        check_code(study)
    except StudyError as error:
        yield Finding("code", "FAIL", str(error))

    specs = datasets_of(study, jobs)
    data = [_examine_data(spec, layout, raw) for spec in specs]
    yield from data
    available = [spec for spec, finding in zip(specs, data, strict=True) if finding.verdict == "ok"]

    sizes, to_fetch = [], 0
    for name, revision in _models(study, available, layout):
        try:
            sizes.append(weight_bytes(name, revision))
        except StudyError as error:
            sizes.append(0)
            yield Finding("model", "FAIL", str(error))
            continue
        here = is_cached(name, revision)
        to_fetch += 0 if here else sizes[-1]
        yield Finding("model", "ok", f"{name} {'is here' if here else 'will be downloaded'}")

    if local_workers:
        yield from _examine_memory(sizes[0], local_workers, [memory for _, memory in gpus])

    outputs = max(1, output_bytes(study, layout, jobs) - folder_bytes(layout.out))
    needs = {
        (layout.out, "OUT or --out"): outputs,
        (cache_folder(), "AL4NLG_CACHE"): download_bytes(available, layout, raw),
        (hub_cache(), "HF_HOME"): to_fetch,
    }
    yield from _examine_folders({place: size for place, size in needs.items() if size})


def _examine_data(spec: DatasetSpec, layout: Layout, raw: Path | None) -> Finding:
    try:
        spec.check_files()
        if layout.is_prepared(spec.name):
            return Finding("data", "ok", f"{spec.title} is prepared")
        if advice := missing_on_request(spec, raw):
            return Finding("data", "note", f"{advice} Until then it is marked as not run.")
        return Finding(
            "data", "ok", f"{spec.title} {'will be downloaded' if needs_download(spec, raw) else 'is here'}"
        )
    except DataError as error:
        return Finding("data", "FAIL", str(error))


def _models(study: Study, specs: Sequence[DatasetSpec], layout: Layout) -> Iterator[tuple[str, str | None]]:
    yield study.locate(study.model), study.revision
    g_score = any(spec.resolved_task.metric == "g_score" for spec in specs)
    if g_score or any(spec.runs_filter and not layout.is_prepared(spec.name) for spec in specs):
        yield BERTSCORE_MODEL, None
    if g_score:
        yield study.locate(study.formality_model), None


def _examine_training(study: Study, jobs: Sequence[Job], workers: Workers, neighbors: int) -> Finding:
    checkpoint = fetch_checkpoint(study.locate(study.model), study.revision)
    longest = max(spec.resolved_task.max_new_tokens for spec in datasets_of(study, jobs))
    trial = ask(workers, _try_model, study, checkpoint, workers.device, longest, neighbors)
    text = (
        f"a {trial.precision} step on {trial.examples} x {study.max_input_tokens} tokens took "
        f"{trial.seconds:.1f} s and {trial.peak}, and the model decodes"
    )
    if trial.examples == study.batch_size:
        return Finding("training", "ok", text)
    advice = "If your inputs are that long, lower batch_size or max_input_tokens, or use fewer --workers."
    return Finding("training", "note", f"{text}. A batch of {study.batch_size} may not fit. {advice}")


def _try_model(study: Study, checkpoint: Checkpoint, device: str, longest: int, neighbors: int) -> Trial:
    """Every input and target is as long as allowed. `neighbors` workers share this machine's main memory."""
    from repro.models.devices import resolve_device, resolve_precision

    budget = available_memory() / neighbors
    precision = resolve_precision(study.precision, resolve_device(device))
    settings = study.engine_settings(device, precision, longest)
    settings = replace(settings, training=replace(settings.training, epochs=1))
    learner = load_learner(resolve_engine(study.engine, checkpoint), checkpoint, settings)
    prompt, target = Prompt("", "the " * study.max_input_tokens, ""), "the " * longest
    loaded = peak_memory(device).main
    # Linux kills a process that outgrows main memory, so there the step is doubled only while that is safe.
    examples = 1 if device == "cpu" else study.batch_size
    while True:
        started = perf_counter()
        learner.fit([prompt] * examples, [target] * examples, seed=0)
        seconds, used = perf_counter() - started, peak_memory(device).main
        if examples == study.batch_size or loaded + 2 * (used - loaded) > budget:
            break
        examples = min(study.batch_size, 2 * examples)
    learner.configure(replace(settings, max_new_tokens=DECODED_TOKENS))
    learner.generate([prompt])
    return Trial(precision, examples, seconds, peak_memory(device))


def _examine_memory(weights: int, workers: int, gpu_memories: Sequence[int]) -> Iterator[Finding]:
    """Lower bounds: weights, their gradients and the base model's copy, and a gigabyte to work in."""
    needs = [("memory", memory_limit() / workers, (2 if gpu_memories else 3) * weights + GB)]
    if gpu_memories:
        needs.append(
            ("GPU memory", min(gpu_memories) / math.ceil(workers / len(gpu_memories)), 3 * weights + GB)
        )
    for topic, has, needed in needs:
        text = (
            f"{tqdm.format_sizeof(has, 'B')} for each worker, "
            f"which needs at least {tqdm.format_sizeof(needed, 'B')}"
        )
        remedy = ": use fewer --workers, a smaller model or a larger machine"
        yield Finding(topic, "ok", text) if has >= needed else Finding(topic, "FAIL", text + remedy)


def _examine_folders(needs: dict[tuple[Path, str], float]) -> Iterator[Finding]:
    existing = {folder: _nearest_existing(folder.absolute()) for folder, _ in needs}
    disks = {folder: path.stat().st_dev for folder, path in existing.items()}
    for folder, setting in needs:
        try:
            tempfile.TemporaryFile(dir=existing[folder]).close()
        except OSError as error:
            yield Finding(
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
        yield Finding("disk", "ok", text) if free >= needed else Finding("disk", "FAIL", text + remedy)


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
