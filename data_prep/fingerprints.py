"""What is compared of a user's text: its wording, its clauses and a sample of its shingles.

Prepared data depends on all that is decided here and in near_copies.py, so a change needs a new
`DatasetSpec.version`.
"""

import unicodedata
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import takewhile
from operator import eq

import regex

MOST_COPIES = 10  # what more texts have in common is a template
SKETCH = 64  # the shingles that stand for a text: those with the lowest hashes
HASH, HASH_BYTES = "<u8", 8  # NumPy's name for a hash, and its size

# Lengths are bytes of UTF-8 without spaces, so that a Chinese character weighs more than a Latin letter.
_SHORTEST_CLAUSE = 12  # shorter ones, such as "Kind regards", are no evidence
_SHINGLE = 2 * HASH_BYTES  # about three words
_SHORTEST_EDITED = 64  # in a shorter text, one other word makes another statement
_LONGEST_FORM = 1000  # a longer text with another date or name is a version of the same document
_SHORTEST_MESSAGE = 24  # a shorter beginning is a greeting or a date
_GRAM = 4  # bytes: unrelated sentences share few of these, and an edited one keeps most

_REPLY_TAGS = regex.compile(r"\A(?:\W*(?:re|fwd?|aw|wg|sv|vb|tr|rv|antw|回复|答复|转发) ?:)+")
_NAMES_AND_NUMBERS = regex.compile(r"(?:(?:\p{Lu}\p{Ll}+|\d+)\W*)+")
_QUOTE_MARKS = regex.compile(r"\n[> ]*>")
_QUOTES_A_MAIL = regex.compile(r"^>|^[-_]{4,} ?\w|^From: ", regex.MULTILINE)
_WRAP_IN_A_QUOTE = regex.compile(r"\n(?<=^>.{50,80}\n)>[> ]*+(?=\S)", regex.MULTILINE)
_BETWEEN_DIGITS = regex.compile(r"(\d)[ ,.:]+(?=\d)")
# Ruling out the commonest characters first makes the next two patterns nearly three times as fast.
# In ASCII a space follows a clause, unlike in "example.com". Other scripts' marks, such as "。", need none.
_CLAUSE_END = regex.compile(r"""(?V1)[[^a-z ]&&[\p{Terminal_Punctuation}\]]](?:(?<![!-~])|["')]*(?![!-~]))""")
# Unicode counts some operators as punctuation. They stay, as do the signs in "-5" and "!=".
_PUNCTUATION = regex.compile(
    r"(?V1)[[^a-z*/\\%&#@]&&[\p{P}\p{Default_Ignorable_Code_Point}]](?<!-(?=\d)|!(?==))"
)


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """What is compared of a text. Each field of bytes is a row of hashes."""

    wording: bytes  # the same for texts that differ only in case, spacing, punctuation and tags like "Fwd:"
    clauses: bytes  # those that are long enough to be evidence
    short_clauses: bytes
    shingles: bytes  # in ascending order
    may_be_form: bool
    text: str = field(compare=False)

    @classmethod
    def of(cls, text: str) -> "Fingerprint":
        clauses = _clauses(text) or [text.encode()]
        unwrapped = _WRAP_IN_A_QUOTE.sub(" ", text)  # a reply may have added line breaks to what it quotes
        distinct = sorted({*clauses, *(_clauses(unwrapped) if unwrapped != text else ())})
        letters = b"".join(clauses)
        return cls(
            _hash(letters),
            b"".join([_hash(clause) for clause in distinct if len(clause) >= _SHORTEST_CLAUSE]),
            b"".join([_hash(clause) for clause in distinct if len(clause) < _SHORTEST_CLAUSE]),
            _sketch(letters) if len(letters) >= _SHORTEST_EDITED else b"",
            len(letters) <= _LONGEST_FORM,
            text,
        )


def fill_one_form(one: Fingerprint, other: Fingerprint, *, others_too: bool) -> bool:
    """Whether two similar texts differ only in names and numbers, or are two messages above one signature.

    Those look like one post under two titles, unless `others_too` have the passage that the two share.
    """
    if not (one.may_be_form and other.may_be_form):
        return False
    if _NAMES_AND_NUMBERS.sub("#", one.text) == _NAMES_AND_NUMBERS.sub("#", other.text):
        return True
    quote_one_mail = _QUOTES_A_MAIL.search(one.text) and _QUOTES_A_MAIL.search(other.text)
    return others_too and not quote_one_mail and _begin_with_other_messages(one.text, other.text)


def _begin_with_other_messages(*texts: str) -> bool:
    ours, theirs = sorted(b"".join(_clauses(text)) for text in texts)  # whichever was given first
    signature = sum(takewhile(bool, map(eq, reversed(ours), reversed(theirs))))
    short, long = sorted((letters[: len(letters) - signature] for letters in (ours, theirs)), key=len)
    kept = [short[at : at + _GRAM] in long for at in range(len(short) - _GRAM + 1)]
    return len(short) >= _SHORTEST_MESSAGE and sum(kept) < len(kept) / 2


def _clauses(text: str) -> list[bytes]:
    """The text's lines, sentences and clauses, without case, spaces or punctuation."""
    text = _REPLY_TAGS.sub("", unicodedata.normalize("NFKC", text).casefold())
    text = _QUOTE_MARKS.sub("\n", f"\n{text}")
    text = _BETWEEN_DIGITS.sub(r"\1|", text)  # 1.5 is not 15
    text = _CLAUSE_END.sub("\0", text).replace("\n", "\0")
    text = _PUNCTUATION.sub("", "".join(text.split()))
    return [clause for clause in text.encode().split(b"\0") if clause]


def _hash(letters: bytes) -> bytes:
    return blake2b(letters, digest_size=HASH_BYTES).digest()


def _sketch(letters: bytes) -> bytes:
    """A bottom-k sketch. With the padding, an edit at either end changes as many shingles as any other."""
    import numpy as np

    padding = bytes(_SHINGLE - 1)
    padded = padding + letters + padding
    starts = len(padded) - HASH_BYTES + 1  # half a shingle begins at each byte
    halves: np.typing.NDArray[np.uint64] = np.ndarray(starts, HASH, padded, strides=(1,))
    hashes = np.zeros(starts - HASH_BYTES, HASH)
    for half in (halves[:-HASH_BYTES], halves[HASH_BYTES:]):
        hashes ^= half
        hashes *= np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio
        hashes ^= hashes >> np.uint64(32)
    hashes.sort()
    return bytes(hashes[np.append(True, hashes[1:] != hashes[:-1])][:SKETCH].data)
