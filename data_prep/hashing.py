"""Hashes of files, and the hashes of text that stand in for ids and random numbers."""

import hashlib
import re
import unicodedata
from importlib import resources
from pathlib import Path

_NOT_A_WORD = re.compile(r"[\W_]+")


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def text_sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def published_hashes() -> dict[str, str]:
    """The lines of checksums.txt, by path: `raw/mlqa/MLQA_V1.zip`."""
    lines = resources.files("data_prep").joinpath("checksums.txt").read_text("utf-8").splitlines()
    return {line[66:]: line[:64] for line in lines}


def short_hash(*texts: str) -> str:
    """Sixteen hex digits. Sorting by them is a seeded shuffle that no library release can change."""
    return hashlib.blake2b("\0".join(texts).encode(), digest_size=8).hexdigest()


def wording(text: str) -> str:
    """A hash of a text's letters and digits, by which the built-in datasets are split, so it cannot change.

    It ignores symbols and combining marks, which suits English prose only. Users' texts get a `Fingerprint`.
    """
    text = unicodedata.normalize("NFC", text)
    return short_hash(_NOT_A_WORD.sub("", text.casefold()) or text)
