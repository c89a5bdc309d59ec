import weakref

import pytest
import torch

from repro.errors import SettingsError
from repro.models.devices import (
    gpu_fault,
    limit_gpu_memory,
    peak_gpu_bytes,
    reachable_gpu_share,
    release_memory,
    resolve_device,
)
from repro.models.out_of_memory import map_batches

TOO_OLD = "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver"


def without_gpu(monkeypatch, reason):
    def init():
        raise RuntimeError(reason)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", init)


def test_a_driver_that_is_too_old_is_quoted(monkeypatch):
    without_gpu(monkeypatch, TOO_OLD)
    monkeypatch.setattr("repro.models.devices.log.warning", lambda text, *values: notes.append(text % values))
    notes = []
    with pytest.raises(SettingsError, match=r"driver on your system is too old \(found version 11040\)"):
        resolve_device("cuda")
    assert (resolve_device("cpu"), notes) == ("cpu", [])
    assert resolve_device(None) == "cpu"
    assert TOO_OLD in notes[0]


def test_a_machine_without_a_driver_has_no_fault(monkeypatch):
    without_gpu(
        monkeypatch, "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU"
    )
    assert gpu_fault() is None


def test_the_cpu_uses_no_gpu_memory():
    limit_gpu_memory("cpu", 0.5)
    assert peak_gpu_bytes("cpu") == 0


def test_memory_that_this_process_holds_counts_as_reachable(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (10, 80))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: 30)
    assert reachable_gpu_share() == 0.5


@pytest.mark.parametrize(("reserved", "emptied"), [([0, 512], [None]), ([0, 0], [])])
def test_the_cache_is_emptied_only_if_it_holds_memory_and_after_cycles_are_freed(
    monkeypatch, reserved, emptied
):
    model = torch.nn.Linear(1, 1)
    model.cycle = [model]
    alive, seen = weakref.ref(model), []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)  # as after any question about a GPU
    monkeypatch.setattr("repro.models.devices.gpu_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "memory_reserved", reserved.__getitem__)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: seen.append(alive()))
    del model
    release_memory()
    assert seen == emptied


@pytest.mark.gpu
def test_a_batch_is_halved_until_it_fits_a_workers_share():
    row_bytes = torch.cuda.get_device_properties("cuda").total_memory // 100

    def run(rows):
        torch.empty(len(rows) * row_bytes, dtype=torch.uint8, device="cuda")
        return [len(rows)] * len(rows)

    torch.cuda.empty_cache()
    limit_gpu_memory("cuda", 0.12)
    try:
        assert map_batches(run, [list(range(32))]) == [8] * 32
    finally:
        limit_gpu_memory("cuda", 1)
    assert peak_gpu_bytes("cuda") >= 8 * row_bytes
