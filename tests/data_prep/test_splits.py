from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.corpora.rows import CorpusRow, Tally
from data_prep.examples import Example
from data_prep.splits import split, usable
from data_prep.tasks import TASKS


def row(name, text, reference="r", origin=None):
    return CorpusRow(Example(str(name), text, (reference,)), origin)


def run(rows, given_test=None, *, tally=None, seed="a", test_size=10, paraphrases=False, near_copies=False):
    rule = {"task": TASKS["paraphrase" if paraphrases else "summarization"], "near_copies": near_copies}
    return split(rows, given_test, tally or Tally(), seed=seed, test_size=test_size, **rule)


texts = st.integers(0, 25).map(str)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.tuples(texts, texts, st.none() | texts), max_size=40), st.integers(1, 30), st.booleans())
def test_nothing_leaks_and_every_row_is_accounted_for(fields, test_size, paraphrases):
    rows, tally = [row(n, *values) for n, values in enumerate(fields)], Tally()
    train, test = run(rows, tally=tally, test_size=test_size, paraphrases=paraphrases)
    assert len(train) + len(test) + tally.dropped.total() == len(rows)
    assert len(test) <= min(test_size, len(rows) // 2)
    assert (train, test) == run(rows[::-1], test_size=test_size, paraphrases=paraphrases)
    for ours in train:
        for theirs in test:
            a, b = fields[int(ours.id)], fields[int(theirs.id)]
            assert a[0] != b[0]
            assert a[2] is None or a[2] != b[2]
            assert not (paraphrases and set(a[:2]) & set(b[:2]))


def test_the_test_set_has_test_size_or_half_and_follows_the_seed():
    rows = [row(n, f"text {n}") for n in range(31)]
    assert [len(run(rows, test_size=size)[1]) for size in (4, 15, 100)] == [4, 15, 15]
    assert run(rows)[1] != run(rows, seed="b")[1]


def test_a_group_is_cut_to_fill_the_test_set_unless_it_is_the_whole_pool():
    threes, tally = [row(n, f"text {n // 3}") for n in range(30)], Tally()
    assert [len(side) for side in run(threes, tally=tally)] == [18, 10]
    assert tally.dropped == {"overlaps the test set": 2}
    assert [len(side) for side in run([row(n, str(n < 4)) for n in range(10)])] == [6, 4]


def test_a_pair_and_its_reverse_stay_together():
    rows = [row(f"{a}{n}", f"{a} {n}", f"{b} {n}") for n in range(20) for a, b in ("xy", "yx")]
    assert [len(side) for side in run(rows, test_size=20, paraphrases=True)] == [20, 20]


def test_a_given_test_set_is_capped_and_taken_out_of_the_pool():
    pool, tally = [row(1, "Hello, World!"), row(2, "?"), row(3, "cafe\u0301  noir")], Tally()
    given_test = [row(1, "hello world"), row(2, "Caf\xe9 noir."), row(3, "!")]
    train, test = run(pool, given_test, tally=tally, test_size=2)
    assert ([example.input for example in train], len(test)) == (["?"], 2)
    assert tally.dropped == {"overlaps the test set": 2, "beyond test_size": 1}
    assert {example.id for example in run(pool, given_test)[1]} == {"test-1", "test-2", "test-3"}


def test_different_rows_with_one_id_are_both_kept():
    tally = Tally()
    kept = usable([row(1, "a"), row(1, "b"), row(1, "b"), row(1, "a")], tally)
    assert [row.example.input for row in kept] == ["a", "b"]
    assert len({row.example.id for row in kept}) == 2
    assert tally.dropped == {"repeats an earlier row": 2}


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.lists(st.tuples(texts, texts, st.booleans()), min_size=2, max_size=40), st.booleans())
def test_no_forwarded_copy_leaks_in_any_order_of_the_rows(fields, paraphrases):
    rows = [row(n, "Fwd: " * forwarded + text, other) for n, (text, other, forwarded) in enumerate(fields)]
    train, test = run(rows, paraphrases=paraphrases, near_copies=True)
    assert (train, test) == run(rows[::-1], paraphrases=paraphrases, near_copies=True)
    ours, theirs = (
        {text for e in side for text in fields[int(e.id)][: 1 + paraphrases]} for side in (train, test)
    )
    assert not ours & theirs


def test_both_rules_split_a_table_without_near_copies_alike():
    rows = [row(n, f"text {n // 2}" + "!" * (n % 2)) for n in range(60)]
    assert run(rows, near_copies=True) == run(rows)
