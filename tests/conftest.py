import os
from pathlib import Path

import pytest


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
    from tests.tiny_models import tiny_t5

    return tiny_t5(tmp_path_factory.mktemp("tiny-t5"))


@pytest.fixture(scope="session")
def flan_t5_small():
    from repro.models.checkpoints import fetch_checkpoint

    return fetch_checkpoint("google/flan-t5-small")
