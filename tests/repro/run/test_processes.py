"""Whatever dies, and however the jobs are spread, the tables are those of an undisturbed run."""

import logging
import os
import random
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import al4nlg
from repro.models import devices
from repro.run.cluster import Cluster
from repro.run.hardware import Hardware
from repro.run.processes import Subprocesses
from repro.run.worker import WorkerDiedError
from repro.strategies import PAPER_STRATEGIES
from repro.study import load_study
from tests.support.workbench import ROOT, wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's processes and /dev/full"),
]

HELD = """
import pathlib, time
def one(state, n):
    while state.labeled and not pathlib.Path(__file__).with_name("go").exists():
        time.sleep(0.05)
    return state.highest(state.learner.entropies(state.unlabeled), n)
two = one
"""
NOTING_ITS_PROCESS = """
import os, pathlib
def score(outputs, references, inputs):
    with pathlib.Path(__file__).with_suffix(".pids").open("a+") as noted:
        print(os.getpid(), file=noted)
        noted.seek(0)
        first = int(noted.readline())
    assert first == os.getpid() or not os.path.exists(f"/proc/{first}")
    return sum(output in some for output, some in zip(outputs, references))
"""
# Ray reads its token and its loopback setting once, so each launcher is a process of its own.
COUNTING_JOINS = """
from al4nlg.cli import main
from repro.run import cluster
join = cluster._connected
cluster._connected = lambda *arguments: print("joining") or join(*arguments)
main()
"""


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


def starts(bench, logs="*"):
    """The process of each try at a job."""
    texts = (log.read_text() for log in bench.out.glob(f"logs/{logs}"))
    return [pid for text in texts for pid in re.findall(r"started on .*, process (\d+)", text)]


