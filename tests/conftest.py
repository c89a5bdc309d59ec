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
