"""`checksums.txt`, in the format of `sha256sum`.

Each stage pins only the files that it writes, so redrawing the figures cannot make an edited table verify.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from data_prep.atomic import write_text
from data_prep.hashing import sha256_of
from repro.errors import StudyError
from repro.store.layout import Layout

_DRAWN_WITH = "figures/drawn_with.txt"  # the versions of the libraries that drew the images
_IMAGES = (".pdf", ".png", "report.html")


def pin_files(layout: Layout, paths: Iterable[Path]) -> None:
    pin(layout, {path: sha256_of(path) for path in paths})


def pin(layout: Layout, hashes: Mapping[Path, str]) -> None:
    with layout.lock("checksums"):
        named = {path.relative_to(layout.out).as_posix(): digest for path, digest in hashes.items()}
        _write(layout, _read(layout) | named)


def discard_figures(layout: Layout) -> None:
    """Figures drawn from earlier tables must not be mistaken for current ones."""
    with layout.lock("checksums"):
        pinned = _read(layout)
        for name in [
            name for name in pinned if re.fullmatch(r"figures/[\w.-]+|(report|samples)\.html", name)
        ]:
            (layout.out / name).unlink(missing_ok=True)
            del pinned[name]
        _write(layout, pinned)


def forget_data_except(layout: Layout, folders: Collection[Path]) -> None:
    """The user may delete the data of a dataset that has left the study."""
    with layout.lock("checksums"):
        pinned = _read(layout).items()
        kept = {n: h for n, h in pinned if not n.startswith("data/") or (layout.out / n).parent in folders}
        _write(layout, kept)


def are_as_pinned(layout: Layout, paths: Iterable[Path]) -> bool:
    """A file that was never written counts as unchanged."""
    pinned = _read(layout)
    return all(
        pinned.get(path.relative_to(layout.out).as_posix()) == (sha256_of(path) if path.is_file() else None)
        for path in paths
    )


@dataclass(frozen=True)
class Verified:
    matching: int
    absent: int  # and allowed to be
    other_images: int  # drawn by other libraries from the same numbers


def verify(layout: Layout, optional: Collection[str] = ()) -> Verified:
    """Raise an error that names each changed or missing file.

    An `optional` folder is one that users fill themselves, if at all, and with whatever libraries they have.
    """
    pinned = _read(layout)
    if not pinned:
        raise StudyError(f"there is nothing to verify: {layout.checksums} is missing or empty")
    found = {name: sha256_of(layout.out / name) for name in pinned if (layout.out / name).is_file()}
    changed = [name for name, digest in found.items() if digest != pinned[name]]
    absent = [name for name in pinned if name not in found]
    lenient = {name for name in pinned if any(map(Path(name).is_relative_to, optional))}
    stacks = [name for name in lenient.intersection(changed) if name.endswith(_DRAWN_WITH)]
    images = [name for name in lenient.intersection(changed) if stacks and name.endswith(_IMAGES)]
    faults = {name: "missing" for name in absent if name not in lenient}
    faults |= {name: "changed" for name in changed if name not in (*stacks, *images)}
    if faults:
        lines = (f"{faults[name]}: {name}" for name in sorted(faults))
        raise StudyError(
            "\n  ".join([f"{len(faults)} of {len(pinned)} files differ from {layout.checksums}", *lines])
        )
    return Verified(len(found) - len(changed), len(absent), len(images))


def verify_results(layout: Layout) -> None:
    """Before other tables are made from these, since an edit must not get a new checksum."""
    verify(layout, optional=("data", "figures", "report.html", "samples.html"))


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
