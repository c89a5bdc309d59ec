"""Find a model's files, on disk or on the Hugging Face Hub."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from data_prep.hashing import sha256_of, text_sha256
from repro.errors import ModelError

log = logging.getLogger(__name__)

PINNED_REVISIONS = {
    "google/flan-t5-large": "0613663d0d48ea86ba8cb3d7a44f0f65dc596a2a",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "google/flan-t5-small": "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
    "FacebookAI/roberta-large": "722cf37b1afa9454edce342e7895e588b6ff1d59",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "microsoft/deberta-v3-base": "8ccc9b6f36199bec6961081d44eb72fb3f7353f3",
}
LOCAL = "sha256:"  # how the revision of a local folder begins
BERTSCORE_MODEL = "FacebookAI/roberta-large"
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
        folder = _local_folder(name)
        return Checkpoint(name, _digest(folder), folder)
    revision = revision or PINNED_REVISIONS.get(name)
    folder = _cached_snapshot(name, revision) or _download(name, revision)
    # Without this mark, Transformers 4.26 takes the cache for one of 2022 and prints a migration of 0 files.
    with suppress(OSError), (hub_cache() / "version.txt").open("x") as mark:
        mark.write("1")
    return Checkpoint(name, folder.name, folder)


def is_cached(name: str, revision: str | None) -> bool:
    return Path(name).is_dir() or _cached_snapshot(name, revision or PINNED_REVISIONS.get(name)) is not None


def weight_bytes(name: str, revision: str | None) -> int:
    """The size of a model's weights, without downloading them."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, list_repo_files

    revision = revision or PINNED_REVISIONS.get(name)
    if folder := _local_folder(name) if Path(name).is_dir() else _cached_snapshot(name, revision):
        return sum(
            (folder / file).stat().st_size for file in _weight_files([p.name for p in folder.iterdir()])
        )
    with _asking_the_hub(name):
        files = _weight_files(list_repo_files(name, revision=revision))
        return sum(
            get_hf_file_metadata(hf_hub_url(name, file, revision=revision)).size or 0 for file in files
        )


def hub_cache() -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE)


def _local_folder(name: str) -> Path:
    if not _is_complete(Path(name)):
        raise ModelError(f"the model folder {name} needs a config.json and safetensors or PyTorch weights")
    return Path(name).absolute()


def _cached_snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(
            snapshot_download(name, revision=revision, local_files_only=True, allow_patterns="config.json")
        )
    except (OSError, ValueError):
        return None
    return folder if _is_complete(folder) else None


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import list_repo_files, snapshot_download

    with _asking_the_hub(name):
        files = [file for file in list_repo_files(name, revision=revision) if "/" not in file]
        log.info("downloading the model %s", name)
        small = [file for file in files if any(fnmatch(file, pattern) for pattern in _SMALL_FILES)]
        # The weights come last, so that a snapshot that has them has everything.
        for wanted in filter(None, (small, _weight_files(files))):
            snapshot_download(name, revision=revision, allow_patterns=wanted)
    folder = _cached_snapshot(name, revision)
    if folder is None:
        raise ModelError(
            f"the Hub repository {name!r} has no config.json with safetensors or PyTorch weights"
        )
    return folder


@contextmanager
def _asking_the_hub(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub client's exceptions differ between its releases
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"the model {name!r} is not a folder here and could not be fetched from the Hugging Face Hub. "
            f"Check its name and the network. ({reason})"
        ) from error


def _weight_files(files: list[str]) -> list[str]:
    by_format = ([file for file in files if fnmatch(file, pattern)] for pattern in _WEIGHT_FORMATS)
    return next(filter(None, by_format), [])


def _is_complete(folder: Path) -> bool:
    if not (folder / "config.json").is_file():
        return False
    for index in folder.glob("*.index.json"):
        shards = json.loads(index.read_bytes()).get("weight_map", {}).values()
        if shards and all((folder / shard).is_file() for shard in shards):
            return True
    return any((folder / pattern.replace("*", "")).is_file() for pattern in _WEIGHT_FORMATS)


def _digest(folder: Path) -> str:
    paths = sorted(path for pattern in _SMALL_FILES + _WEIGHT_FORMATS for path in folder.glob(pattern))
    return f"{LOCAL}{text_sha256(''.join(map(sha256_of, paths)))}"
