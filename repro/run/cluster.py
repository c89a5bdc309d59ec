"""Workers on a Ray cluster that the user has started, and whose nodes share the output folder."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from repro.errors import SettingsError, StudyError
from repro.run.worker import Worker, WorkerDiedError, for_the_launcher


@dataclass(frozen=True)
class Cluster:
    ray: Any
    device: str
    cpus_per_job: int
    threads: int
    limit: int | None  # on the jobs that run at once

    def room(self) -> int:
        """Counted again and again, because nodes come and go."""
        resources = self.ray.cluster_resources()
        room = resources.get("CPU", 0) / self.cpus_per_job
        if self.device == "cuda":
            room = min(room, resources.get("GPU", 0))
        return int(min(room, self.limit or room))

    def start(self, on_round: Callable[[], None] = lambda: None) -> "_OnRay":
        gpus = int(self.device == "cuda")
        actor = self.ray.remote(num_cpus=self.cpus_per_job, num_gpus=gpus)(_Actor)
        return _OnRay(self.ray, actor.remote(self.threads, gpus or None))


class _Actor(Worker):
    def apply(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return method(self, *arguments)


class _OnRay:
    """Ray ends the actor when the launcher ends."""

    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor

    def send(self, method: Callable[..., Any], *arguments: Any) -> None:
        self._task = self._actor.apply.remote(method, *arguments)

    def is_ready(self) -> bool:
        return bool(self._ray.wait([self._task], timeout=0)[0])

    def receive(self) -> Any:
        try:
            return self._ray.get(self._task)
        except self._ray.exceptions.RayTaskError as error:
            raise for_the_launcher(error.cause) from error
        except self._ray.exceptions.RayError as error:
            raise WorkerDiedError(str(error)) from error

    def close(self) -> None:
        self._ray.kill(self._actor)


@contextmanager
def join_cluster(address: str, device: str | None, workers: int | None, threads: int) -> Iterator[Cluster]:
    if device not in (None, "auto", "cpu", "cuda"):
        raise SettingsError(f"on a cluster the device is cpu or cuda, not {device}")
    with _connected(address) as ray:
        on_gpus = device != "cpu" and ray.cluster_resources().get("GPU", 0) > 0
        if device == "cuda" and not on_gpus:
            raise SettingsError(f"--device cuda was asked for, but the Ray cluster at {address} has no GPU")
        cpus = min(threads, max(int(node["Resources"].get("CPU", 1)) for node in ray.nodes()))
        yield Cluster(ray, "cuda" if on_gpus else "cpu", 1 if on_gpus else cpus, threads, workers)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    if address == "auto":  # Ray would read this variable itself, and start an instance if it says "local"
        address = os.environ.get("RAY_ADDRESS") or address
    environment = {"RAY_USAGE_STATS_ENABLED": "0"}
    if _reachable_host(address) in ("localhost", "127.0.0.1"):
        # Despite its name, this makes the launcher listen on 127.0.0.1 on Linux too.
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with _environment(environment):
        try:
            import ray
        except ImportError as error:
            raise StudyError("--ray needs Ray: install al4nlg with its `cluster` extra") from error
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise StudyError(f"cannot join the Ray cluster at {address}: {error}") from error
        else:
            yield ray
        finally:
            ray.shutdown()


def _reachable_host(address: str) -> str:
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
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            os.environ.pop(name, None)
        os.environ.update(before)
