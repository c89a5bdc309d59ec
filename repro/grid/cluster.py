"""Jobs on Ray: a private instance on this machine, or a cluster whose nodes share the output folder."""

import logging
import math
import os
import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal
from unittest import mock

from repro.errors import SettingsError, StudyError
from repro.grid.attempt import Outcome, attempt, record_failure
from repro.jobs import Job
from repro.models.learner import Precision
from repro.run_setup import Setup

RETRIES = 3  # of a job whose worker died


@dataclass(frozen=True)
class Cluster:
    ray: Any
    device: str
    gpus_per_job: float
    cpus_per_job: int
    threads: int
    limit: int | None  # on the jobs that run at once

    def resolve_precision(self, requested: Precision | Literal["auto"]) -> Precision:
        """Ask a worker, since the launcher's own machine may have no GPU."""
        from repro.models.devices import resolve_precision

        precision: Precision = self.ray.get(self._remote(resolve_precision).remote(requested, self.device))
        return precision

    def run(self, setup: Setup, jobs: Sequence[Job], refresh: Callable[[list[Job]], None]) -> list[Job]:
        """Start the jobs in the order given. Returns those that failed."""
        work, failed = self._remote(_work), []
        waiting = [(job, False) for job in jobs]
        running: dict[Any, Job] = {}
        while waiting or running:
            # Ray's own queue keeps no order, so it gets only as many jobs as it has room for.
            while waiting and len(running) < self._slots():
                job, wait = waiting.pop(0)
                running[work.remote(setup, job, wait, self.threads)] = job
            ended, _ = self.ray.wait(list(running), timeout=1)
            refresh(list(running.values()))
            for future in ended:
                job = running.pop(future)
                outcome = self._outcome(future, setup, job)
                if outcome is Outcome.BUSY:
                    waiting.append((job, True))
                elif outcome is Outcome.FAILED:
                    failed.append(job)
        return failed

    def _outcome(self, future: Any, setup: Setup, job: Job) -> Outcome:
        try:
            return Outcome(self.ray.get(future))
        except self.ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, OSError | StudyError):
                raise cause from None
            reason = f"it could not start: {cause}" if cause else f"its worker died {RETRIES + 1} times"
            record_failure(setup.layout, job, f"{reason} ({type(error).__name__})")
            return Outcome.FAILED

    def _slots(self) -> int:
        """Counted again and again, because nodes come and go."""
        resources = self.ray.cluster_resources()
        slots = resources.get("CPU", 0) / self.cpus_per_job
        if self.gpus_per_job:
            slots = min(slots, resources.get("GPU", 0) / self.gpus_per_job)
        return max(1, int(min(slots, self.limit or slots)))

    def _remote(self, function: Callable[..., Any]) -> Any:
        return self.ray.remote(num_cpus=self.cpus_per_job, num_gpus=self.gpus_per_job, max_retries=RETRIES)(
            function
        )


@contextmanager
def local_cluster(device: str, workers: int, threads: int) -> Iterator[Cluster]:
    from repro.models.devices import gpu_count

    if device not in ("cpu", "cuda"):
        raise SettingsError(
            f"several workers cannot share --device {device}: use CUDA_VISIBLE_DEVICES to pick GPUs"
        )
    gpus = gpu_count() if device == "cuda" else 0
    token = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }  # other users reach loopback too
    # At Ray's default priority, any other busy process starves the jobs.
    with _ray(loopback=True, RAY_worker_niceness="0", **token) as ray:
        # Even with the dashboard and usage statistics off, Ray starts a process that asks the cloud
        # providers' metadata services where it runs. No setting prevents that.
        with mock.patch("ray._private.node.Node.start_api_server"):
            _init(ray, address="local", num_cpus=workers, num_gpus=gpus, object_store_memory=100 << 20)
        yield Cluster(ray, device, 1 / math.ceil(workers / gpus) if gpus else 0, 1, threads, workers)


@contextmanager
def remote_cluster(
    address: str, device: str | None, workers: int | None, threads: int | None
) -> Iterator[Cluster]:
    if device not in (None, "auto", "cpu", "cuda"):
        raise SettingsError(f"on a cluster the device is cpu or cuda, not {device}")
    host = _check_reachable(address)
    with _ray(loopback=host in ("localhost", "127.0.0.1")) as ray:
        try:
            _init(ray, address=address)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise StudyError(f"cannot join the Ray cluster at {address}: {error}") from error
        resources = ray.cluster_resources()
        on_gpus = device != "cpu" and resources.get("GPU", 0) > 0
        if device == "cuda" and not on_gpus:
            raise SettingsError(f"--device cuda was asked for, but the Ray cluster at {address} has no GPU")
        cpus = min(threads or 1, max(int(node["Resources"].get("CPU", 1)) for node in ray.nodes()))
        yield Cluster(
            ray, "cuda" if on_gpus else "cpu", int(on_gpus), 1 if on_gpus else cpus, threads or 1, workers
        )


def _check_reachable(address: str) -> str:
    """Ray itself would keep trying for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, ValueError, OverflowError) as error:
        raise StudyError(
            f"no Ray cluster answers at {address} (expected HOST:PORT or auto): {error}"
        ) from error
    return host


@contextmanager
def _ray(*, loopback: bool, **environment: str) -> Iterator[Any]:
    environment["RAY_USAGE_STATS_ENABLED"] = "0"
    if loopback:  # despite its name, this makes Ray listen on 127.0.0.1 on Linux too
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with mock.patch.dict(os.environ, environment):
        try:
            import ray
        except ImportError as error:
            raise StudyError("several workers need Ray: install al4nlg with its `cluster` extra") from error
        try:
            yield ray
        finally:
            ray.shutdown()


def _init(ray: Any, **options: Any) -> None:
    ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR, **options)


def _work(setup: Setup, job: Job, wait: bool, threads: int) -> Outcome:
    from repro.models.devices import using_threads

    if not (setup.layout.out.is_dir() and setup.checkpoint.folder.is_dir()):
        raise StudyError(
            f"the node {socket.gethostname()} must see {setup.layout.out} and {setup.checkpoint.folder}: "
            "put the output folder and HF_HOME on storage that all nodes share"
        )
    with using_threads(threads):
        return attempt(setup, job, wait=wait)
