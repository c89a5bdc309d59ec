"""A folder with a small study of a tiny model, and ways to run commands on it."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from al4nlg.cli import main
from tests.support.tiny_models import sentences

ROOT = Path(__file__).parents[2]
RECORDS = sorted(path.name for path in (ROOT / "results").iterdir())
SETTINGS = {
    "schedule": [3, 3, 2],
    "repetitions": 1,
    "pool_size": 16,
    "test_size": 8,
    "analysis_batch": 4,
    "mc_passes": 2,
    "epochs": 1,
    "learning_rate": 0.02,  # so that every round's score depends on its picks and its seed
}


def al4nlg(*arguments):
    """Run a command in this process. An exception that would reach the user as a traceback fails the test."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def wait_for(condition, process):
    deadline = time.monotonic() + 900
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Workbench:
    def __init__(self, folder, model):
        self.folder, self.out, self.study = folder, folder / "out", folder / "study.toml"
        self.model = model
        rng = np.random.default_rng(0)
        pairs = enumerate(zip(sentences(40, rng, longest=20), sentences(40, rng, longest=30), strict=True))
        rows = [{"id": f"row-{n}", "input": text, "target": target} for n, (text, target) in pairs]
        (folder / "pool.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.write()

    def write(self, datasets=({},), **settings):
        table = {"name": "words", "task": "summarization", "pool": "pool.jsonl", "max_new_tokens": 6}
        sections = [{"model": self.model} | SETTINGS | settings, *(table | changes for changes in datasets)]
        texts = ("".join(f"{k} = {toml(v)}\n" for k, v in keys.items() if v is not None) for keys in sections)
        self.study.write_text("[[datasets]]\n".join(texts))

    def succeeds(self, command, *options):
        result = al4nlg(command, self.study, "--out", self.out, *self._options(command), *options)
        assert result.exit_code == 0, result.output
        return result.output

    def fails(self, command, *options):
        result = al4nlg(command, self.study, "--out", self.out, *self._options(command), *options)
        assert result.exit_code == 1, result.output
        assert len(re.findall("^Error: ", result.output, re.MULTILINE)) == 1
        return result.output

    def start(self, *options, **environment):
        """`al4nlg run` as a process group of its own."""
        command = [Path(sys.executable).with_name("al4nlg"), "run", self.study, "--out", self.out]
        return subprocess.Popen(
            [*command, *self._options("run"), *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell's background job ignores Ctrl-C, and its children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            env=os.environ | environment,
        )

    def table(self, name):
        return read_csv(self.out / "results" / name)

    def results(self):
        return [
            (self.out / "results" / name).read_bytes()
            for name in ("scores.csv", "selections.csv", "batches.csv")
        ]

    def rounds(self):
        """Each round's file with its time, which shows whether it was written again."""
        return {path: path.stat().st_mtime_ns for path in self.out.glob("records/*/*/*/round-*.jsonl")}

    def _options(self, command):
        cpu = ["--device", "cpu"]
        return {"status": [], "data": cpu, "spot-check": cpu}.get(command, [*cpu, "--threads", "1"])
