"""How a text relates to its input: whether it is a copy or an edit of it, and which words have changed."""

from collections import Counter
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

import regex

from al4nlg.labeling.damage import plain
from repro.metrics.words import MIXED, plain_words, splitter

_SHARED_WORDS = 0.5  # of an edit and its input together
_MOST_MARKED = 400  # words and signs of a text. Comparing them takes quadratic time.
_PIECE = regex.compile(r"([\p{Latin}\p{Cyrillic}\p{Greek}\p{Arabic}\p{Hebrew}\p{N}\p{M}]+|\X)\s*")


class Span(NamedTuple):
    change: Literal["kept", "added", "deleted"]
    text: str


def is_edit(source: str, text: str) -> bool:
    """By SARI's words, which have no letter case."""
    before, after = (splitter(MIXED)(each.lower()) for each in (source, text))
    shared = (Counter(before) & Counter(after)).total()
    return before != after and 2 * shared >= _SHARED_WORDS * (len(before) + len(after))


def are_mostly_edits(sources: Sequence[str], labels: Sequence[str]) -> bool:
    """Rows that need no change say nothing about the task."""
    changed = [pair for pair in zip(sources, labels, strict=True) if plain(pair[0]) != plain(pair[1])]
    return 2 * sum(is_edit(*pair) for pair in changed) > len(changed)


def is_needless_copy(source: str, output: str, references: Sequence[str]) -> bool | None:
    """None if a copy is right. Letter case and punctuation count only where a reference changes no word."""
    views: list[Callable[[str], object]] = [lambda text: plain_words(text, MIXED), plain]
    for view in views:
        if view(source) not in map(view, references):
            return view(output) == view(source)
    return None


def marked(source: str, text: str) -> list[Span]:
    """The text, with what it adds to its input. An edit also shows what it deletes."""
    before, after = _pieces(source), _pieces(text)
    matcher = SequenceMatcher(None, [*map(str.rstrip, before)], [*map(str.rstrip, after)], autojunk=False)
    shows_deletions, spans = is_edit("".join(before), "".join(after)), []
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal" and shows_deletions:
            spans.append(Span("deleted", "".join(before[start:end])))
        spans.append(Span("kept" if tag == "equal" else "added", "".join(after[new_start:new_end])))
    return [span for span in spans if span.text]


def shortened(text: str) -> str:
    return "".join(_pieces(text))


def _pieces(text: str) -> list[str]:
    """Each word or sign with the spaces after it. Scripts that may lack spaces go by character."""
    pieces = [found[0] for found in _PIECE.finditer(text[: 50 * _MOST_MARKED])][:_MOST_MARKED]
    return pieces + ["…"] * (sum(map(len, pieces)) < len(text))
