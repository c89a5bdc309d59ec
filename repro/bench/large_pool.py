"""`select --strategy coreset` on a large file, from reading it to writing the sheet.

The model is tiny, so the time and memory are those of everything around it. Run it alone with
`python -m repro.bench.large_pool [ROWS]`.
"""

import csv
import string
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib.metadata import entry_points
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from repro.bench.random_t5 import random_t5
from repro.bench.selection import PICKS
from repro.run.memory import peak_main_memory

ROWS = 100_000
WORDS_PER_ROW = 600  # of four letters: 3 kB, and more than the 512 tokens that the model reads
SHAPE = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_heads": 1, "num_layers": 1}


@dataclass(frozen=True)
class LargePool:
    rows: int
    seconds: float  # of CPU time, without Python's start and imports
    peak_bytes: int
    tenth_seconds: float  # the same for a tenth of the rows
    tenth_peak_bytes: int

    def lines(self) -> list[str]:
        sizes = (
            (self.rows // 10, self.tenth_seconds, self.tenth_peak_bytes),
            (self.rows, self.seconds, self.peak_bytes),
        )
        return [
            "| `select --strategy coreset`, tiny model | CPU time | against the first row | peak memory |",
            "|---|--:|--:|--:|",
            *(
                f"| {rows:,} rows of 3 kB | {seconds:.1f} s | {seconds / self.tenth_seconds:.1f}x "
                f"| {peak / 1e9:.2f} GB |"
                for rows, seconds, peak in sizes
            ),
        ]


def large_pool(rows: int, scratch: Path) -> LargePool:
    rng = np.random.default_rng(0)
    words = sorted({"".join(letters) for letters in rng.choice(list(string.ascii_lowercase), (8000, 4))})
    (model := scratch / "tiny-model").mkdir()
    random_t5(model, SHAPE, [*words, "text"])
    measured = []
    for count in (rows // 10, rows):
        pool = scratch / f"pool-{count}.csv"
        with pool.open("w", newline="") as file:
            texts = (rng.integers(len(words), size=WORDS_PER_ROW).tolist() for _ in range(count))
            csv.writer(file).writerow(["input"])
            csv.writer(file).writerows([" ".join([words[number] for number in text])] for text in texts)
        # A fresh process, so that the peak is that of this run alone.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            measured.append(process.submit(_measure, pool, model, min(PICKS, count)).result())
    return LargePool(rows, *measured[1], *measured[0])


def _measure(pool: Path, model: Path, picks: int) -> tuple[float, int]:
    """The installed command runs here as its script would run it, so that the clock can leave out imports."""
    al4nlg = entry_points(group="console_scripts")["al4nlg"].load()
    arguments = [
        "select", pool, "--prompt", "text {input}", "--strategy", "coreset", "--n", picks,
        "--model", model, "--device", "cpu", "--output", pool.with_suffix(".batch.csv"),
    ]  # fmt: skip
    started = process_time()
    with redirect_stdout(sys.stderr):  # stdout is for the report
        al4nlg(list(map(str, arguments)), standalone_mode=False)
    return process_time() - started, peak_main_memory()


if __name__ == "__main__":
    with TemporaryDirectory(prefix="al4nlg-bench-") as folder:
        print(*large_pool(int(sys.argv[1]) if sys.argv[1:] else ROWS, Path(folder)).lines(), sep="\n")
