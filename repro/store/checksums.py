"""`checksums.txt`, in the format of `sha256sum`.

Each stage pins only the files that it writes, so redrawing the figures cannot bless an edited table.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from data_prep.atomic import write_text
from data_prep.hashing import sha256_of
from repro.errors import StudyError
from repro.store.layout import Layout


def pin_files(layout: Layout, paths: Iterable[Path]) -> None:
    pin(layout, {path: sha256_of(path) for path in paths})


def pin(layout: Layout, hashes: Mapping[Path, str]) -> None:
    with layout.lock("checksums"):
        named = {path.relative_to(layout.out).as_posix(): digest for path, digest in hashes.items()}
        _write(layout, _read(layout) | named)


def discard_figures(layout: Layout) -> None:
    """Figures of earlier tables must not pass for those of the current ones."""
    with layout.lock("checksums"):
        pinned = _read(layout)
        for name in [name for name in pinned if re.fullmatch(r"figures/[\w.-]+", name)]:
            (layout.out / name).unlink(missing_ok=True)
            del pinned[name]
        _write(layout, pinned)


def forget_data_except(layout: Layout, folders: Collection[Path]) -> None:
    """The user may delete the data of a dataset that has left the study."""
    with layout.lock("checksums"):
        pinned = _read(layout).items()
        kept = {n: h for n, h in pinned if not n.startswith("data/") or (layout.out / n).parent in folders}
        _write(layout, kept)


def verify(layout: Layout) -> int:
    """Return how many files match, or raise an error that names each one that does not."""
    pinned = _read(layout)
    if not pinned:
        raise StudyError(f"there is nothing to verify: {layout.checksums} is missing or empty")
    faults = []
    for name, digest in pinned.items():
        if not (layout.out / name).is_file():
            faults.append(f"missing: {name}")
        elif sha256_of(layout.out / name) != digest:
            faults.append(f"changed: {name}")
    if faults:
        raise StudyError(
            "\n  ".join([f"{len(faults)} of {len(pinned)} files differ from {layout.checksums}", *faults])
        )
    return len(pinned)


def _read(layout: Layout) -> dict[str, str]:
    if not layout.checksums.exists():
        return {}
    pinned = {}
    for number, line in enumerate(layout.checksums.read_text("utf-8", "replace").splitlines(), 1):
        if match := re.fullmatch(r"([0-9a-f]{64}) [ *](.+)", line):
            pinned[match[2]] = match[1]
        elif line.strip():
            raise StudyError(
                f"{layout.checksums}, line {number}: not a hash and a file name. "
                "Restore the file, or delete it and run `al4nlg reproduce` again."
            )
    return pinned


def _write(layout: Layout, pinned: Mapping[str, str]) -> None:
    write_text(layout.checksums, "".join(f"{pinned[name]}  {name}\n" for name in sorted(pinned)))
