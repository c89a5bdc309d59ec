"""ParaBank 1 and 2 (Hu et al., 2019): a human reference and its machine paraphrases are a cluster.

ParaBank 2 is 9 GB and sorted by score. To shuffle it without holding it, clusters are ordered by the hash of
their reference, and each pass over the file keeps only the next window of that order.
"""

import heapq
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from hashlib import blake2b

from tqdm import tqdm

from data_prep.corpora.corpus import Corpus, ReleasePart, archive
from data_prep.corpora.rows import SentenceCluster, Tally, numbered_lines, parsed
from data_prep.files import Member
from data_prep.tasks import TASKS

log = logging.getLogger(__name__)

_CLUSTERS_PER_WANTED_PAIR = 4  # the first window; it is enough if a quarter of the clusters pass
_LARGEST_WINDOW = 1_000_000  # clusters
_MOST_SENTENCES = 16  # of a cluster: its pairs grow with the square, and a stock phrase can recur very often

Line = tuple[int, bytes]  # the hash of its reference, and its tab-separated sentences


def read(
    members: Sequence[Member], tally: Tally, *, scored: bool, wanted: int, only: Collection[str] | None = None
) -> Iterator[SentenceCluster]:
    """All clusters, or `only` those with these ids, in seeded order. ParaBank 2's lines are `scored`."""
    lines: Iterable[Line] = _lines(members, tally, scored, first=True)
    size, after = min(wanted * _CLUSTERS_PER_WANTED_PAIR, _LARGEST_WINDOW), -1
    if only is not None:
        lines, size = (line for line in lines if f"{line[0]:016x}" in only), len(only) + 1
    while True:
        texts, rows = _window(lines, after, size)
        is_last = len(texts) < size
        for after in sorted(texts):
            sentences = (" ".join(sentence.split()) for sentence in texts.pop(after).decode().split("\t"))
            distinct = tuple(dict.fromkeys(filter(None, sentences)))
            yield SentenceCluster(
                f"{after:016x}", distinct[:_MOST_SENTENCES], 1 + rows[after], first_is_input=True
            )
        if is_last:
            return
        log.info("reading %s again for more clusters", members[0].path.name)
        lines, size = _lines(members, Tally(), scored, first=False), min(2 * size, _LARGEST_WINDOW)


def _window(lines: Iterable[Line], after: int, size: int) -> tuple[dict[int, bytes], Counter[int]]:
    """The text of the `size` clusters that follow `after`, and how many lines each has beyond its first."""
    texts: dict[int, bytes] = {}
    further_rows: Counter[int] = Counter()
    negated_keys: list[int] = []  # a heap with the window's last cluster on top
    for key, sentences in lines:
        if key <= after or (len(texts) == size and key > -negated_keys[0]):
            continue
        if key in texts:
            further_rows[key] += 1
            if further_rows[key] < _MOST_SENTENCES:
                texts[key] += b"\t" + sentences
            continue
        if len(texts) == size:
            evicted = -heapq.heappop(negated_keys)
            del texts[evicted], further_rows[evicted]
        heapq.heappush(negated_keys, -key)
        texts[key] = sentences
    return texts, further_rows


def _lines(members: Sequence[Member], tally: Tally, scored: bool, *, first: bool) -> Iterator[Line]:
    parse = _scored_line if scored else _pair_line
    expected = "a score, a reference and its paraphrases" if scored else "a reference and a paraphrase"
    for member in members:
        lines = parsed(
            member, numbered_lines(member), parse, tally, expected=f"{expected}, tab-separated", warn=first
        )
        yield from tqdm(lines, member.path.name, unit=" lines", unit_scale=True, disable=None, leave=False)


def _pair_line(line: bytes) -> Line:
    line = line.rstrip()
    if (tabs := line.count(b"\t")) != 1:
        raise ValueError(f"the line has {tabs} tabs")
    return _keyed(line)


def _scored_line(line: bytes) -> Line:
    score, _, sentences = line.partition(b"\t")
    try:
        float(score)
    except ValueError:
        raise ValueError("the line does not begin with a score") from None
    return _keyed(sentences)


def _keyed(sentences: bytes) -> Line:
    sentences.decode()  # a line that is not UTF-8 is malformed, even if its cluster is never used
    if b"\r" in sentences.rstrip():
        raise ValueError("the line holds a carriage return; lines must end with a line feed")
    reference = sentences.partition(b"\t")[0].strip()
    if not reference:
        raise ValueError("the reference is empty")
    return int.from_bytes(blake2b(reference, digest_size=8).digest(), "big"), sentences


def _corpus(number: int, file: str, part: ReleasePart, download_mb: int) -> Corpus:
    return Corpus(
        f"parabank{number}",
        f"ParaBank {number}",
        TASKS["paraphrase"],
        licence="none stated",
        unit="lines",
        paper_count="around 50K",
        releases=(archive(f"http://cs.jhu.edu/~vandurme/data/{file}", part),),
        filtered=True,
        max_pairs=50_000,
        read=partial(read, scored=number == 2),
        version=2,  # version 1 could pair two machine paraphrases
        download_mb=download_mb,
        prepared_mb=10,
    )


CORPORA = [
    _corpus(
        1, "parabank-1.0-5m-diverse.zip", ReleasePart("parabank.5m.tsv", "parabank-1.0-small-diverse"), 500
    ),
    _corpus(2, "parabank-2.0.zip", ReleasePart("parabank2.tsv"), 2300),
]