def wait_until_ended(processes):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 300
    while any(map(is_running, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start_held(bench, *options):
    """Two copies of MTE that stop in round 2 hold both workers, so that whatever dies is within a job."""
    (bench.folder / "held.py").write_text(HELD)
    bench.write(strategies=["held.py:one", "held.py:two", *PAPER_STRATEGIES])
    process = bench.start(*options)
    wait_for(lambda: sum("held" in path.parent.parent.name for path in bench.rounds()) == 2, process)
    return process


def finish_held(bench, process, undisturbed):
    kept = bench.rounds()
    (bench.folder / "go").touch()
    finish(process)
    assert len(starts(bench, "*held*")) > 2
    assert kept.items() <= bench.rounds().items()
    for ours, expected in zip(bench.results(), undisturbed.results(), strict=True):
        lines = ours.splitlines(keepends=True)
        assert b"".join(line for line in lines if b",held.py:" not in line) == expected
        held = [re.sub(rb"held.py:\w+", b"mte", line) for line in lines if b",held.py:" in line]
        assert held == [line for line in lines if b",mte," in line] * 2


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


def test_local_workers_need_no_ray_or_port_and_outlive_a_failing_job(bench, undisturbed):
    (bench.folder / "mine.py").write_text("def pick(state, n):\n    return 1 / 0\n")
    (bench.folder / "ray.py").write_text("raise ImportError")
    bench.write(strategies=["mine.py:pick", *PAPER_STRATEGIES])
    search = os.pathsep.join([str(bench.folder), str(ROOT)])
    process = bench.start("--workers", "2", PYTHONPATH=search)
    wait_for(bench.rounds, process)
    connections = []
    for member in family(process.pid):
        with suppress(psutil.NoSuchProcess):
            connections += member.net_connections()
    output = finish(process, 1)
    assert not connections
    assert "the strategy mine.py:pick raised ZeroDivisionError" in output
    assert "mine.py" in Path(re.search(r"see (\S+\.log)", output)[1]).read_text()  # the traceback is there
    assert 2 <= len(set(starts(bench))) <= 3 < len(starts(bench))  # only the failure ends a worker
    assert bench.results() == undisturbed.results()


def test_a_worker_that_is_killed_is_replaced_and_its_job_goes_on(bench, undisturbed):
    process = start_held(bench, "--workers", "2")
    victim = int(starts(bench, "*held*")[0])
    assert victim in [member.pid for member in family(process.pid)]
    os.kill(victim, signal.SIGKILL)
    finish_held(bench, process, undisturbed)


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
def test_workers_end_with_their_launcher(bench, how, code):
    process = start_held(bench, "--workers", "2")
    workers = family(process.pid)[1:]
    assert len(workers) == 2
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)  # a terminal signals the whole group
    finish(process, code)
    wait_until_ended(workers)
    assert "0 running, 0 failed" in bench.succeeds("status")


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_so_do_the_processes_that_a_strategy_started(bench, how, code):
    (bench.folder / "parent.py").write_text(
        "import subprocess\ndef pick(state, n):\n    subprocess.run(['sleep', '900'])"
    )
    bench.write(strategies=["parent.py:pick"], repetitions=2)
    process = bench.start("--workers", "2")
    wait_for(lambda: len(family(process.pid)) == 5, process)
    descendants = family(process.pid)[1:]
    os.killpg(process.pid, how)
    finish(process, code)
    wait_until_ended(descendants)


def test_a_full_disk_under_one_worker_stops_them_all(bench):
    (bench.out / "logs").mkdir(parents=True)
    (bench.out / "logs/words.random.1.log").symlink_to("/dev/full")
    (bench.folder / "held.py").write_text(HELD)
    bench.write(strategies=["held.py:one", "random"])
    assert "Error: the disk is full" in finish(bench.start("--workers", "2"), 1)


def test_a_script_needs_no_main_guard_and_may_pass_any_function(bench):
    (bench.folder / "beside.py").write_text("def imported(state, n):\n    return range(3, 3 + n)\n")
    (bench.folder / "script.py").write_text(
        "import al4nlg, beside\n"
        "print('the script runs')\n"
        "def plain(state, n):\n"
        "    return range(n)\n"
        "def skipping(skip):\n"
        "    def closure(state, n):\n"
        "        return range(skip, skip + n)\n"
        "    return closure\n"
        "mine = [plain, skipping(1), lambda state, n: range(2, 2 + n), beside.imported]\n"
        "for workers in (1, 2):\n"
        "    out = f'out{workers}'\n"
        "    al4nlg.run('study.toml', out, device='cpu', workers=workers, threads=1, strategies=mine)\n"
    )
    bench.write(strategies=["random"], schedule=[2], analysis_batch=0)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    script = subprocess.Popen([sys.executable, "script.py"], cwd=bench.folder, **streams)
    assert finish(script).count("the script runs") == 1
    bench.out = bench.folder / "out1"
    alone = bench.results()
    bench.out = bench.folder / "out2"
    assert (bench.results(), len(bench.table("selections.csv"))) == (alone, 4 * 2)
    assert len(set(starts(bench)) - {str(script.pid)}) == 2


def test_the_data_is_prepared_by_a_process_that_ends_before_the_jobs_start(bench, caplog):
    """The filter, the classifier and a user's metric may each take hold of the GPU."""
    (bench.folder / "mine.py").write_text(NOTING_ITS_PROCESS)
    bench.write(
        [{"metric": "mine.py:score"}], strategies=["random"], repetitions=2, schedule=[2], analysis_batch=0
    )
    run = partial(al4nlg.run, bench.study, bench.out, device="cpu", workers=2, threads=1)
    with caplog.at_level(logging.INFO):
        run()
    preparer, *others = dict.fromkeys((bench.folder / "mine.pids").read_text().split())
    assert set(others) <= set(starts(bench))
    assert preparer not in (str(os.getpid()), *starts(bench))
    assert "words: 32 for the pool and 8 for the test, of 40 examples" in caplog.messages
    (bench.folder / "pool.jsonl").unlink()
    with pytest.raises(al4nlg.DataError, match="which does not exist"):
        run()


def test_a_strategy_that_cannot_reach_the_workers_is_refused_before_the_data_is_prepared(bench):
    lock = threading.Lock()

    def locked(state, n):
        with lock:
            return range(n)

    with pytest.raises(al4nlg.StudyError, match=r"cannot be sent to other processes .* use one worker"):
        al4nlg.run(bench.study, bench.out, device="cpu", workers=2, strategies=[locked, "random"])
    assert not (bench.out / "data").exists()


@pytest.mark.parametrize(
    ("listed", "gpus", "workers", "seen", "shares"),
    [
        (None, 2, None, ["0", "1"], [1, 1]),
        ("5,GPU-a1,-1,7", 2, 3, ["5", "GPU-a1", "5"], [1 / 2, 1, 1 / 2]),
    ],
)
def test_workers_take_the_users_gpus_in_turn(bench, monkeypatch, listed, gpus, workers, seen, shares):
    def look(handle):
        handle.send(lambda worker: (os.environ["CUDA_VISIBLE_DEVICES"], worker._gpu_share))
        return handle.receive()

    monkeypatch.setattr(devices, "resolve_device", lambda _: "cuda")
    monkeypatch.setattr(devices, "gpu_count", lambda: gpus)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed or "")
    if not listed:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    with Hardware(workers=workers).workers_for(load_study(bench.study), 6) as place, ExitStack() as stack:
        handles = [stack.enter_context(closing(place.start())) for _ in range(place.room())]
        assert list(map(look, handles)) == list(zip(seen, shares, strict=True))
        handles[1].close()
        assert look(stack.enter_context(closing(place.start())))[0] == seen[1]


