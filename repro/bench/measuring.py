"""How every benchmark takes its times and its peak memory, and prints its table."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context
from time import perf_counter, process_time
from typing import Generic, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[[], object]
Cells = dict[str, str]  # one row of a table, by the titles of its columns


@dataclass(frozen=True)
class Timing(Generic[T]):
    seconds: float
    cpu_seconds: float
    result: T


@dataclass(frozen=True)
class Memory:
    peak_bytes: int  # of the whole process
    added_bytes: int  # by how much the work raised that peak


def timed(work: Callable[[], T], label: str | None = None) -> Timing[T]:
    """Work with a label is logged, which shows the progress of a long benchmark."""
    cpu_started, started = process_time(), perf_counter()
    result = work()
    return _logged(Timing(perf_counter() - started, process_time() - cpu_started, result), label)


def timed_alone(set_up: Callable[[], Work], label: str, preload: Sequence[str] = ()) -> Timing[Memory]:
    """Time the work that `set_up` returns, in a fresh process, so that its peak memory is its own."""
    with fresh_process(preload) as process:
        return _logged(process.submit(_timed_here, set_up).result(), label)


def fresh_process(preload: Sequence[str]) -> ProcessPoolExecutor:
    """A process that begins by importing the modules in `preload`."""
    return ProcessPoolExecutor(1, get_context("spawn"), _import_all, (preload,))


def table(rows: Iterable[Cells]) -> Iterator[str]:
    """The lines of a Markdown table, each as soon as its row is known. All but the first cell are figures."""
    for number, cells in enumerate(rows):
        if number == 0:
            yield f"| {' | '.join(cells)} |"
            yield "|---|" + "--:|" * (len(cells) - 1)
        yield f"| {' | '.join(cells.values())} |"


def share_of_peak(operations: float, seconds: float, peak_flops: float) -> Cells:
    return {"share of peak FLOP/s": f"{operations / seconds / peak_flops:.0%}"}


def _timed_here(set_up: Callable[[], Work]) -> Timing[Memory]:
    from repro.run.memory import peak_main_memory  # `--random-weights` needs none of `repro.run`

    work = set_up()
    before = peak_main_memory()
    timing = timed(work)
    peak = peak_main_memory()
    return Timing(timing.seconds, timing.cpu_seconds, Memory(peak, peak - before))


def _import_all(modules: Sequence[str]) -> None:
    for module in modules:
        import_module(module)


def _logged(timing: Timing[T], label: str | None) -> Timing[T]:
    if label:
        log.info("%s: %.2f s", label, timing.seconds)
    return timing
