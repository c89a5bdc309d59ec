"""How selection scales to a large pool: the strategies' arithmetic alone, and `select` from file to sheet.

The measured processes import this module, so it must not load PyTorch, which would count in their memory.
"""

import csv
import string
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np

from repro.bench.measuring import Cells, Work, share_of_peak, timed_alone
from repro.strategies.beyond_the_paper import CANDIDATES, greedy_coverage
from repro.strategies.paper import farthest_first, in_domain_diverse
from repro.strategies.state import StrategySettings

POOL, PICKS, LABELED, WIDTH = 100_000, 100, 100, 1024
WORDS_PER_ROW = 600  # of four letters: 3 kB, and more than the 512 tokens that the model reads
TINY_SHAPE = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_heads": 1, "num_layers": 1}


def selection_rows(pool_size: int, peak_flops: float) -> Iterator[Cells]:
    """Picks from random embeddings."""
    least_products = {  # with each row of the pool
        "Core-Set": PICKS + LABELED,
        "IDDS": PICKS,
        "Facility location": PICKS + LABELED + min(pool_size, CANDIDATES),
    }
    for strategy, products in least_products.items():
        quarter, whole = (
            timed_alone(partial(_picking, strategy, size), f"selection, {strategy} from {size:,}")
            for size in (pool_size // 4, pool_size)
        )
        yield {
            "work": f"{strategy}, {PICKS} picks from {pool_size:,} x {WIDTH:,}",
            "time": f"{whole.seconds:.2f} s",
            "against a quarter of the pool": f"{whole.seconds / quarter.seconds:.1f}x",
            "peak memory": f"{whole.peak_bytes / 1e9:.2f} GB",
            **share_of_peak(2 * products * pool_size * WIDTH, whole.seconds, peak_flops),
        }


def large_pool_rows(pool_size: int, scratch: Path) -> Iterator[Cells]:
    """The model is tiny, so the time and memory are those of everything around it."""
    from repro.bench.inputs import random_t5

    rng = np.random.default_rng(0)
    words = sorted({"".join(letters) for letters in rng.choice(list(string.ascii_lowercase), (8000, 4))})
    (model := scratch / "tiny-model").mkdir()
    random_t5(model, TINY_SHAPE, [*words, "text"])
    timings = []
    for size in (pool_size // 10, pool_size):
        pool = scratch / f"pool-{size}.csv"
        with pool.open("w", newline="") as file:
            texts = (rng.integers(len(words), size=WORDS_PER_ROW).tolist() for _ in range(size))
            csv.writer(file).writerow(["input"])
            csv.writer(file).writerows([" ".join([words[number] for number in text])] for text in texts)
        set_up = partial(_select_command, pool, model, min(PICKS, size))
        timings.append(timed_alone(set_up, f"large-pool, {size:,} rows"))
        yield {
            "`select --strategy coreset`, tiny model": f"{size:,} rows of 3 kB",
            "CPU time": f"{timings[-1].cpu_seconds:.1f} s",
            "against the first row": f"{timings[-1].cpu_seconds / timings[0].cpu_seconds:.1f}x",
            "peak memory": f"{timings[-1].peak_bytes / 1e9:.2f} GB",
        }


def _picking(strategy: str, pool_size: int) -> Work:
    rng = np.random.default_rng(0)
    pool, labeled = (rng.standard_normal((rows, WIDTH), np.float32) for rows in (pool_size, LABELED))
    if strategy == "Core-Set":
        return partial(farthest_first, pool, labeled, PICKS, rng)
    if strategy == "IDDS":
        return partial(in_domain_diverse, pool, labeled, PICKS, StrategySettings.idds_weight)
    weights, candidates = np.ones(pool_size), np.arange(pool_size)[:CANDIDATES]
    return partial(greedy_coverage, pool, labeled, PICKS, weights, candidates)


def _select_command(pool: Path, model: Path, picks: int) -> Work:
    """The installed command, called as its script calls it, so that the clock can leave out the imports."""
    import_module("repro.models.pretrained")
    al4nlg = entry_points(group="console_scripts")["al4nlg"].load()
    arguments = [
        "select", pool, "--prompt", "text {input}", "--strategy", "coreset", "--n", picks,
        "--model", model, "--device", "cpu", "--output", pool.with_suffix(".batch.csv"),
    ]  # fmt: skip

    def select() -> None:
        with redirect_stdout(sys.stderr):  # stdout is for the report
            al4nlg(list(map(str, arguments)), standalone_mode=False)

    return select
