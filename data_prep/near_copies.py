"""Which texts are near copies of each other: one is the other with additions, or slightly edited.

Two rows of one template can differ as little as a text and its edited copy. What tells them apart is that
many other texts have the template too, so only rare passages count as evidence. That also bounds the number
of texts that any one is compared with, and keeps the work linear.
"""

from collections.abc import Container, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from data_prep.fingerprints import HASH, HASH_BYTES, MOST_COPIES, SKETCH, Fingerprint, fill_one_form

_SHARED_PER_EDITED = 4  # an edited copy keeps four fifths of the text
_LEAST_PART = 1 / 4  # a passage that is less of another text is a quotation in it
_BLOCK = 4096  # the texts that are compared with all others at a time


def near_copies(texts: Sequence[Fingerprint], count: int) -> set[tuple[int, int]]:
    """The positions of near copies among distinct texts, for the pairs that have one of the first `count`."""
    extended = set(_extended_copies(texts, count))
    return extended.union(_edited_copies(texts, count, extended))


def _extended_copies(texts: Sequence[Fingerprint], count: int) -> Iterator[tuple[int, int]]:
    clauses = _rare([text.clauses for text in texts])
    totals = np.diff(clauses.indptr)
    for ones, others, shared in _sharing(clauses, count):
        fewer, more = np.sort([totals[ones], totals[others]], axis=0)
        likely = (shared == fewer) & (shared >= _LEAST_PART * more)
        for one, other in zip(ones[likely].tolist(), others[likely].tolist(), strict=True):
            if _one_holds_the_other(texts[one], texts[other]):
                yield one, other


def _edited_copies(
    texts: Sequence[Fingerprint], count: int, known: Container[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """A form that few texts have is as rare as a copy, so there the texts themselves must tell."""
    shingles = _rare([text.shingles for text in texts])
    is_one_of_several = shingles @ (shingles.sum(axis=0) > 2) >= SKETCH / 2
    for ones, others, shared in _sharing(shingles, count):
        likely = shared >= _LEAST_PART * SKETCH
        for one, other, kept in np.stack([ones, others, shared], axis=1)[likely].tolist():
            ours, theirs = texts[one], texts[other]
            if (one, other) in known or kept < _SHARED_PER_EDITED * _edited(ours, theirs):
                continue
            others_too = is_one_of_several[one] and is_one_of_several[other]
            if not fill_one_form(ours, theirs, others_too=others_too):
                yield one, other


def _rare(passages: Sequence[bytes]) -> csr_array:
    """[text, passage]: 1 where a text has a passage that is no template."""
    hashes = np.frombuffer(b"".join(passages), HASH)
    order = np.argsort(hashes)
    hashes = hashes[order]
    starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    sizes = [len(each) // HASH_BYTES for each in passages]
    owners = np.repeat(np.arange(len(passages), dtype=np.int32), sizes)[order]
    del hashes, order  # they are as large as the result
    holders = csr_array(
        (np.ones(len(owners), np.int32), owners, np.append(starts, len(owners))), (len(starts), len(passages))
    )
    return holders[np.diff(holders.indptr) <= MOST_COPIES].T.tocsr()


def _sharing(passages: csr_array, count: int) -> Iterator[tuple[NDArray[np.int32], ...]]:
    """In blocks: one of the first `count` texts, a later text, and how many passages the two share."""
    holders = passages.T.tocsr()
    for start in range(0, count, _BLOCK):
        pairs = (passages[start : min(start + _BLOCK, count)] @ holders).tocoo()
        ones = pairs.row + start
        later = pairs.col > ones
        yield ones[later], pairs.col[later], pairs.data[later]


def _one_holds_the_other(one: Fingerprint, other: Fingerprint) -> bool:
    """Whether clauses were only added, such as a greeting or a signature. A template's are replaced."""
    ours, theirs = (_unpacked(text.clauses + text.short_clauses) for text in (one, other))
    return ours <= theirs or theirs <= ours


def _edited(one: Fingerprint, other: Fingerprint) -> int:
    """The shingles that the shorter text alone has, among the hashes that both sketches reach."""
    ours, theirs = _unpacked(one.shingles), _unpacked(other.shingles)
    reach = min(max(ours), max(theirs))
    return min(sum(shingle <= reach for shingle in alone) for alone in (ours - theirs, theirs - ours))


def _unpacked(hashes: bytes) -> set[int]:
    return set(np.frombuffer(hashes, HASH).tolist())
