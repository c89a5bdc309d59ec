"""Choosing a device, and running on it without touching global random state."""

import gc
import logging
import platform
import random
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal

import torch

from repro.errors import SettingsError
from repro.models.learner import CPU_THREAD, Precision
from repro.models.out_of_memory import memory_needed_for

log = logging.getLogger(__name__)

# What PyTorch says on a machine that is not meant to have a GPU.
_NO_GPU_EXPECTED = ("Found no NVIDIA driver", "not compiled with CUDA", "No CUDA GPUs are available")


def resolve_device(requested: str | None) -> str:
    """Check a device name; with none, take a GPU if there is one."""
    if requested in (None, "auto"):
        requested = "cuda" if torch.cuda.is_available() else "cpu"
        if requested == "cpu" and (fault := gpu_fault()):
            log.warning('the CPU is used, because PyTorch cannot use the GPU. It says: "%s"', fault)
    kind, colon, index = str(requested).partition(":")
    if requested != "cpu" and (kind != "cuda" or (colon and not index.isdigit())):
        raise SettingsError(f"unknown device {requested!r}: use cpu, cuda or cuda:N")
    if kind == "cuda" and int(index or 0) >= gpu_count():
        raise SettingsError(
            f"the device {requested} was asked for, but PyTorch sees {gpu_count()} GPUs"
            + (f'. It says: "{fault}"' if (fault := gpu_fault()) else "")
        )
    checked_gpus(str(requested))
    return str(requested)


def resolve_precision(requested: Precision | Literal["auto"], device: str) -> Precision:
    """`auto` is bf16 on the GPUs that have it (Ampere and later), else fp32."""
    has_bf16 = device != "cpu" and torch.cuda.get_device_capability(device)[0] >= 8
    if requested == "auto":
        return "bf16" if has_bf16 else "fp32"
    if requested == "bf16" and device != "cpu" and not has_bf16:
        raise SettingsError(f"{describe_device(device)} has no bf16: use the precision fp32")
    return requested


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpu_fault() -> str | None:
    """Why PyTorch cannot use the machine's GPU, in its own words: for example, that the driver is too old.

    `is_available` gives the reason only once, as a warning. `init` raises it every time.
    """
    if torch.cuda.is_available():
        return None
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call, unused-ignore]
    except (AssertionError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        return None if any(expected in reason for expected in _NO_GPU_EXPECTED) else reason
    return None


def checked_gpus(device: str) -> list[tuple[str, int]]:
    """The name and memory of each GPU that `device` stands for, if this PyTorch has kernels for it."""
    if device == "cpu":
        return []
    gpus = []
    for gpu in [f"cuda:{n}" for n in range(gpu_count())] if device == "cuda" else [device]:
        properties: Any = torch.cuda.get_device_properties(gpu)
        if not has_kernels((properties.major, properties.minor), torch.cuda.get_arch_list()):
            raise SettingsError(
                f"PyTorch {torch.__version__} has no kernels for the {properties.name}. "
                "STACK=paper supports GPUs up to the A100; for an H100 or newer use STACK=current."
            )
        gpus.append((properties.name, properties.total_memory))
    return gpus


def has_kernels(capability: tuple[int, int], built_for: list[str]) -> bool:
    """A binary (sm_80) runs on later GPUs of its generation, and PTX (compute_80) on all later GPUs."""
    for architecture in built_for:
        kind, _, number = architecture.partition("_")
        built = divmod(int(number.rstrip("af")), 10)
        if built <= capability and (kind == "compute" or built[0] == capability[0]):
            return True
    return False


def peak_gpu_bytes(device: str) -> int:
    """The most GPU memory that PyTorch has held in this process, or 0 on the CPU."""
    return 0 if device == "cpu" else torch.cuda.max_memory_reserved(_gpu_index(device))


def limit_gpu_memory(device: str, share: float) -> None:
    """Keep this process to a share of its GPU's memory, so that it cannot starve the other workers there."""
    if device != "cpu":
        torch.cuda.set_per_process_memory_fraction(float(share), _gpu_index(device))


def _gpu_index(device: str) -> int:
    index = torch.device(device).index
    return torch.cuda.current_device() if index is None else index


def reachable_gpu_share() -> float:
    """The share of the current GPU's memory that is free or already held by this process."""
    free, total = torch.cuda.mem_get_info()
    return (free + torch.cuda.memory_reserved()) / total


def release_memory() -> None:
    """A process that holds none is left alone, because `empty_cache` can open a CUDA context.

    A launcher must have none, or a GPU in exclusive mode refuses its worker. Counting the GPUs and reading
    their properties opens none.
    """
    if any(map(torch.cuda.memory_reserved, range(gpu_count()))):
        gc.collect()  # a model or optimizer in a reference cycle would keep its GPU memory
        torch.cuda.empty_cache()


def describe_device(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    info, threads = Path("/proc/cpuinfo"), torch.get_num_threads()
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.machine()}, {threads} {CPU_THREAD}{'s' * (threads > 1)}"


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seed the global generators that library code draws from, and restore them afterwards."""
    gpus = [] if device == "cpu" else [_gpu_index(device)]
    with torch.random.fork_rng(devices=gpus), restoring_python_random():
        random.seed(seed)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


@contextmanager
def restoring_python_random() -> Iterator[None]:
    """In Transformers 4.26, BART's family draws from `random` in every layer, also outside training."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


def memory_limited_by(setting: str, value: int) -> AbstractContextManager[None]:
    """Turn running out of memory into a message that names the setting to lower."""
    return memory_needed_for("running the model", f"{setting} (now {value})")


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Floating-point rounding differs between thread counts. None keeps PyTorch's choice."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
