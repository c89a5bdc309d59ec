"""The scheduler against simulated GPUs. The tests with real Ray processes have none."""

from functools import partial
from types import SimpleNamespace

import pytest

from repro.jobs import Job
from repro.models import devices
from repro.models.out_of_memory import BatchSplitter, MemoryExhaustedError, memory_needed_for
from repro.run import cluster
from repro.run.worker import Outcome, record_failure
from repro.store.layout import Layout

JOBS = [Job("d", "random", repetition) for repetition in range(1, 13)]


class SimulatedRay:
    """Each worker takes the first free GPU. A job takes 1,000 seconds, or fails after one on a broken GPU."""

    def __init__(self, gpus, broken):
        self.free, self.broken = list(range(gpus)), broken
        self.gpus, self.now, self.started, self.workers, self.rests = gpus, 0, [], 0, 0

    def remote(self, **_):
        return lambda _: SimpleNamespace(remote=self._new_worker)

    def _new_worker(self, *_):
        self.workers += 1
        gpu = self.free.pop(0)
        work, rest = (SimpleNamespace(remote=partial(method, gpu)) for method in (self._work, self._rest))
        return SimpleNamespace(gpu=gpu, work=work, rest=rest)

    def _work(self, gpu, setup, job, wait):
        self.started.append(job)
        return self.now + (1 if gpu in self.broken else 1000), gpu

    def _rest(self, gpu):
        self.rests += 1
        return self.now + cluster.REST_SECONDS, gpu

    def kill(self, worker):
        self.free = sorted([*self.free, worker.gpu])

    def wait(self, futures, timeout):
        self.now, _ = first = min(futures)
        return [first], None

    def get(self, future):
        return Outcome.FAILED if future[1] in self.broken else Outcome.DONE

    def cluster_resources(self):
        return {"CPU": 99, "GPU": self.gpus}


def failed_jobs(ray, after_job=lambda: None, reason="CUDA error: unspecified launch failure"):
    setup = SimpleNamespace(device="cuda", layout=SimpleNamespace(failure_reason=lambda _: reason))
    progress = SimpleNamespace(
        workload=SimpleNamespace(job_seconds_left=lambda job: job.repetition), refresh=lambda _: None
    )
    return cluster.Cluster(ray, "cuda", 1, 1, 1, None).run(setup, JOBS, progress, after_job)


def test_a_worker_stays_for_the_next_job_and_leaves_after_the_last():
    ray = SimulatedRay(3, broken=[])
    assert (failed_jobs(ray), ray.workers, ray.free) == ([], 3, [0, 1, 2])


def test_a_healthy_gpu_does_not_rest_because_an_example_is_too_large():
    def too_large(_):
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")

    with pytest.raises(MemoryExhaustedError) as raised:
        BatchSplitter().run([0, 1], too_large)
    ray = SimulatedRay(4, broken=[0])
    assert failed_jobs(ray, reason=str(raised.value))
    assert (ray.rests, len(ray.started)) == (0, len(JOBS))


@pytest.mark.parametrize(
    ("share", "reachable", "occupied"), [(1, 0.97, False), (0.25, 0.24, False), (1, 0.15, True)]
)
def test_jobs_leave_a_gpu_on_which_another_program_leaves_room_only_for_the_weights(
    tmp_path, monkeypatch, share, reachable, occupied
):
    layout, job = Layout(tmp_path), JOBS[0]

    def out_of_memory(*_, **__):
        with pytest.raises(MemoryExhaustedError) as raised, memory_needed_for("running a single example"):
            raise RuntimeError("CUDA out of memory")
        record_failure(layout, job, str(raised.value))
        return Outcome.FAILED

    monkeypatch.setattr(cluster, "attempt", out_of_memory)
    monkeypatch.setattr(devices, "limit_gpu_memory", lambda *_: None)
    monkeypatch.setattr(devices, "reachable_gpu_share", lambda: reachable)
    setup = SimpleNamespace(layout=layout, checkpoint=SimpleNamespace(folder=tmp_path))
    assert cluster.Worker(1, share).work(setup, job, wait=False) is Outcome.FAILED
    ray = SimulatedRay(4, broken=[0])
    failed = failed_jobs(ray, reason=layout.failure_reason(job))
    assert (ray.rests > 0, failed == []) == (occupied, occupied)


def test_the_longest_jobs_start_first():
    ray = SimulatedRay(3, broken=[])
    assert (failed_jobs(ray), ray.started) == ([], JOBS[::-1])


def test_each_finished_job_is_announced_as_it_ends():
    ray, times = SimulatedRay(4, broken=[]), []
    failed_jobs(ray, after_job=lambda: times.append(ray.now))
    assert times == [1000] * 4 + [2000] * 4 + [3000] * 4


def test_a_broken_gpu_does_not_eat_the_grid():
    assert failed_jobs(SimulatedRay(4, broken=[0])) == []


def test_a_run_ends_if_every_gpu_is_broken():
    assert sorted(failed_jobs(SimulatedRay(4, broken=range(4))), key=JOBS.index) == JOBS
