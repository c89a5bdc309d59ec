"""What a worker makes of a job. Its GPU is pretended."""

from types import SimpleNamespace

import pytest

from repro.errors import StudyError
from repro.jobs import Job
from repro.models import devices
from repro.models.fast import training
from repro.models.out_of_memory import BatchSplitter, memory_needed_for
from repro.run import worker
from repro.run.worker import Outcome, Worker
from repro.store.layout import Layout

JOB = Job("d", "random", 1)


def fill_the_gpu(*_):
    raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")


def run_too_large_an_example(*_):
    BatchSplitter().run([0, 1], fill_the_gpu)


def load_too_large_a_model(*_):
    with memory_needed_for("loading the model", quote=True):
        fill_the_gpu()


def start_cublas(*_):
    raise RuntimeError("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`")


def start_cublas_for_a_batch(*_):
    BatchSplitter().run([0, 1], start_cublas)


def launch_a_kernel(*_):
    raise RuntimeError("CUDA error: unspecified launch failure")


@pytest.fixture
def setup(tmp_path):
    return SimpleNamespace(
        layout=Layout(tmp_path),
        checkpoint=SimpleNamespace(folder=tmp_path),
        check_job=lambda _: None,
        last_round=None,
        store=SimpleNamespace(is_done=lambda *_: False),
    )


@pytest.mark.parametrize(
    ("work", "share", "reachable", "outcome"),
    [
        (run_too_large_an_example, 1, 0.97, Outcome.FAILED),
        (run_too_large_an_example, 0.25, 0.24, Outcome.FAILED),
        (run_too_large_an_example, 1, 0.15, Outcome.GPU_FAILED),  # another program left room for the weights
        (load_too_large_a_model, 1, 0.97, Outcome.GPU_FAILED),
        (start_cublas_for_a_batch, 1, None, Outcome.GPU_FAILED),  # without asking a GPU that may not answer
        (launch_a_kernel, 1, 0.97, Outcome.GPU_FAILED),
        (launch_a_kernel, None, None, Outcome.FAILED),
        (lambda *_: 1 / 0, 1, 0.15, Outcome.FAILED),
    ],
)
def test_only_a_broken_or_occupied_gpu_is_blamed(setup, monkeypatch, work, share, reachable, outcome):
    limits = []
    monkeypatch.setattr(worker, "run_trajectory", work)
    monkeypatch.setattr(devices, "limit_gpu_memory", lambda _, limit: limits.append(limit))
    monkeypatch.setattr(devices, "reachable_gpu_share", lambda: reachable)
    attempt = Worker(1, share).attempt(setup, JOB, wait=False)
    assert (attempt.outcome, attempt.reason) == (outcome, setup.layout.failure_reason(JOB))
    assert ("Another program" in attempt.reason) == (work is run_too_large_an_example and reachable == 0.15)
    assert limits == [0.25] * (share == 0.25)


@pytest.mark.parametrize(
    ("work", "words"),
    [(start_cublas, "CUBLAS_STATUS_NOT_INITIALIZED"), (lambda *_: bytes(2**60), "use fewer workers")],
)
def test_a_lack_of_memory_outside_a_batch_is_called_so(setup, monkeypatch, work, words):
    monkeypatch.setattr(worker, "run_trajectory", work)
    reason = Worker(1, None).attempt(setup, JOB, wait=False).reason
    assert reason.startswith("out of memory while")
    assert words in reason


def test_a_node_that_cannot_see_the_output_folder_says_so_and_makes_none(setup, tmp_path):
    setup.layout = Layout(tmp_path / "elsewhere")
    with pytest.raises(StudyError, match="storage that all nodes share"):
        Worker(1, None).attempt(setup, JOB, wait=False)
    assert not setup.layout.out.exists()


def test_a_split_batch_is_noted_in_the_jobs_log(bench, monkeypatch):
    backward = training._backward

    def two_at_most(model, embed, part, tokens):
        if len(part[0]) > 2:
            raise RuntimeError("CUDA out of memory")
        return backward(model, embed, part, tokens)

    monkeypatch.setattr(training, "_backward", two_at_most)
    bench.write(strategies=["random"], schedule=[3], analysis_batch=0)
    log = bench.out / "logs/words.random.1.log"
    assert f"ran with split batches: see {log}" in bench.succeeds("run")
    assert log.read_text().index("a batch of 3 did not fit in memory") < log.read_text().index("round 1")
