"""The rows that run in fresh processes, at their smallest sizes."""

import csv
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

from repro.bench import readers
from repro.bench.command import bench
from repro.bench.measuring import Usage, timed_alone
from repro.bench.selection import _picking, large_pool_rows


@pytest.mark.slow
def test_peak_memory_is_that_of_the_fresh_process():
    ballast = np.ones(300_000_000, np.uint8)
    memory = timed_alone(partial(_picking, "IDDS", 2000), "IDDS")
    assert 2000 * 1024 * 4 < memory.peak_bytes < ballast.nbytes
    assert memory.added_bytes < 2000 * 1024 * 4  # the pool is made before the work begins


def test_the_rows_are_scaled_and_need_no_model(monkeypatch):
    def here(set_up, label):
        if label.startswith("selection"):
            assert len(set(set_up()().indices)) == 100
        return Usage(2.0, 1.0, 10**9, 0)

    monkeypatch.setattr("repro.bench.run.product_rate", lambda *_: 1e9)
    monkeypatch.setattr("repro.bench.selection.timed_alone", here)
    arguments = ["selection", "large-pool", "--scale", "0.005", "--device", "cpu"]
    report = CliRunner().invoke(bench, arguments, catch_exceptions=False).output
    for strategy in ("Core-Set", "IDDS", "Facility location"):
        assert f"| {strategy}, 100 picks from 500 x 1,024 | 2.00 s | 1.0x | 1.00 GB |" in report
    assert "| 500 rows of 3 kB | 1.0 s | 1.0x | 1.00 GB |" in report
    assert "Model:" not in report


@pytest.mark.slow
def test_both_large_pools_are_selected_from_and_reported(tmp_path):
    sizes, _, _, peaks = zip(*(cells.values() for cells in large_pool_rows(30, tmp_path)), strict=True)
    with (tmp_path / "pool-30.batch.csv").open(encoding="utf-8-sig") as sheet:
        assert [len(row["input"]) for row in csv.DictReader(sheet)] == [2999] * 30
    assert sizes == ("3 rows of 3 kB", "30 rows of 3 kB")
    assert all(float(peak.removesuffix(" GB")) > 0.1 for peak in peaks)


@pytest.mark.parametrize("name", readers.CASES)
def test_each_generated_corpus_can_be_prepared(name, tmp_path):
    readers.generate(name, path := tmp_path / readers.CASES[name][1], 48)
    readers.preparation(name, path, max_pairs=12)()
    assert all((tmp_path / "out" / file).read_text() for file in ("train.jsonl", "test.jsonl"))


@pytest.mark.slow
def test_the_readers_command_reports_two_sizes():
    command = [sys.executable, "-m", "repro.bench.readers", "mlqa", "--scale", "0.05"]
    _, _, line = subprocess.check_output(command, encoding="utf-8").splitlines()
    assert line.startswith("| `mlqa` | 60 → 600 |")
    assert line.endswith("| 0.1 → 0.6 |")
