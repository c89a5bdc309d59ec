"""Selection from a large pool's embeddings, each in a fresh process so that its peak memory is its own."""

import logging
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter

import numpy as np

from repro.bench.report import Selection
from repro.run.memory import peak_main_memory
from repro.strategies.beyond_the_paper import CANDIDATES, greedy_coverage
from repro.strategies.representativeness import farthest_first, in_domain_diverse
from repro.strategies.state import StrategySettings

log = logging.getLogger(__name__)
PICKS, LABELED, WIDTH = 100, 100, 1024
SELECTORS = ("Core-Set", "IDDS", "Facility location")


def selection(strategy: str, pool_size: int) -> Selection:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        (quarter, _), (seconds, peak) = process.map(_measure, [strategy] * 2, [pool_size // 4, pool_size])
    log.info("selection, %s: %.2f s", strategy, seconds)
    products = {  # with each row of the pool, at the least
        "Core-Set": PICKS + LABELED,
        "IDDS": PICKS,
        "Facility location": PICKS + LABELED + min(pool_size, CANDIDATES),
    }[strategy]
    work = f"{strategy}, {PICKS} picks from {pool_size:,} x {WIDTH:,}"
    return Selection(work, seconds, 2 * products * pool_size * WIDTH, quarter, peak)


def _measure(strategy: str, pool_size: int) -> tuple[float, int]:
    rng = np.random.default_rng(0)
    pool, labeled = (rng.standard_normal((rows, WIDTH), np.float32) for rows in (pool_size, LABELED))
    started = perf_counter()
    if strategy == "Core-Set":
        farthest_first(pool, labeled, PICKS, rng)
    elif strategy == "IDDS":
        in_domain_diverse(pool, labeled, PICKS, StrategySettings.idds_weight)
    else:
        greedy_coverage(pool, labeled, PICKS, np.ones(pool_size), np.arange(pool_size)[:CANDIDATES])
    return perf_counter() - started, peak_main_memory()
