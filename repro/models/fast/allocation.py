"""Getting memory cheaply. On a CPU, page faults would otherwise take a tenth of the time."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def allocate(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """`torch.empty` for large buffers. NumPy asks Linux for huge pages, and PyTorch does not."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    integers = np.empty(shape, f"int{torch.finfo(dtype).bits}")  # NumPy has no bf16
    return torch.from_numpy(integers).view(dtype)


def keep_freed_memory() -> None:
    """glibc keeps twice the largest block that was ever freed, up to 64 MB, and hands back the rest."""
    torch.empty(31 << 20, dtype=torch.uint8)


def send(values: ArrayLike, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    return torch.from_numpy(np.asarray(values)).to(device, non_blocking=True)
