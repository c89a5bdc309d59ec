"""`doctor`, `plan` and `status`."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
import torch

from data_prep.atomic import write_text
from repro.jobs import Job
from repro.models import bertscore, devices, formality
from repro.models.devices import has_kernels
from repro.models.fast.decoder import Decoder
from repro.models.fast.learner import FastLearner
from repro.run import doctor, measurement, preparation, trial
from repro.run.memory import memory_limit
from repro.store.layout import Layout
from tests.support.workbench import al4nlg

INFERENCE = "decoding embeddings entropies dropout refilling"
TORCH_2_0_1 = ["sm_37", "sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86"]


def pretend_gpu(monkeypatch, **gpu):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpu))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: TORCH_2_0_1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(**gpu))


@pytest.mark.parametrize("command", ["doctor", "reproduce"])
def test_the_papers_grid_is_refused_without_a_gpu(command, tmp_path, monkeypatch):
    pretend_gpu(monkeypatch)
    result = al4nlg(command, "paper", "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert all(hint in result.output for hint in ("make demo", "STUDY=pilot", "--device cpu"))
    assert not (tmp_path / "out/data").exists()


def test_a_driver_that_is_too_old_is_named(tmp_path, monkeypatch):
    pretend_gpu(monkeypatch)
    monkeypatch.setattr(devices, "gpu_fault", lambda: "The NVIDIA driver on your system is too old.")
    output = al4nlg("doctor", "paper", "--out", tmp_path).output
    assert re.search("FAIL device .* driver on your system is too old", output)
    assert "none is visible" not in output


def test_the_cpu_may_be_asked_for(bench):
    bench.write(needs_gpu=True)
    output = bench.succeeds("doctor")
    assert [line.split()[:2] for line in output.splitlines()] == [
        ["ok", topic]
        for topic in ("device", "data", "model", "memory", "disk", "training", *INFERENCE.split())
    ]


@pytest.mark.parametrize(
    ("gpu", "message"),
    [
        (
            {"name": "H100", "major": 9, "minor": 0, "total_memory": 80e9},
            "no kernels for the H100.*STACK=current",
        ),
        ({"name": "A2", "major": 8, "minor": 6, "total_memory": 5e8}, "FAIL GPU memory .* fewer --workers"),
    ],
)
def test_an_unfit_gpu_fails_with_what_to_do(bench, monkeypatch, gpu, message):
    pretend_gpu(monkeypatch, **gpu)
    assert re.search(message, bench.fails("doctor", "--device", "cuda"))


def test_workers_divide_a_gpus_memory(bench, monkeypatch):
    pretend_gpu(monkeypatch, name="A2", major=8, minor=6, total_memory=3e9)
    assert "FAIL GPU memory 750MB for each worker" in bench.fails(
        "doctor", "--device", "cuda", "--workers", 4
    )


def test_doctor_trains_on_a_batch_of_the_longest_inputs_and_names_a_kernel_that_fails(bench, monkeypatch):
    lengths = []

    def fit(self, prompts, targets, seed):
        lengths.append([len(prompt.body.split()) for prompt in prompts])
        if len(prompts) == 6:
            raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(FastLearner, "fit", fit)
    bench.write(batch_size=6, max_input_tokens=40)
    assert re.search("FAIL training +CUDA error: no kernel image", bench.fails("doctor"))
    assert lengths[-1] == [40] * 6


def tried(output):
    """The topics after the training step."""
    return " ".join(line.split()[1] for line in output.partition("ok   training")[2].splitlines()[1:])


@pytest.mark.parametrize(
    ("settings", "options", "topics"),
    [
        ({}, ["--strategy", "random"], "decoding embeddings refilling"),
        ({"analysis_batch": 0}, ["--strategy", "mte"], "decoding entropies refilling"),
        ({"analysis_batch": 0, "num_beams": 2}, ["--strategy", "coreset"], "beams embeddings"),
        ({"analysis_batch": 0, "engine": "reference"}, ["--strategy", "mc_dropout"], "decoding dropout"),
    ],
)
def test_doctor_tries_only_what_the_jobs_will_use(bench, settings, options, topics):
    bench.write(**settings)
    assert tried(bench.succeeds("doctor", *options)) == topics


def break_kernel(monkeypatch, owner, name, when=lambda *_: True):
    def broken(*arguments, **keywords):
        if when(*arguments):
            raise RuntimeError("CUDA error: misaligned address")
        return real(*arguments, **keywords)

    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, broken)


@pytest.fixture
def with_g_score(bench, formality_model, monkeypatch):
    monkeypatch.setattr(doctor, "BERTSCORE_MODEL", preparation.BERTSCORE_MODEL)
    bench.write(
        [{}, {"name": "formal", "task": "formality", "metric": "g_score"}], formality_model=formality_model
    )
    return bench


def test_doctor_tries_the_scorers_of_the_datasets_that_will_run_and_keeps_nothing(with_g_score, tmp_path):
    assert tried(with_g_score.succeeds("doctor")) == f"{INFERENCE} BERTScore classifier"
    assert tried(with_g_score.succeeds("doctor", "--dataset", "words")) == INFERENCE
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("topic", "kernel"),
    [
        ("entropies", (FastLearner, "entropies")),
        ("dropout", (FastLearner, "dropout_samples")),
        ("refilling", (Decoder, "regroup", lambda _, *others: others)),  # only when two batches meet
        ("BERTScore", (bertscore, "_f1")),
        ("classifier", (torch.optim.AdamW, "step")),
        ("classifier", (formality, "_predict")),
    ],
)
def test_doctor_ends_with_the_step_that_fails(with_g_score, monkeypatch, topic, kernel):
    break_kernel(monkeypatch, *kernel)
    assert re.search(f"FAIL {topic} +CUDA error: misaligned address\nError", with_g_score.fails("doctor"))


def test_doctor_stops_before_a_step_that_main_memory_may_not_hold(bench, monkeypatch):
    monkeypatch.setattr(trial, "available_memory", lambda: 1)
    assert re.search("note training .* on 1 x 512 tokens .* batch of 8 may not fit", bench.succeeds("doctor"))


@pytest.mark.parametrize(
    ("memberships", "files", "limit"),
    [
        ("0::/", {"memory.max": 4000}, 4000),
        ("0::/job/step", {"job/memory.max": 3000, "job/step/memory.max": "max"}, 3000),
        ("5:cpu:/a\n4:memory:/docker/id", {"memory/memory.limit_in_bytes": 2000}, 2000),
        ("0::/job", {"job/memory.max": "max"}, None),
    ],
)
def test_the_memory_limit_is_the_cgroups(tmp_path, memberships, files, limit):
    unlimited = memory_limit(tmp_path)
    write_text(tmp_path / "proc/self/cgroup", memberships + "\n")
    for name, value in files.items():
        write_text(tmp_path / "sys/fs/cgroup" / name, f"{value}\n")
    assert memory_limit(tmp_path) == (limit or unlimited)


def test_kernels_serve_later_gpus_of_their_generation_and_ptx_all_later_ones():
    assert [has_kernels(gpu, TORCH_2_0_1) for gpu in ((8, 0), (8, 9), (9, 0))] == [True, True, False]
    assert [has_kernels(gpu, ["sm_90a", "compute_100"]) for gpu in ((8, 0), (9, 0), (12, 0))] == [
        False,
        True,
        True,
    ]


def test_doctor_names_every_other_failure_at_once(bench, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    bench.write([{"pool": "absent.csv"}], model="./no/such/folder")
    output = bench.fails("doctor", "--workers", 1)
    assert re.findall(r"FAIL (\w+)", output.partition("Error")[0]) == ["data", "model", "disk"]
    bench.out = bench.study / "below-a-file"
    assert "cannot write to" in bench.fails("doctor")


def test_plan_lists_the_papers_jobs_without_a_gpu(tmp_path, monkeypatch):
    pretend_gpu(monkeypatch)
    output = al4nlg("plan", "paper", "--out", tmp_path).output
    assert " 269  gyafc_fr / oracle / repetition 5\n270 jobs, 4,860 rounds\nNothing was measured" in output


@pytest.mark.slow
def test_plan_measures_once_and_marks_stand_in_text(bench, monkeypatch):
    monkeypatch.setattr(measurement, "ENOUGH_SECONDS", 0)
    bench.write([{}, {"name": "mlqa", "task": None, "pool": None}])
    first, second = bench.succeeds("plan"), bench.succeeds("plan")
    assert "12 jobs, 36 rounds\nEstimated time:" in first
    assert first.endswith("rough until `make data` has run: mlqa\n")
    assert ("measuring" in first, "measuring" in second) == (True, False)
    assert first.endswith(second)

    for path in bench.out.glob("records/*/shared/*-rates.json"):  # as they have been stored before
        path.write_text(
            json.dumps({"train": 60, "generate": 0, "entropy": 0, "sample": 0, "embed": 0, "start": 0})
        )
    third = bench.succeeds("plan", "--workers", 24)
    assert re.search(r"words / mte / repetition 1 +17:00\n", third)  # 3 + 6 + 8 labels, a minute each
    assert re.search("Estimated time: 3:24:00 on one worker .*\nWith 24 workers: 17:00\n", third)


def test_status_sees_a_running_job_by_its_lock(finished):
    (finished.out / "records/words/mte/repetition-1/round-03.jsonl").unlink()
    with Layout(finished.out).lock(Job("words", "mte", 1)):
        lines = finished.succeeds("status").splitlines()
    assert lines[0].endswith("5 done, 1 running, 0 failed, 0 waiting; 17 of 18 rounds")
    assert lines[1] == "running  words / mte / repetition 1: 2 of 3 rounds"
    assert lines[2].startswith("Time left: about")
    assert "0 running, 0 failed, 1 waiting" in finished.succeeds("status")


def test_status_gives_no_time_before_the_first_round_or_after_the_last(finished):
    assert "Time left" not in finished.succeeds("status")
    shutil.rmtree(finished.out / "records")
    assert "Time left" not in finished.succeeds("status")
