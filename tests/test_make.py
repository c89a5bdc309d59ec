"""Which results Make draws and checks: the user's own, or else the recorded ones."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import made_up
from tests.support.workbench import RECORDS, ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def clone(tmp_path):
    for name in ("Makefile", "checksums.txt"):
        shutil.copyfile(ROOT / name, tmp_path / name)
    for name in ("docs", "results"):
        shutil.copytree(ROOT / name, tmp_path / name)
    return tmp_path


def make(folder, *words, home=None):
    """Without the variables of the Make that runs the tests."""
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": home or os.environ.get("HOME", ""),
        "AL4NLG_ENV": sys.prefix,
    }
    command = ["make", "--no-print-directory", "-C", folder, *words]
    done = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return done.returncode, done.stdout


def test_a_figure_comes_from_the_pilot_until_the_grid_has_a_score(clone):
    made_up.write_csv(clone / "out/paper/results/scores.csv", made_up.SCORES_HEADER, [])
    status, output = make(clone, "fig1")
    assert (status, "This is the recorded pilot" in output, "Study pilot" in output) == (0, True, True), (
        output
    )
    assert (clone / "out/recorded/figures/fig1.pdf").is_file()
    assert not (clone / "out/paper/figures").exists()

    made_up.make(clone / "out/paper")
    status, output = make(clone, "fig1")
    assert (status, "pilot" in output, "Study made-up" in output) == (0, False, True), output
    assert (clone / "out/paper/figures/fig1.pdf").is_file()


@pytest.mark.parametrize("name", [name for name in RECORDS if name != "pilot"])
def test_each_record_is_drawn_as_it_was_pinned(clone, name):
    status, output = make(clone, "figures", "verify", f"STUDY={name}")
    assert (status, f"This is the recorded {name}" in output) == (0, True), output
    with (clone / "out/recorded" / name / "figures/verdicts.csv").open("a") as verdicts:
        verdicts.write("\n")
    assert f"changed: out/recorded/{name}/figures/verdicts.csv" in make(clone, "verify")[1]


@pytest.mark.parametrize("choice", ["STUDY=demo", "STUDY=my large study.toml", "OUT=elsewhere"])
def test_a_record_never_stands_in_for_a_run_that_was_named(clone, choice):
    status, output = make(clone, "fig1", choice)
    assert (status, "scores.csv does not exist" in output) == (2, True), output


def test_a_tilde_that_the_shell_left_means_the_home_folder(clone, bench):
    status, output = make(clone, "data", "STUDY=~/study.toml", "OUT=~/my out", home=str(bench.folder))
    assert status == 0, output
    assert (bench.folder / "my out/data/words/train.jsonl").is_file()
    assert not (clone / "~").exists()


def test_verify_names_an_edited_table_of_the_pilot(clone):
    assert make(clone, "verify")[0] == 0
    with (clone / "results/pilot/results/scores.csv").open("a") as scores:
        scores.write("\n")
    status, output = make(clone, "verify")
    assert (status, "changed: results/pilot/results/scores.csv" in output) == (2, True), output
