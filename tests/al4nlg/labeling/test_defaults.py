"""What labeling trains, and how, where the user does not say."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from al4nlg import Session, load_study
from al4nlg.labeling.defaults import T5_TRAINING
from al4nlg.labeling.model import SessionModel
from repro.models.learner import Training
from tests.support.table_files import fill, save
from tests.support.tiny_models import tiny_gpt2
from tests.support.workbench import al4nlg

PAPERS = ["--learning-rate", "5e-05", "--epochs", "3", "--no-average-weights"]


@pytest.fixture(autouse=True)
def _project(parrot):
    save(Path("pool.csv"), [["input"], *([f"ticket {n} about {'ab' * (n % 7)} things"] for n in range(90))])
    succeeds("select", "pool.csv", "--prompt", "Title: {input}", "--holdout", 20, "--output", "labels/1.csv")
    fill(Path("labels/1.csv"), [f"on {n}" for n in range(40)])


def succeeds(*arguments):
    result = al4nlg(*arguments)
    assert result.exit_code == 0, result.output
    return result.output


def trained(*options):
    succeeds("train", "labels", "--output", "model", *options)
    return json.loads(Path("model/al4nlg.json").read_text())["trained"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], T5_TRAINING),
        (["--epochs", 3], replace(T5_TRAINING, epochs=3)),
        (["--learning-rate", 5e-5], replace(T5_TRAINING, learning_rate=5e-5)),
        (PAPERS, Training()),
    ],
)
def test_each_given_setting_wins_even_if_it_is_the_papers(parrot, options, expected):
    recipe = trained(*options)
    assert parrot.settings.training == expected
    assert vars(expected).items() <= recipe.items()


def test_studies_and_other_architectures_keep_the_papers_training(parrot, tmp_path, monkeypatch):
    study = load_study("pilot")
    assert study.engine_settings("cpu", "fp32", study.datasets[0].resolved_task).training == Training()
    monkeypatch.setattr(SessionModel, "checkpoint", tiny_gpt2(tmp_path / "gpt2"))
    trained()
    assert parrot.settings.training == Training() != T5_TRAINING


def test_the_project_or_else_the_next_command_keeps_the_settings(parrot):
    assert "--no-average-weights" in succeeds("evaluate", "labels", *PAPERS).splitlines()[-1].split()
    succeeds("select", "labels", *PAPERS)
    trained()
    assert parrot.settings.training == Training()
    assert "--average-weights" in succeeds("evaluate", "labels", "--average-weights").splitlines()[-1].split()


@pytest.mark.parametrize(
    ("gigabytes", "options", "expected"),
    [
        (None, [], "google/flan-t5-small"),
        (16, [], "google/flan-t5-base"),
        (24, [], "google/flan-t5-large"),
        (24, ["--device", "cpu"], "google/flan-t5-small"),
        (24, ["--model", "a/b"], "a/b"),
    ],
)
def test_the_default_model_suits_the_machine_that_opens_the_project(
    monkeypatch, gigabytes, options, expected
):
    found = "cuda" if gigabytes else "cpu"
    monkeypatch.setattr("repro.models.devices.resolve_device", lambda requested: requested or found)
    monkeypatch.setattr("repro.models.devices.resolve_precision", lambda *_: "fp32")
    monkeypatch.setattr("repro.models.devices.checked_gpus", lambda _: [("a GPU", gigabytes * 10**9)])
    assert trained(*options)["model"] == expected


def test_a_session_in_python_has_the_same_defaults(parrot):
    Session(prompt="Title: {input}", labeled="labels").predict(["a ticket"])
    assert parrot.settings.training == T5_TRAINING


def test_the_next_command_repeats_a_device_that_chose_the_model():
    assert "--device cpu" in succeeds("evaluate", "labels", "--device", "cpu").splitlines()[-1]


@pytest.mark.parametrize("revision", [None, "v2"])
def test_the_model_that_is_fetched_is_the_default_one_and_a_revision_is_smalls(monkeypatch, revision):
    def fetch(*asked):
        raise LookupError(asked)

    monkeypatch.undo()  # the parrot's checkpoint
    monkeypatch.setattr("al4nlg.labeling.model.fetch_checkpoint", fetch)
    monkeypatch.setattr("repro.models.devices.resolve_device", lambda _: "cuda")
    monkeypatch.setattr("repro.models.devices.checked_gpus", lambda _: [("a GPU", 16 * 10**9)])
    with pytest.raises(LookupError) as stopped:
        Session(prompt="Title: {input}", revision=revision).predict(["a ticket"])
    assert stopped.value.args[0] == (f"google/flan-t5-{'small' if revision else 'base'}", revision)
