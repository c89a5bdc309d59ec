"""Keep each cluster's best pair if its rescaled BERTScore is above 0.8 (the paper's appendix on datasets).

Scoring takes hours, so the scores go into a journal. They differ slightly between machines, so the ids of the
pairs that were kept are written down too, and can take the filter's place.
"""

import json
import logging
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from tqdm import tqdm

from data_prep.corpora.rows import SentenceCluster, Tally
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.fetch.cache import locked
from data_prep.files import Member
from data_prep.hashing import short_hash, wording

log = logging.getLogger(__name__)

Pair = tuple[int, int]
Best = tuple[int, int, float]  # a cluster's best pair of sentences, and its score
# Given clusters of sentences and the pairs to score in each, the rescaled BERTScore F1 of each pair.
ClusterScorer = Callable[[Sequence[Sequence[str]], Sequence[Sequence[Pair]]], list[list[float]]]

THRESHOLD = 0.8
CHUNK_SENTENCES = 1500
_SECONDS_BETWEEN_LOG_LINES = 60

_KEPT_IDS_HEADER = "# al4nlg kept ids, format 1: cluster:input-reference"
_KEPT_ID = re.compile(r"(\w+):(\d+)-(\d+)")


class Journal:
    """One JSON line per scored chunk, from cluster id to its best pair. The caller holds the lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.best: dict[str, Best] = {}
        if not path.exists():
            return
        intact = 0
        with path.open("rb") as file:
            for line in file:
                try:
                    # Without its newline a line loses its closing brace here, and so counts as torn.
                    self.best.update({key: (i, j, f1) for key, (i, j, f1) in json.loads(line[:-1]).items()})
                except ValueError:
                    break
                intact += len(line)
        if intact < path.stat().st_size:
            os.truncate(path, intact)

    def add(self, chunk: dict[str, Best]) -> None:
        with self._path.open("ab") as file:
            file.write(json.dumps(chunk, separators=(",", ":")).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self.best.update(chunk)


def filtered_pairs(
    clusters: Iterable[SentenceCluster],
    score_clusters: ClusterScorer,
    tally: Tally,
    *,
    limit: int | None,
    journal_path: Path,
    title: str,
) -> list[Example]:
    """The first `limit` pairs that pass. Clusters that the journal knows are not scored again."""
    kept: list[Example] = []
    with locked(journal_path, f"filtering {title}"):
        journal, progress = Journal(journal_path), _Progress(title)
        rows_seen = 0
        for chunk in _chunks(clusters):
            started = time.monotonic()
            scored = _score(chunk, score_clusters, journal)
            for cluster, pairs in chunk:
                rows_seen += cluster.rows
                if pairs and journal.best[cluster.id][2] <= THRESHOLD:
                    tally.drop(f"BERTScore of {THRESHOLD} or less", cluster.rows)
                else:
                    kept += _taken(cluster, journal.best[cluster.id][:2] if pairs else None, tally)
                if len(kept) == limit:
                    return kept
            rows_needed = min(tally.read, rows_seen * limit // len(kept) if limit and kept else tally.read)
            progress.report(rows_seen, rows_needed, len(kept), scored, time.monotonic() - started)
    return kept


def unfiltered_pairs(
    clusters: Iterable[SentenceCluster], tally: Tally, *, limit: int | None
) -> list[Example]:
    """One seeded pair of each cluster."""
    kept: list[Example] = []
    for cluster in clusters:
        pairs = candidate_pairs(cluster)
        pair = pairs[int(short_hash("pair", cluster.id), 16) % len(pairs)] if pairs else None
        kept += _taken(cluster, pair, tally)
        if len(kept) == limit:
            break
    return kept


def candidate_pairs(cluster: SentenceCluster) -> list[Pair]:
    """Sentences that are equal up to case, spacing and punctuation are no paraphrases."""
    wordings = [wording(sentence) for sentence in cluster.sentences]
    pairs = ((i, j) for i, j in combinations(range(len(wordings)), 2) if i == 0 or not cluster.first_is_input)
    return [(i, j) for i, j in pairs if wordings[i] != wordings[j]]


def pair_example(cluster: SentenceCluster, pair: Pair) -> Example:
    """Its id names the pair, so a list of ids is enough to make the examples again."""
    i, j = pair
    return Example(f"{cluster.id}:{i}-{j}", cluster.sentences[i], (cluster.sentences[j],))


def _taken(cluster: SentenceCluster, pair: Pair | None, tally: Tally) -> list[Example]:
    if pair is None:
        tally.drop("no two different sentences", cluster.rows)
        return []
    tally.drop("its cluster has a pair already", cluster.rows - 1)
    return [pair_example(cluster, pair)]


def _chunks(clusters: Iterable[SentenceCluster]) -> Iterator[list[tuple[SentenceCluster, list[Pair]]]]:
    chunk, sentences = [], 0
    for cluster in clusters:
        chunk.append((cluster, candidate_pairs(cluster)))
        sentences += len(cluster.sentences)
        if sentences >= CHUNK_SENTENCES:
            yield chunk
            chunk, sentences = [], 0
    if chunk:
        yield chunk


def _score(
    chunk: list[tuple[SentenceCluster, list[Pair]]], score_clusters: ClusterScorer, journal: Journal
) -> int:
    """Journal the clusters that are new, and return how many rows they hold."""
    new = [(cluster, pairs) for cluster, pairs in chunk if pairs and cluster.id not in journal.best]
    if not new:
        return 0
    scores = score_clusters([cluster.sentences for cluster, _ in new], [pairs for _, pairs in new])
    best = {}
    for (cluster, pairs), f1s in zip(new, scores, strict=True):
        if not all(map(math.isfinite, f1s)):
            raise DataError(f"BERTScore is not a number for a pair of the cluster {cluster.id}")
        (i, j), f1 = max(zip(pairs, f1s, strict=True), key=lambda scored: scored[1])
        best[cluster.id] = (i, j, float(f1))
    journal.add(best)
    return sum(cluster.rows for cluster, _ in chunk)


@dataclass
class _Progress:
    """A line now and then. Rows replayed from the journal do not count as speed."""

    title: str
    rows: int = 0
    seconds: float = 0.0
    logged_at: float = -math.inf

    def report(self, seen: int, needed: int, kept: int, scored: int, seconds: float) -> None:
        if not scored:
            return
        self.rows += scored
        self.seconds += seconds
        if time.monotonic() - self.logged_at > _SECONDS_BETWEEN_LOG_LINES:
            left = tqdm.format_interval((needed - seen) * self.seconds / self.rows)
            log.info("filtering %s: %s kept of %s, about %s left", self.title, f"{kept:,}", f"{seen:,}", left)
            self.logged_at = time.monotonic()


def format_kept_ids(ids: Iterable[str]) -> str:
    return "\n".join([_KEPT_IDS_HEADER, *sorted(ids)]) + "\n"


def read_kept_ids(path: Path) -> dict[str, Pair]:
    """The pair of each listed cluster."""
    pairs: dict[str, Pair] = {}
    for number, line in enumerate(map(str.strip, Member(path).text_lines()), 1):
        if line.startswith("# al4nlg kept ids") and line != _KEPT_IDS_HEADER:
            raise DataError(f"{path} was written by another version of al4nlg")
        if not line or line.startswith("#"):
            continue
        match = _KEPT_ID.fullmatch(line)
        if not match:
            raise DataError(f"{path}, line {number}: expected an id such as 139:0-3, but found {line[:40]!r}")
        pair = int(match[2]), int(match[3])
        if pairs.setdefault(match[1], pair) != pair:
            raise DataError(f"{path}, line {number}: a second pair of the cluster {match[1]}")
    if not pairs:
        raise DataError(f"{path} lists no ids")
    return pairs


def normalized_kept_ids(path: Path) -> str:
    """The list as we would write it, whatever its order, comments and line ends."""
    return format_kept_ids(f"{cluster}:{i}-{j}" for cluster, (i, j) in read_kept_ids(path).items())


def listed_pairs(clusters: Iterable[SentenceCluster], listed: dict[str, Pair], path: Path) -> list[Example]:
    """A list settles the pairs, even those that the filter would no longer choose."""
    found = {
        cluster.id: pair_example(cluster, listed[cluster.id])
        for cluster in clusters
        if cluster.id in listed
        and listed[cluster.id] in candidate_pairs(replace(cluster, first_is_input=False))
    }
    if unknown := [cluster for cluster in listed if cluster not in found]:
        raise DataError(
            f"{path} was not made from these files: they lack {len(unknown):,} of its {len(listed):,} pairs, "
            f"first that of the cluster {unknown[0]}"
        )
    return list(found.values())
