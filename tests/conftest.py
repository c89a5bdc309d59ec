"""Fixtures that several packages' tests share. They import late, so that most tests never load torch."""

import logging
import os
import shutil
from functools import partial
from pathlib import Path

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU is visible")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    """No test reads or fills the user's cache."""
    monkeypatch.setenv("AL4NLG_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def default_logging():
    """A command that an earlier test ran in this process has set up the loggers for a terminal."""
    for package in ("al4nlg", "data_prep", "paper_figures", "repro"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def samples():
    """Real samples of the corpora, which may not be passed on with this repository."""
    folder = os.environ.get("AL4NLG_SAMPLES")
    if not folder:
        pytest.skip("AL4NLG_SAMPLES does not name a folder of real samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def t5(tmp_path_factory):
    """The checkpoint of a tiny T5 with FLAN-T5's structure."""
    from tests.support.tiny_models import tiny_t5

    return tiny_t5(tmp_path_factory.mktemp("tiny-t5"))


@pytest.fixture(scope="session")
def flan_t5_small():
    from repro.models.checkpoints import fetch_checkpoint

    return fetch_checkpoint("google/flan-t5-small")


@pytest.fixture(scope="session")
def wordy_t5(tmp_path_factory):
    """A tiny T5 that writes whole words, so that its scores differ between examples."""
    import torch

    from tests.support.tiny_models import WORDS, tiny_t5

    checkpoint = tiny_t5(tmp_path_factory.mktemp("wordy-t5"))
    weights = torch.load(checkpoint.folder / "pytorch_model.bin")
    weights["lm_head.weight"][3 + len(WORDS) :] = 0
    torch.save(weights, checkpoint.folder / "pytorch_model.bin")
    return checkpoint.name


@pytest.fixture
def formality_model(tmp_path, monkeypatch):
    """A tiny stand-in for DeBERTa-v3. BERTScore gets one for roberta-large, both under the real code."""
    from repro.models import bertscore
    from repro.run import preparation
    from tests.support.encoders import tiny_deberta_v3, tiny_roberta

    for name in ("roberta", "deberta"):
        (tmp_path / name).mkdir()
    roberta = tiny_roberta(tmp_path / "roberta")
    tiny = partial(bertscore.BertScorer, model=roberta, layer=2, baseline=0)
    monkeypatch.setattr(bertscore, "BertScorer", tiny)
    monkeypatch.setattr(preparation, "BERTSCORE_MODEL", roberta)
    return tiny_deberta_v3(tmp_path / "deberta")


@pytest.fixture
def bench(tmp_path, wordy_t5):
    """A small study that has not run yet."""
    from tests.support.workbench import Workbench

    return Workbench(tmp_path, wordy_t5)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, wordy_t5):
    """The same study after `al4nlg run`. Read it only."""
    from tests.support.workbench import Workbench

    bench = Workbench(tmp_path_factory.mktemp("undisturbed"), wordy_t5)
    bench.succeeds("run")
    return bench


@pytest.fixture
def finished(bench, undisturbed):
    """A copy of it to tamper with."""
    shutil.copytree(undisturbed.out, bench.out)
    return bench
