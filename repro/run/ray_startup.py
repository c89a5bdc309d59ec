"""Starting a private Ray instance on this machine, or joining a cluster."""

import logging
import math
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from repro.errors import SettingsError, StudyError
from repro.run.cluster import Cluster

LONGEST_TEMP_FOLDER = 39  # a socket's path holds 107 bytes, and Ray adds 68 to its folder's


@contextmanager
def local_cluster(device: str, workers: int, threads: int) -> Iterator[Cluster]:
    from repro.models.devices import gpu_count

    if device not in ("cpu", "cuda"):
        raise SettingsError(
            f"several workers cannot share --device {device}: use CUDA_VISIBLE_DEVICES to pick GPUs"
        )
    gpus = gpu_count() if device == "cuda" else 0
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _token()}  # other users reach loopback too
    # With Ray's defaults, other busy processes starve the jobs, and can make its start time out.
    patience = {"RAY_worker_niceness": "0", "RAY_raylet_start_wait_time_s": "300"}
    with _short_temp_folder(), _ray(loopback=True, **patience, **token) as ray:
        with _without_api_server():
            _init(ray, address="local", num_cpus=workers, num_gpus=gpus, object_store_memory=100 << 20)
        yield Cluster(ray, device, 1 / math.ceil(workers / gpus) if gpus else 0, 1, threads, workers)


@contextmanager
def remote_cluster(address: str, device: str | None, workers: int | None, threads: int) -> Iterator[Cluster]:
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
        cpus = min(threads, max(int(node["Resources"].get("CPU", 1)) for node in ray.nodes()))
        yield Cluster(
            ray, "cuda" if on_gpus else "cpu", int(on_gpus), 1 if on_gpus else cpus, threads, workers
        )


@cache
def _token() -> str:
    """A process keeps the first token that Ray reads, so an instance with another would refuse it."""
    return secrets.token_hex()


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
    with _environment(environment):
        try:
            import ray
        except ImportError as error:
            raise StudyError("several workers need Ray: install al4nlg with its `cluster` extra") from error
        try:
            yield ray
        finally:
            ray.shutdown()


@contextmanager
def _without_api_server() -> Iterator[None]:
    """Even with the dashboard and usage statistics off, this server asks cloud providers where it runs.

    Ray has no public setting against it, which is why pyproject.toml bounds Ray's version.
    """
    from ray._private.node import Node

    start = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        Node.start_api_server = start


@contextmanager
def _short_temp_folder() -> Iterator[None]:
    """Batch systems often set a TMPDIR that is too long for Ray's sockets."""
    if len(os.fsencode(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR", ""))) <= LONGEST_TEMP_FOLDER:
        yield
        return
    with (
        tempfile.TemporaryDirectory(prefix="al4nlg-", dir="/tmp", ignore_cleanup_errors=True) as folder,
        _environment({"RAY_TMPDIR": folder}),
    ):
        yield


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


def _init(ray: Any, **options: Any) -> None:
    ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR, **options)
