import shutil

import pytest
import torch

from tests.commands.workbench import Workbench
from tests.tiny_models import WORDS, tiny_t5


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AL4NLG_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def wordy_t5(tmp_path_factory):
    """A tiny T5 that writes whole words, so that its scores differ between examples."""
    checkpoint = tiny_t5(tmp_path_factory.mktemp("wordy-t5"))
    weights = torch.load(checkpoint.folder / "pytorch_model.bin")
    weights["lm_head.weight"][3 + len(WORDS) :] = 0
    torch.save(weights, checkpoint.folder / "pytorch_model.bin")
    return checkpoint.name


@pytest.fixture
def bench(tmp_path, wordy_t5):
    """A small study that has not run yet."""
    return Workbench(tmp_path, wordy_t5)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, wordy_t5):
    """The same study after `al4nlg run`. Read it only."""
    bench = Workbench(tmp_path_factory.mktemp("undisturbed"), wordy_t5)
    bench.succeeds("run")
    return bench


@pytest.fixture
def finished(bench, undisturbed):
    """A copy of it to tamper with."""
    shutil.copytree(undisturbed.out, bench.out)
    return bench
