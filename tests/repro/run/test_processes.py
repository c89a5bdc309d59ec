"""Whatever dies, and however the jobs are spread, the tables are those of an undisturbed run."""

import os
import random
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from repro.strategies import PAPER_STRATEGIES
from tests.support.workbench import ROOT, wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's processes and /dev/full"),
]


def finish(process, code=0):
    output = process.communicate()[0]
    assert process.returncode == code, output
    assert "Traceback" not in output
    assert "Warning" not in output
    return output


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def kill_family(pid):
    for member in family(pid):
        with suppress(psutil.NoSuchProcess):
            member.kill()


def computed_rounds(bench):
    return sum(log.read_text().count(" round ") for log in (bench.out / "logs").iterdir())


def test_a_run_that_is_killed_at_random_moments(bench, undisturbed):
    rng, kept = random.Random(0), {}
    for _ in range(3):
        process, target = bench.start(), len(kept) + rng.randint(1, 3)
        wait_for(lambda: len(bench.rounds()) >= target, process)  # noqa: B023
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        finish(process, -signal.SIGKILL)
        assert kept.items() <= bench.rounds().items()
        kept = bench.rounds()
    assert len(kept) < 18
    bench.succeeds("run")
    assert kept.items() <= bench.rounds().items()
    assert bench.results() == undisturbed.results()


@pytest.mark.gpu
def test_a_killed_run_resumes_on_a_gpu(bench):
    """A GPU's kernels need not repeat themselves bit for bit, so the scores are not compared."""
    process = bench.start("--device", "cuda")
    wait_for(lambda: len(bench.rounds()) >= 2, process)
    process.kill()
    finish(process, -signal.SIGKILL)
    kept = bench.rounds()
    finish(bench.start("--device", "cuda"))
    assert len(kept) < len(bench.rounds()) == 18
    assert kept.items() <= bench.rounds().items()


def test_ctrl_c_and_then_a_full_disk(bench, undisturbed):
    process = bench.start()
    wait_for(bench.rounds, process)
    os.killpg(process.pid, signal.SIGINT)
    assert "Interrupted. Finished work is kept" in finish(process, 130)
    kept, log = bench.rounds(), bench.out / "logs/words.oracle.1.log"
    log.symlink_to("/dev/full")
    assert "Error: the disk is full" in finish(bench.start(), 1)
    log.unlink()
    bench.succeeds("run")
    assert kept.items() <= bench.rounds().items()
    assert bench.results() == undisturbed.results()


def test_two_launchers_share_the_jobs(bench, undisturbed):
    # Whoever takes the first job holds it until the other has got to the last.
    (bench.folder / "slow.py").write_text(
        "import pathlib, time\n"
        "def pick(state, n):\n"
        f"    while not pathlib.Path({str(bench.out / 'logs/words.oracle.1.log')!r}).exists():\n"
        "        time.sleep(0.05)\n"
        "    return range(n)\n"
    )
    bench.write(strategies=["slow.py:pick", *PAPER_STRATEGIES])
    for process in [bench.start(), bench.start()]:
        output = finish(process)
        assert "incomplete" not in output
        # The time left counts the other launcher's rounds, even while this one is busy with a job.
        assert output.index("random / repetition 1: round 3") < output.index("pick / repetition 1: round 3")
    assert computed_rounds(bench) == 7 * 3
    bench.write()
    bench.succeeds("run")
    assert bench.results() == undisturbed.results()


def test_local_workers_listen_on_loopback_and_outlive_a_failing_job(bench, undisturbed):
    (bench.folder / "mine.py").write_text("def pick(state, n):\n    return 1 / 0\n")
    bench.write(strategies=["mine.py:pick", *PAPER_STRATEGIES])
    (long_temp := bench.folder / ("as-batch-systems-name-them-" * 2)).mkdir()
    process = bench.start("--workers", "2", TMPDIR=str(long_temp))
    wait_for(bench.rounds, process)
    addresses, commands = set(), []
    for member in family(process.pid):
        with suppress(psutil.NoSuchProcess):
            commands.append(" ".join(member.cmdline()))
            addresses |= {c.laddr.ip for c in member.net_connections() if c.status == psutil.CONN_LISTEN}
    output = finish(process, 1)
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not any("dashboard.py" in command for command in commands)
    assert "the strategy mine.py:pick raised ZeroDivisionError" in output
    assert "mine.py" in Path(re.search(r"see (\S+\.log)", output)[1]).read_text()  # the traceback is there
    assert bench.results() == undisturbed.results()


@pytest.fixture
def two_nodes(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    script = [sys.executable, ROOT / "tests/support/two_ray_nodes.py"]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        address, second_node = cluster.stdout.readline().split()
        yield address, int(second_node)
        kill_family(cluster.pid)


def test_a_cluster_of_two_nodes_that_loses_one(bench, undisturbed, two_nodes):
    address, doomed = two_nodes
    assert address.startswith("127.0.0.1:")
    # Two copies of MTE that stop in round 2 hold both nodes, so that the one to die is within a job.
    (bench.folder / "held.py").write_text(
        "import pathlib, time\n"
        "def one(state, n):\n"
        "    while state.labeled and not pathlib.Path(__file__).with_name('go').exists():\n"
        "        time.sleep(0.05)\n"
        "    return state.highest(state.learner.entropies(state.unlabeled), n)\n"
        "two = one\n"
    )
    bench.write(strategies=["held.py:one", "held.py:two", *PAPER_STRATEGIES])
    process = bench.start("--ray", address)
    wait_for(lambda: sum("held" in path.parent.parent.name for path in bench.rounds()) == 2, process)
    kill_family(doomed)
    kept = bench.rounds()
    (bench.folder / "go").touch()
    finish(process)

    assert max(log.read_text().count("started on") for log in bench.out.glob("logs/*.log")) > 1
    assert kept.items() <= bench.rounds().items()
    for ours, expected in zip(bench.results(), undisturbed.results(), strict=True):
        lines = ours.splitlines(keepends=True)
        assert b"".join(line for line in lines if b",held.py:" not in line) == expected
        held = [re.sub(rb"held.py:\w+", b"mte", line) for line in lines if b",held.py:" in line]
        assert held == [line for line in lines if b",mte," in line] * 2


def test_a_cluster_that_is_not_there_is_named(bench):
    with socket.socket() as ours:  # bound, so that it is nobody else's, but not listening
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert f"no Ray cluster answers at {address}" in bench.fails("run", "--ray", address)
