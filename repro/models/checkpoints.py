"""Find a model's files, on disk or on the Hugging Face Hub."""

import hashlib
import json
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from repro.errors import ModelError

PINNED_REVISIONS = {
    "google/flan-t5-large": "0613663d0d48ea86ba8cb3d7a44f0f65dc596a2a",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "google/flan-t5-small": "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
    "FacebookAI/roberta-large": "722cf37b1afa9454edce342e7895e588b6ff1d59",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "microsoft/deberta-v3-base": "8ccc9b6f36199bec6961081d44eb72fb3f7353f3",
}
_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.spm", "*.jinja")
_WEIGHT_FORMATS = ("model*.safetensors", "pytorch_model*.bin")  # in order of preference


@dataclass(frozen=True)
class Checkpoint:
    name: str  # as the user wrote it
    revision: str  # the Hub commit, or a hash of a local folder's files
    folder: Path

    @property
    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "config.json").read_bytes()))


def fetch_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """Return the local files of a model folder or Hub model. A cached model needs no network."""
    if Path(name).is_dir():
        folder = Path(name)
        if not _is_complete(folder):
            raise ModelError(
                f"the model folder {name} needs a config.json and safetensors or PyTorch weights"
            )
        return Checkpoint(name, _digest(folder), folder)
    revision = revision or PINNED_REVISIONS.get(name)
    folder = _cached_snapshot(name, revision) or _download(name, revision)
    return Checkpoint(name, folder.name, folder)


def is_cached(name: str, revision: str | None = None) -> bool:
    return Path(name).is_dir() or _cached_snapshot(name, revision or PINNED_REVISIONS.get(name)) is not None


def _cached_snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, revision=revision, local_files_only=True))
    except (OSError, ValueError):
        return None
    return folder if _is_complete(folder) else None


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import list_repo_files, snapshot_download

    try:
        files = [file for file in list_repo_files(name, revision=revision) if "/" not in file]
        formats = [pattern for pattern in _WEIGHT_FORMATS if any(fnmatch(file, pattern) for file in files)]
        # The weights come last, so that a snapshot that has them has everything.
        for patterns in (_SMALL_FILES, formats[:1]):
            wanted = [file for file in files if any(fnmatch(file, pattern) for pattern in patterns)]
            if wanted:
                snapshot_download(name, revision=revision, allow_patterns=wanted)
    except Exception as error:  # the Hub client's exceptions differ between its releases
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"the model {name!r} is not a folder here and could not be fetched from the Hugging Face Hub. "
            f"Check its name and the network. ({reason})"
        ) from error
    folder = _cached_snapshot(name, revision)
    if folder is None:
        raise ModelError(
            f"the Hub repository {name!r} has no config.json with safetensors or PyTorch weights"
        )
    return folder


def _is_complete(folder: Path) -> bool:
    if not (folder / "config.json").is_file():
        return False
    for index in folder.glob("*.index.json"):
        shards = json.loads(index.read_bytes()).get("weight_map", {}).values()
        if shards and all((folder / shard).is_file() for shard in shards):
            return True
    return any((folder / pattern.replace("*", "")).is_file() for pattern in _WEIGHT_FORMATS)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _SMALL_FILES + _WEIGHT_FORMATS for path in folder.glob(pattern)):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return f"sha256:{digest.hexdigest()}"
