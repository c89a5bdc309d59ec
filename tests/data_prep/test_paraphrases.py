import logging
import math

import pytest

from data_prep import paraphrases
from data_prep.errors import DataError
from data_prep.fetch.cache import cache_folder
from data_prep.paraphrases import Journal
from tests.support.upstream import lines, word_overlap


class Scorer:
    """`word_overlap` that notes what it is asked, and can be stopped."""

    def __init__(self, calls=math.inf):
        self.calls_left, self.seen = calls, []

    def __call__(self, clusters, pairs):
        if not self.calls_left:
            raise KeyboardInterrupt
        self.calls_left -= 1
        self.seen += clusters
        return word_overlap(clusters, pairs)


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(paraphrases, "CHUNK_SENTENCES", 30)


def test_the_best_pair_is_kept_if_it_is_above_the_threshold(make, write):
    scores = {"ab": 0.85, "ac": 0.1, "bc": 0.9, "de": 0.8, "fg": 0.8001, "hi": 0.9, "hj": 0.9, "ij": 0.9}
    clusters = ["a\tb\tc", "d\te", "f\tg", "h\ti\tj", "Good day.\tgood-day\tGOODDAY", "Alone"]
    data = make(
        "parabank2",
        files=[write("a.tsv", lines(f"1\t{cluster}" for cluster in clusters))],
        scorer=lambda clusters, pairs: [
            [scores[texts[i] + texts[j]] for i, j in some]
            for texts, some in zip(clusters, pairs, strict=True)
        ],
    )
    assert {example.input + example.references[0] for example in data.train + data.test} == {"ab", "fg", "hi"}
    assert data.record.dropped == {"BERTScore of 0.8 or less": 1, "no two different sentences": 2}


def test_a_stopped_filter_goes_on_and_scores_each_cluster_once(make, monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    stopped, resumed = Scorer(calls=2), Scorer()
    with pytest.raises(KeyboardInterrupt):
        make("mscoco", scorer=stopped)
    record = make("mscoco", scorer=resumed).record
    assert (len(stopped.seen), len(resumed.seen), len({*stopped.seen, *resumed.seen})) == (20, 20, 40)
    assert "filtering MSCOCO: 30 kept of 30, about" in caplog.text
    assert make("mscoco", test_size=5, scorer=Scorer(calls=0)).record.test == 5
    monkeypatch.setenv("AL4NLG_CACHE", str(tmp_path / "another cache"))
    assert make("mscoco").record == record


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines(tmp_path):
    path, chunks = tmp_path / "journal", [{"a": (0, 1, 0.25)}, {"b": (1, 2, 0.5)}]
    for chunk in chunks:
        Journal(path).add(chunk)
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        Journal(path).add({"c": (0, 2, 1.0)})
        assert list(Journal(path).best) == [*"ab"[: whole[:size].count(b"\n")], "c"]


def test_other_content_is_not_served_from_the_journal(make, write):
    text = lines(f"{n} a b c d e f\t{n} a b c d e g" for n in range(4))
    make("parabank1", files=[write("a.tsv", text)])
    with pytest.raises(DataError, match="4 dropped: BERTScore"):
        make("parabank1", files=[write("a.tsv", text.replace("a b c d e g", "z"))])


def test_filtering_stops_at_the_cap_and_a_higher_cap_extends_it(make, write):
    path = write(
        "a.tsv", lines(f"{n} a b c d e f\t{n} a b c d e g" if n % 9 == 0 else f"{n}\tno" for n in range(900))
    )
    first, second = Scorer(), Scorer()
    few = make("parabank1", files=[path], max_pairs=10, scorer=first)
    more = make("parabank1", files=[path], max_pairs=30, scorer=second)
    assert (few.record.kept, more.record.kept) == (10, 30)
    assert set(few.train + few.test) < set(more.train + more.test)
    assert len(first.seen) < 200
    assert not set(first.seen) & set(second.seen)


@pytest.mark.parametrize("name", ["mscoco", "parabank1", "parabank2"])
def test_kept_ids_give_the_same_examples_without_a_model(name, make, write, tmp_path):
    record = make(name, into="first", max_pairs=25).record
    for journal in cache_folder().glob("filter-*/*.jsonl"):
        journal.unlink()
    ids = write("ids.txt", "\r\n".join((tmp_path / "first/kept_ids.txt").read_text().splitlines()[::-1]))
    again = make(name, kept_ids=ids, scorer=Scorer(calls=0)).record
    assert (again.sha256, again.kept_ids_sha256) == (record.sha256, record.kept_ids_sha256)
    assert (record.pairs_from, again.pairs_from, again.dropped) == (
        "bertscore",
        "kept_ids",
        {"not in kept_ids": 15},
    )
    assert make(name, into="first", kept_ids=ids).record == record


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1:0-2\n999:0-1\n", "lack 1 of its 2 pairs, first that of the cluster 999"),
        ("1:0-7\n", "not made from these files"),
        ("1:0-2\n2\n", "line 2: expected an id"),
        ("1:0-2\n1:0-1\n", "line 2: a second pair"),
        ("# al4nlg kept ids, format 2\n1:0-2\n", "another version"),
        ("\n", "lists no ids"),
    ],
)
def test_a_list_that_does_not_fit_is_refused(text, message, make, write):
    with pytest.raises(DataError, match=message):
        make("mscoco", kept_ids=write("ids.txt", text))


def test_without_the_filter_each_cluster_gives_a_seeded_pair(make):
    data = make("mscoco", filter=False, scorer=Scorer(calls=0))
    assert data.record.pairs_from == "unfiltered"
    assert {example.id.partition(":")[2] for example in data.train} == {"0-1", "0-2", "1-2"}
    assert set(data.record.dropped) <= {"overlaps the test set"}
    assert make("mscoco", filter=False) == data


def test_a_score_that_is_no_number_is_never_journaled(make):
    with pytest.raises(DataError, match="not a number"):
        make("mscoco", scorer=lambda _, pairs: [[math.nan] * len(some) for some in pairs])
    assert make("mscoco").record.kept == 40
