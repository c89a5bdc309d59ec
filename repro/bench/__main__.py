"""`python -m repro.bench` is `al4nlg bench` without the imports of the other commands."""

import logging

from repro.bench.command import bench

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("repro").setLevel(logging.INFO)
    bench()
