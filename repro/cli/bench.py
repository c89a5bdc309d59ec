"""`al4nlg bench`. The command lives beside the benchmark, so that it starts where little is installed."""

from repro.bench.command import bench

__all__ = ["bench"]
