"""Recovering from running out of memory, by running a batch in smaller parts. Both engines use this."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from repro.errors import ModelError

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Rows = list[int]

# PyTorch raises a plain RuntimeError when it is not its own allocator of GPU memory that fails.
_MESSAGES = ("out of memory", "can't allocate memory", "Cannot allocate memory", "std::bad_alloc")
# These come from the driver, cuBLAS and cuDNN. A GPU that is broken or occupied gives the same words.
_FROM_CUDA = re.compile(
    r"CUDA (driver )?error: out of memory"
    r"|(CUBLAS|CUDNN)_STATUS_(NOT_INITIALIZED|ALLOC_FAILED|\w+_ALLOCATION_FAILED)"
)

# Whoever asks for the splits is many calls away from the engines and scorers that make them.
_splits: ContextVar[list[int]] = ContextVar("splits")


class MemoryExhaustedError(ModelError):
    """Memory has run out, and smaller batches cannot help."""


def is_out_of_memory(error: BaseException) -> bool:
    import torch

    if isinstance(error, MemoryError | torch.cuda.OutOfMemoryError):
        return True
    says_so = any(message in str(error) for message in _MESSAGES) or _FROM_CUDA.search(str(error))
    return isinstance(error, RuntimeError) and bool(says_so)


@contextmanager
def memory_needed_for(work: str, setting: str | None = None, *, quote: bool = False) -> Iterator[None]:
    """Around work that cannot be split. `setting` is the study key whose value the memory grows with.

    `quote` adds PyTorch's own words, from which a worker learns that another GPU may have the room.
    Those of CUDA are always added, since the GPU may be at fault.
    """
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        lower = f"lower {setting}, or " if setting else ""
        words = str(error).partition("\n")[0].partition(". ")[0]
        quoted = f" ({words})" if words and (quote or _FROM_CUDA.search(words)) else ""
        raise MemoryExhaustedError(
            f"out of memory while {work}{quoted}: {lower}use fewer workers, a smaller model "
            "or a device with more memory"
        ) from error


@contextmanager
def recording_splits() -> Iterator[list[int]]:
    """A list that gains a batch's number of rows whenever one is split within the block."""
    token = _splits.set([])
    try:
        yield _splits.get()
    finally:
        _splits.reset(token)


class BatchSplitter:
    """Cuts batches into as few parts as fit in memory. Later batches start from the last number that fit."""

    def __init__(self, setting: str | None = "max_input_tokens") -> None:
        self.setting, self.parts = setting, 1

    def run(self, rows: Rows, work: Callable[[list[Rows]], Result]) -> Result:
        """Return `work(parts)`. It is called anew after each failure, so it must start from scratch."""
        import torch

        while self.parts < len(rows):
            try:
                return work([part.tolist() for part in np.array_split(rows, self.parts)])
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # The retry stands outside `except`, because the traceback keeps the failed attempt's tensors.
            torch.cuda.empty_cache()  # cuBLAS and cuDNN cannot use what PyTorch keeps for itself
            self.parts *= 2
            _splits.get([]).append(len(rows))
            log.info("a batch of %d did not fit in memory, so it is split into smaller parts", len(rows))
        with memory_needed_for("running a single example", self.setting):
            return work([[row] for row in rows])


def map_batches(
    run: Callable[[Rows], Iterable[Result]],
    batches: Iterable[Rows],
    progress: Callable[[int], object] | None = None,
    setting: str | None = "max_input_tokens",
) -> list[Result]:
    """One result for each row, in the order of the rows. A batch is halved until it fits."""

    def run_all(parts: Sequence[Rows]) -> list[Result]:
        return [result for part in parts for result in run(part)]

    splitter, results = BatchSplitter(setting), dict[int, Result]()
    for rows in batches:
        results.update(zip(rows, splitter.run(rows, run_all), strict=True))
        if progress:
            progress(len(rows))
    return [results[row] for row in sorted(results)]
