"""How much memory a process may use, and how much it has used."""

import os
import re
import resource
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import psutil
from tqdm import tqdm


class Peak(NamedTuple):
    """The most bytes that a process has held since it started."""

    main: int
    gpu: int

    def __str__(self) -> str:
        main = f"{tqdm.format_sizeof(self.main, 'B')} of main memory"
        return f"{tqdm.format_sizeof(self.gpu, 'B')} on the GPU, with {main}" if self.gpu else main


def highest(peaks: Iterable[Peak]) -> Peak:
    return Peak(*map(max, zip(Peak(0, 0), *peaks, strict=True)))


def peak_memory(device: str) -> Peak:
    from repro.models.devices import peak_gpu_bytes

    return Peak(peak_main_memory(), peak_gpu_bytes(device))


def peak_main_memory() -> int:
    status = Path("/proc/self/status")  # on Linux, `getrusage` would give the parent's peak if that is higher
    if status.exists():
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def available_memory() -> int:
    """What this process can still take beside the other programs, within its limit."""
    return min(memory_limit(), int(psutil.virtual_memory().available))


def memory_limit(root: Path = Path("/")) -> int:
    """The machine's main memory, or less where a container or a batch system limits the process's cgroup."""
    limits: list[int] = [psutil.virtual_memory().total]
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:  # version 2
                file = root / "sys/fs/cgroup" / level / "memory.max"
            elif "memory" in controllers.split(","):
                file = root / "sys/fs/cgroup/memory" / level / "memory.limit_in_bytes"
            else:
                break
            if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdigit():
                limits.append(int(limit))
    return min(limits)
