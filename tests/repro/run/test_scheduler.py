"""The scheduler against simulated GPUs and a simulated clock. The tests with real processes have no GPU."""

import errno
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from repro.jobs import Job
from repro.run import scheduler
from repro.run.worker import Attempt, Outcome, Worker, WorkerDiedError
from repro.store.layout import Layout

JOBS = [Job("d", "random", repetition) for repetition in range(1, 13)]  # the later, the longer they look


@dataclass
class Machine:
    """Each worker takes the first free GPU. A job in which anything goes wrong takes one second."""

    gpus: int
    trouble: object = lambda gpu, job, wait: None  # an outcome or an exception
    job_seconds: int = 1000
    now: float = 0
    taken: set = field(default_factory=set)
    workers: int = 0
    tries: list = field(default_factory=list)
    ends: list = field(default_factory=list)

    def room(self):
        return self.gpus

    def start(self, _):
        self.workers += 1
        self.taken.add(gpu := min(set(range(self.gpus)) - self.taken))
        return SimulatedWorker(self, gpu)

    def started(self):
        return [each.job for each in self.tries]


@dataclass(eq=False)
class SimulatedWorker:
    machine: Machine
    gpu: int

    def send(self, method, *arguments):
        machine = self.machine
        if method is Worker.attempt:
            _, job, wait = arguments
            machine.tries.append(SimpleNamespace(job=job, gpu=self.gpu, time=machine.now, wait=wait))
            self.trouble = machine.trouble(self.gpu, job, wait)
            self.end = machine.now + (1 if self.trouble else machine.job_seconds)
        else:
            self.end = machine.now + arguments[0]

    def is_ready(self):
        return self.machine.now >= self.end

    def receive(self):
        if isinstance(self.trouble, BaseException):
            raise self.trouble
        return Attempt(self.trouble or Outcome.DONE)

    def close(self):
        self.machine.taken.remove(self.gpu)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Returns the last attempts of the jobs that were not done. `tick` is called as the time passes."""

    def run(machine, jobs=JOBS, tick=lambda: None):
        def sleep(_):
            machine.now += 1
            tick()

        monkeypatch.setattr(scheduler, "sleep", sleep)
        workload = SimpleNamespace(job_seconds_left=lambda job: job.repetition)
        progress = SimpleNamespace(workload=workload, refresh=lambda *_: None)
        setup = SimpleNamespace(layout=Layout(tmp_path))
        loop = scheduler.Scheduler(machine, setup, progress, lambda: machine.ends.append(machine.now))
        attempts = loop.run(jobs)
        assert not machine.taken
        return {job: attempt for job, attempt in attempts.items() if attempt.outcome is not Outcome.DONE}

    return run


def broken(*gpus):
    return lambda gpu, *_: gpu in gpus and Outcome.GPU_FAILED


def test_a_worker_stays_for_the_next_job_and_leaves_after_the_last(run):
    machine, taken = Machine(3), []
    assert (run(machine, JOBS[:10], lambda: taken.append(len(machine.taken))), machine.workers) == ({}, 3)
    assert taken == [3] * 3000 + [1] * 1000


@pytest.mark.parametrize(("gpus", "order"), [(1, JOBS), (3, JOBS[::-1])])
def test_one_worker_follows_the_plan_and_several_start_with_the_longest_jobs(run, gpus, order):
    machine = Machine(gpus)
    assert (run(machine), machine.started()) == ({}, order)


def test_each_finished_job_is_announced_as_it_ends(run):
    run(machine := Machine(4))
    assert machine.ends == [1000] * 4 + [2000] * 4 + [3000] * 4


def test_a_broken_gpu_rests_for_ten_minutes_and_does_not_eat_the_grid(run):
    assert run(machine := Machine(4, broken(0))) == {}
    assert [each.time for each in machine.tries if each.gpu == 0][:3] == [0, 601, 1202]


@pytest.mark.parametrize("job_seconds", [3600, 4 * 3600])
def test_a_job_does_not_return_to_a_broken_gpu_while_the_others_are_busy_for_hours(run, job_seconds):
    machine = Machine(4, broken(0), job_seconds)
    assert run(machine) == {}
    failed = [each.job for each in machine.tries if each.gpu == 0]
    assert len(failed) == len(set(failed))


def test_the_last_job_too_moves_from_a_broken_gpu(run):
    assert run(machine := Machine(2, broken(0)), JOBS[:1]) == {}
    assert [each.gpu for each in machine.tries] == [0, 1]


def test_a_job_moves_three_times_at_most(run):
    assert list(run(machine := Machine(8, broken(*range(8))), JOBS[:1])) == JOBS[:1]
    assert [each.gpu for each in machine.tries] == [0, 1, 2, 3]


@pytest.mark.parametrize("gpus", [1, 4])
def test_a_run_ends_at_once_if_every_gpu_is_broken(run, gpus):
    assert list(run(machine := Machine(gpus, broken(*range(gpus))))) == JOBS
    assert machine.now < scheduler.REST_SECONDS


def test_a_job_that_fails_by_itself_is_not_retried_and_only_its_worker_is_replaced(run):
    machine = Machine(4, lambda _, job, wait: job == JOBS[-1] and Outcome.FAILED)
    assert list(run(machine)) == JOBS[-1:]
    assert (machine.started(), machine.workers, machine.now) == (JOBS[::-1], 5, 3000)


@pytest.mark.parametrize(("deaths", "failed"), [(3, []), (4, JOBS[-1:])])
def test_the_job_of_a_dead_worker_is_retried_three_times(run, tmp_path, deaths, failed):
    fates = iter([WorkerDiedError("code -9")] * deaths)
    machine = Machine(2, lambda _, job, wait: job == JOBS[-1] and next(fates, None))
    assert list(run(machine)) == failed
    assert machine.started().count(JOBS[-1]) == 4
    assert Layout(tmp_path).log(JOBS[-1]).read_text().count("WorkerDiedError: code -9") == deaths


def test_another_launchers_job_is_waited_for_at_the_end(run):
    machine = Machine(1, lambda _, job, wait: job == JOBS[0] and not wait and Outcome.BUSY)
    assert (run(machine), machine.started(), machine.workers) == ({}, [*JOBS, JOBS[0]], 1)
    assert [each.wait for each in machine.tries] == [False] * 12 + [True]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_full_disk_or_ctrl_c_ends_every_worker(run, error):
    machine = Machine(3, lambda gpu, *_: {0: Outcome.GPU_FAILED, 2: error}.get(gpu))
    with pytest.raises(type(error)):
        run(machine)
    assert (machine.workers, machine.taken, machine.now) == (3, set(), 1)


def test_nodes_that_join_get_jobs_and_those_that_have_left_get_none(run):
    machine = Machine(2)

    def tick():
        machine.gpus = 2 if machine.now < 10 else 4 if machine.now < 1500 else 1

    assert run(machine, tick=tick) == {}
    times = [each.time for each in machine.tries]
    assert times == [0, 0, 10, 10, 1000, 1000, 1010, 1010, 2010, 3010, 4010, 5010]
