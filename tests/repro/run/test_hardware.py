"""Which GPU each worker gets, and how much of it. The GPUs and the processes are pretended."""

from types import SimpleNamespace

import pytest

from repro.models import devices
from repro.run import processes
from repro.run.hardware import Hardware
from repro.study import load_study


@pytest.mark.parametrize(
    ("workers", "jobs", "places"),
    [
        (12, 270, [(0, 2), (1, 2), (2, 2), (3, 2), (4, 1), (5, 1), (6, 1), (7, 1)]),
        (17, 270, [(0, 3)] + [(gpu, 2) for gpu in range(1, 8)]),
        (3, 270, [(0, 1), (1, 1), (2, 1)]),
        (16, 9, [(0, 2)] + [(gpu, 1) for gpu in range(1, 8)]),
        (16, 2, [(gpu, 1) for gpu in range(8)]),  # six are spare, in case a GPU fails
    ],
)
def test_the_workers_on_each_of_eight_gpus_share_all_of_its_memory(monkeypatch, workers, jobs, places):
    def process(environment, _, share):
        gpu = int(environment["CUDA_VISIBLE_DEVICES"])
        return SimpleNamespace(place=(gpu, share), is_closed=lambda: False)

    monkeypatch.setattr(devices, "resolve_device", lambda _: "cuda")
    monkeypatch.setattr(devices, "gpu_count", lambda: 8)
    monkeypatch.setattr(processes, "_Subprocess", process)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with Hardware(workers=workers).workers_for(load_study("paper"), jobs) as machine:
        started = sorted(machine.start().place for _ in range(machine.room()))
    assert started == [(gpu, 1 / count) for gpu, count in places for _ in range(count)]
