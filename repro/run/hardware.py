"""Where the user wants the jobs to run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from repro.errors import SettingsError
from repro.models.learner import Precision
from repro.run.cluster import join_cluster
from repro.run.processes import Subprocesses, ThisProcess
from repro.run.scheduler import Workers
from repro.study import Study


@dataclass(frozen=True)
class Hardware:
    """None leaves the choice to us."""

    device: str | None = None
    workers: int | None = None  # by default one for each visible GPU
    threads: int | None = None  # for each job; by default OMP_NUM_THREADS, else an equal share of the cores
    ray: str | None = None  # a cluster's address

    def workers_on(self, device: str) -> int:
        from repro.models.devices import gpu_count

        return self.workers or (gpu_count() if device == "cuda" else 1)

    def threads_for(self, workers: int) -> int | None:
        """None leaves a single worker with PyTorch's choice."""
        asked = os.environ.get("OMP_NUM_THREADS", "")
        if self.threads or asked.isdigit():
            return self.threads or int(asked)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return max(1, cores // workers) if workers > 1 else None

    def local_device(self) -> str:
        """This machine's device. A cluster's launcher may have another than its workers."""
        from repro.models.devices import resolve_device

        return resolve_device(None if self.ray and self.device != "cpu" else self.device)

    def check_fit(self, study: Study, device: str) -> None:
        if study.needs_gpu and device == "cpu" and self.device != "cpu":
            from repro.models.devices import gpu_fault

            fault = None if self.ray else gpu_fault()
            reason = f"PyTorch cannot use this one: {fault.rstrip('.')}" if fault else "none is visible"
            raise SettingsError(
                f"the study {study.name!r} needs a GPU, and {reason}. "
                "On a CPU, try `make demo` (minutes) or `make reproduce STUDY=pilot` (hours). "
                "To run it here all the same, add DEVICE=cpu or --device cpu."
            )

    @contextmanager
    def workers_for(self, study: Study, jobs: int) -> Iterator[Workers]:
        if self.ray:
            with join_cluster(self.ray, self.device, self.workers, self.threads_for(1) or 1) as cluster:
                self.check_fit(study, cluster.device)
                yield cluster
            return
        device = self.local_device()
        self.check_fit(study, device)
        count = self.workers_on(device)
        if min(jobs, count) > 1:
            gpus = _gpus_to_hand_out(device)
            # No memory is set aside for workers without a job, but a job may move to a GPU that has none.
            room = min(count, max(jobs, len(gpus)))
            yield Subprocesses(device, room, self.threads_for(count) or 1, gpus)
        else:
            yield ThisProcess(device, self.threads_for(1))


def precision_on(device: str, study: Study) -> Precision:
    """Called where the device is, which on a cluster is not where the launcher is."""
    from repro.models.devices import resolve_device, resolve_precision

    return resolve_precision(study.precision, resolve_device(device))


def _gpus_to_hand_out(device: str) -> list[str]:
    """By their names in CUDA_VISIBLE_DEVICES, which may be numbers or UUIDs."""
    from repro.models.devices import gpu_count

    if device == "cpu":
        return []
    if device != "cuda":
        raise SettingsError(
            f"several workers cannot share --device {device}: use CUDA_VISIBLE_DEVICES to pick GPUs"
        )
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    # CUDA ignores the list from its first invalid entry on.
    return listed.split(",")[: gpu_count()] if listed else [str(n) for n in range(gpu_count())]
