"""How every benchmark takes its times and its peak memory, and prints its table."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter, process_time
from typing import NamedTuple, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[[], object]
Cells = dict[str, str]  # one row of a table, by the titles of its columns


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of the whole process
    added_bytes: int  # by how much the work raised that peak


def timed(work: Callable[[], T], label: str | None = None) -> tuple[float, T]:
    """The seconds and the result. Work with a label is logged, which shows a long benchmark's progress."""
    started = perf_counter()
    result = work()
    seconds = perf_counter() - started
    if label:
        log.info("%s: %.2f s", label, seconds)
    return seconds, result


def timed_alone(set_up: Callable[[], Work], label: str) -> Usage:
    """Time the work that `set_up` returns, in a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        usage = process.submit(_timed_here, set_up).result()
    log.info("%s: %.2f s", label, usage.seconds)
    return usage


def table(rows: Iterable[Cells]) -> Iterator[str]:
    """The lines of a Markdown table, each as soon as its row is known. All but the first cell are figures."""
    for number, cells in enumerate(rows):
        if number == 0:
            yield f"| {' | '.join(cells)} |"
            yield "|---|" + "--:|" * (len(cells) - 1)
        yield f"| {' | '.join(cells.values())} |"


def share_of_peak(operations: float, seconds: float, peak_flops: float) -> Cells:
    return {"share of peak FLOP/s": f"{operations / seconds / peak_flops:.0%}"}


def _timed_here(set_up: Callable[[], Work]) -> Usage:
    from repro.run.memory import peak_main_memory  # `--random-weights` needs none of `repro.run`

    work = set_up()
    before, cpu_started = peak_main_memory(), process_time()
    seconds, _ = timed(work)
    cpu_seconds, peak = process_time() - cpu_started, peak_main_memory()
    return Usage(seconds, cpu_seconds, peak, peak - before)
