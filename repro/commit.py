"""The commit of this code, which each record notes."""

import os
import shutil
import subprocess
from pathlib import Path

VARIABLE = "AL4NLG_COMMIT"  # for the image, which has no repository


def commit(root: Path = Path(__file__).parents[1]) -> str:
    """Such as `0123456789ab`, with `-dirty` if a tracked file was changed. Empty if nothing tells."""
    if not ((root / ".git").exists() and shutil.which("git")):  # a repository further up is another project's
        return os.environ.get(VARIABLE, "")
    command = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
