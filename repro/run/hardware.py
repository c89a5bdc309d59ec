"""Where the user wants the jobs to run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from repro.errors import SettingsError
from repro.run.cluster import Cluster
from repro.run.ray_startup import local_cluster, remote_cluster
from repro.run.this_process import ThisProcess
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
    def start(self, study: Study, jobs: int) -> Iterator[Cluster | ThisProcess]:
        if self.ray:
            with remote_cluster(self.ray, self.device, self.workers, self.threads_for(1) or 1) as cluster:
                self.check_fit(study, cluster.device)
                yield cluster
            return
        device = self.local_device()
        self.check_fit(study, device)
        workers = self.workers_on(device)
        if min(jobs, workers) > 1:
            with local_cluster(device, workers, self.threads_for(workers) or 1) as cluster:
                yield cluster
        else:
            yield ThisProcess(device, self.threads_for(1))