def test_a_workers_death_is_noticed_although_a_child_of_it_lives_on(tmp_path):
    go = tmp_path / "go"

    def fork_and_die(_):
        if os.fork() == 0:
            while not go.exists():
                time.sleep(0.05)
            os._exit(0)
        os._exit(3)

    with closing(Subprocesses("cpu", 1, 1, []).start()) as handle:
        handle.send(fork_and_die)
        with pytest.raises(WorkerDiedError, match="code 3"):
            handle.receive()
        go.touch()


@pytest.fixture
def two_nodes(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    script = [sys.executable, ROOT / "tests/support/two_ray_nodes.py"]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        address, second_node = cluster.stdout.readline().split()
        yield address, int(second_node)
        kill_family(cluster.pid)


def test_a_cluster_of_two_nodes_that_loses_its_launcher_and_then_a_node(bench, undisturbed, two_nodes):
    address, doomed = two_nodes
    assert address.startswith("127.0.0.1:")
    process = start_held(bench, "--ray", address)
    workers = [psutil.Process(int(pid)) for pid in starts(bench, "*held*")]
    listening = [c for c in psutil.Process(process.pid).net_connections() if c.status == psutil.CONN_LISTEN]
    assert {c.laddr.ip for c in listening} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    process.kill()
    finish(process, -signal.SIGKILL)
    wait_until_ended(workers)

    shutil.rmtree(bench.out)
    process = start_held(bench, "--ray", address)
    kill_family(doomed)
    finish_held(bench, process, undisturbed)


def test_doctor_and_rehearse_join_a_cluster_once(bench, two_nodes):
    bench.write(strategies=["random", "idds"])
    for command in ("doctor", "rehearse"):
        arguments = [command, bench.study, "--out", bench.out, "--ray", two_nodes[0], "--threads", "1"]
        output = subprocess.run(
            [sys.executable, "-c", COUNTING_JOINS, *arguments], capture_output=True, text=True
        )
        assert output.returncode == 0, output.stderr
        assert output.stdout.count("joining") == 1
    assert "The rehearsal passed: 2 jobs" in output.stdout


@pytest.mark.parametrize("address", ["local", "auto"])
def test_no_address_makes_ray_start_an_instance(bench, monkeypatch, address):
    monkeypatch.setitem(sys.modules, "ray", None)  # so that none can start if this fails
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert "no Ray cluster answers at local" in bench.fails("run", "--ray", address)


@pytest.mark.parametrize(
    ("device", "cpus", "limit", "room"), [("cuda", 1, None, 3), ("cuda", 1, 2, 2), ("cpu", 4, None, 4)]
)
def test_a_clusters_room_is_in_gpus_or_cores(device, cpus, limit, room):
    ray = SimpleNamespace(cluster_resources=lambda: {"CPU": 18.0, "GPU": 3.0})
    assert Cluster(ray, device, cpus, cpus, limit).room() == room


def test_a_cluster_that_is_not_there_is_named(bench):
    with socket.socket() as ours:  # bound, so that it is nobody else's, but not listening
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert f"no Ray cluster answers at {address}" in bench.fails("run", "--ray", address)
