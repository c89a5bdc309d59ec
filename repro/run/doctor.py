"""Checks of the machine that take a minute or so, before a run that takes hours."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from data_prep.errors import DataError
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import missing_on_request, needs_download, wrong_download
from data_prep.spec import DatasetSpec
from repro.errors import StudyError
from repro.jobs import Job, datasets_of
from repro.models.checkpoints import BERTSCORE_MODEL, fetch_checkpoint, hub_cache, is_cached, weight_bytes
from repro.run.hardware import Hardware, precision_on
from repro.run.memory import memory_limit
from repro.run.preparation import fetch_model, must_filter
from repro.run.processes import before_the_jobs, workers_on_each
from repro.run.scheduler import Workers, ask
from repro.run.start import check_experiment, check_start
from repro.run.trial import Check, Scorer, Trial
from repro.run.workload import download_bytes, folder_bytes, output_bytes
from repro.store.layout import Layout
from repro.store.records import Store
from repro.store.setup import Setup, check_code, strategy_sources
from repro.study import Study

GB = 1e9

_Data = Sequence[tuple[DatasetSpec, Check]]


def examine(
    study: Study, layout: Layout, raw: Path | None, hardware: Hardware, jobs: Sequence[Job]
) -> Iterator[Check]:
    """The models are downloaded and tried last, and only if nothing else has failed."""
    with ExitStack() as stack:
        try:
            workers = stack.enter_context(hardware.workers_for(study, len(jobs)))
        except StudyError as error:
            yield Check("device", "FAIL", str(error))
            return  # without a usable device the rest is moot
        # Those that share this machine's memory. What a cluster's nodes have is not known here.
        local_workers = None if hardware.ray else min(len(jobs), workers.room())
        data = [(spec, _examine_data(spec, Store(layout, study), raw)) for spec in datasets_of(study, jobs)]
        failed = False
        for check in _inspect(study, layout, raw, jobs, data, workers, local_workers):
            failed |= check.verdict == "FAIL"
            yield check
        if not failed:
            yield from _try_out(study, layout, jobs, data, workers, local_workers or 1)


def _inspect(
    study: Study,
    layout: Layout,
    raw: Path | None,
    jobs: Sequence[Job],
    data: _Data,
    workers: Workers,
    local_workers: int | None,
) -> Iterator[Check]:
    from repro.models.devices import checked_gpus

    gpus = checked_gpus(workers.device) if local_workers else []
    names = "; ".join(name for name, _ in gpus) or "the CPU"
    yield Check("device", "ok", names if local_workers else "the cluster's")

    try:
        before_the_jobs(workers, check_code, study)
    except StudyError as error:
        yield Check("code", "FAIL", str(error))

    yield from (check for _, check in data)

    sizes, to_fetch = [], 0
    scorers = dict.fromkeys(_scorers(study, data, layout).values())
    for name, revision in ((study.locate(study.model), study.revision), *scorers.items()):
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
        (cache_folder(), "AL4NLG_CACHE"): download_bytes(_available(data), layout, raw),
        (hub_cache(), "HF_HOME"): to_fetch,
    }
    yield from _examine_folders({place: size for place, size in needs.items() if size})


def _examine_data(spec: DatasetSpec, store: Store, raw: Path | None) -> Check:
    is_prepared = store.layout.is_prepared(spec.name)
    try:
        spec.check_files()
        if not is_prepared and (advice := missing_on_request(spec, raw)):
            return Check("data", "note", f"{advice} Until then it is marked as not run.")
        check_start(store, spec)
        if is_prepared:
            return Check("data", "ok", f"{spec.title} is prepared")
        if fault := wrong_download(spec, raw):
            return Check("data", "note", f"{fault} The other datasets can run.")
        return Check(
            "data", "ok", f"{spec.title} {'will be downloaded' if needs_download(spec, raw) else 'is here'}"
        )
    except (DataError, StudyError) as error:
        return Check("data", "FAIL", str(error))


def _available(data: _Data) -> list[DatasetSpec]:
    return [spec for spec, check in data if check.verdict == "ok"]


def _scorers(study: Study, data: _Data, layout: Layout) -> dict[Scorer, str]:
    """The models that G-Score and the paraphrase filter need for these datasets."""
    specs = _available(data)
    if any(spec.resolved_task.metric == "g_score" for spec in specs):
        return {"BERTScore": BERTSCORE_MODEL, "classifier": study.locate(study.formality_model)}
    filters = any(must_filter(layout, spec) for spec in specs)
    return {"BERTScore": BERTSCORE_MODEL} if filters else {}


def _try_out(
    study: Study, layout: Layout, jobs: Sequence[Job], data: _Data, workers: Workers, neighbors: int
) -> list[Check]:
    scorers, device = _scorers(study, data, layout), workers.device
    started = [job for job in jobs if layout.start(job.dataset).is_dir()]
    try:
        checkpoint, engine = fetch_model(study)
        if started:
            precision, sources = ask(workers, precision_on, device, study), strategy_sources(study)
            check_experiment(Setup(study, layout, checkpoint, engine, device, precision, sources), started)
        for name in scorers.values():
            fetch_checkpoint(name)  # here, because a cluster's nodes may be offline
        return ask(workers, Trial(study, jobs, scorers, checkpoint, engine, device, neighbors).run)
    except StudyError as error:
        return [Check("trial", "FAIL", str(error))]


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
