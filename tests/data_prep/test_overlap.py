"""The rule for users' own tables: copies overlap, and rows of one template do not."""

import json
import random
import string
import textwrap
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep import near_copies
from data_prep.corpora.demo import CORPORA
from data_prep.examples import Example, read_examples
from data_prep.overlap import Overlap
from data_prep.tasks import TASKS, make_task
from tests.support.workbench import ROOT

CASES = ROOT / "tests/fixtures/cases"
TICKET = "The gate in the kitchen is broken."
TONES = "Rewrite: {Mail} Tone: {Tone}"


def prose(seed, words, letters=string.ascii_lowercase):
    """Sentences of ten made-up words."""
    rng = random.Random(seed)
    return " ".join("".join(rng.choices(letters, k=5)) + "." * (n % 10 == 9) for n in range(words))


def edited(text, at):
    words = text.split(" ")
    return " ".join([*words[:at], f"edit{at}", *words[at + 1 :]])


def examples(texts):
    return [Example(str(n), text, ()) for n, text in enumerate(texts)]


def kept(texts, tests):
    return [row.input for row in Overlap(TASKS["summarization"]).apart(examples(texts), examples(tests))]


def groups(rows, task=TASKS["summarization"]):
    return {name: {row.id for row in group} for name, group in Overlap(task).groups(rows).items()}


def quoted(text):
    return textwrap.fill(text, 72, initial_indent="> ", subsequent_indent="> ")


CHINESE = "".join(map(chr, range(0x4E00, 0x4F00)))
COPIES = {
    "case and punctuation": (TICKET, "THE GATE, IN THE KITCHEN,  IS “BROKEN”!"),
    "composed and wide letters": ("caf\xe9 12", "cafe\u0301\u200b \uff11\uff12"),
    "forwarded": ("It broke.", "Fwd: It broke."),
    "two replies": (f"Re: {TICKET}", f"AW: FW: {TICKET}"),
    "tagged": (TICKET, f"[External] {TICKET}"),
    "greeting and signature": (TICKET, f"Hi team, {TICKET}\n\nThanks,\nAna\nSent from my phone"),
    "in quotation marks": (TICKET, f'Ana wrote: "{TICKET}" Who goes?'),
    "quoted in a reply": (f"Hello,\n{TICKET}", f"Who can go there today?\r\n> Hello,\r\n> {TICKET}"),
    "Chinese with a greeting": ("厨房的门坏了。", "你好\uff0c厨房的门坏了。谢谢"),
    "one other word": (prose(0, 40), edited(prose(0, 40), 17)),
    "a long text with many edits": (prose(0, 5000), prose(0, 5000).replace("ab", "ba")),
    "another beginning": (f"{prose(1, 5)} {prose(0, 200)}", f"{prose(2, 5)} {prose(0, 200)}"),
    "a document with another date": (f"May 3. {prose(0, 300)}", f"June 4. {prose(0, 300)}"),
    "one post under two titles": tuple(f"{prose(n, 8)}\n{prose(0, 100)}" for n in (1, 2)),
    "cut off": (prose(0, 200), prose(0, 200)[:700]),
    "no spaces": tuple(
        text.replace(" ", "").replace(".", "")
        for text in (prose(0, 20, CHINESE), edited(prose(0, 20, CHINESE), 9))
    ),
}
DIFFERENT = {
    "operators": ("a + b", "a - b", "a * b", "a / b", "a % b", "a = b", "a != b", "a < b"),
    "numbers": ("1.5", "15", "-15", "15%", "$15", "1 23", "12 3"),
    "Hindi": ("काम", "कम", "कमी"),
    "Thai": ("ข้าว", "ข่าว", "ขาว"),
    "signs alone": ("?", "!", "🙂", "🙁"),
    "one other word": (TICKET, TICKET.replace("gate", "tap"), TICKET.replace("broken", "not broken")),
    "one other clause": ("Please buy batteries, 3 boxes.", "Please buy batteries, 4 boxes."),
    "two letters of one form": tuple(
        f"Dear {name}, {prose(0, 50)} on {day} {prose(1, 50)}"
        for name, day in (("Ana", "Monday, 3 May"), ("Tom Berg", "14 June"))
    ),
    "messages above one signature": tuple(f"Hi,\n{prose(n, 4 + n)}\n{prose(0, 100)}" for n in range(1, 6)),
    "a longer request": ("set an alarm for me", "set an alarm for me at six"),
    "a greeting alone": ("Hello", f"Hello, {TICKET}"),
    "a quotation": (TICKET, f"{prose(0, 100)} {TICKET}"),
}


@pytest.mark.parametrize("pair", COPIES.values(), ids=COPIES)
def test_copies_overlap_both_ways_and_are_one_group(pair):
    one, other = pair
    assert (kept([one, "else"], [other]), kept([other], [one])) == (["else"], [])
    assert len(groups(examples(pair))) == 1


SEVERAL_COPIES = {
    "edits at the beginning": [edited(prose(0, 100), at) for at in (1, 5, 8)],
    "a sentence rewritten": [f"{prose(0, 50)} {prose(n, 10)} {prose(9, 50)}" for n in (1, 2, 3)],
    "replies": [f"{prose(n, 8)}\n{quoted(prose(0, 100))}" for n in (1, 2, 3)],
    "forwards": [f"{prose(n, 8)}\n----- Original -----\n{prose(0, 100)}" for n in (1, 2, 3)],
}


@pytest.mark.parametrize("texts", SEVERAL_COPIES.values(), ids=SEVERAL_COPIES)
def test_the_common_end_of_several_copies_is_no_signature(texts):
    assert kept(texts[1:], texts[:1]) == []


@pytest.mark.parametrize("texts", DIFFERENT.values(), ids=DIFFERENT)
def test_different_texts_do_not_overlap(texts):
    assert len(groups(examples(texts))) == len(texts)


TEMPLATES = {
    "form letter": [f"{prose(0, 100)} Order {n}. {prose(1, 100)}" for n in range(300)],
    "disclaimer": [f"{prose(n, 4 + n % 30)}\n{prose(0, 200)}" for n in range(1, 300)] + [prose(0, 200)],
    "three slots": [
        f"Dear {prose(name, 1)}, the {prose(thing, 1)} for room {room} leaves our store on the next workday"
        for name, thing, room in product(range(7), repeat=3)
    ],
    "demo tickets": [example.input for example in read_examples(CORPORA[1].embedded)],
}


@pytest.mark.parametrize("texts", TEMPLATES.values(), ids=TEMPLATES)
def test_rows_of_one_template_stay_and_their_copies_do_not(texts):
    pool, tests = texts[:-40], texts[-40:]
    copies = [f"Fwd: {tests[0]}", f"Re: {tests[-1]}"]
    assert kept(pool + copies, tests) == pool
    assert len(groups(examples(texts + copies))) == len(texts)


def test_a_mail_is_found_again_under_a_common_disclaimer():
    mails = TEMPLATES["disclaimer"]
    assert kept(mails, [prose(8, 12)]) == mails[:7] + mails[8:]


def test_a_mail_is_found_again_in_a_reply_that_breaks_its_lines_anew():
    mails = [f"{prose(n, 20)} {prose(0, 200)}" for n in range(1, 30)]
    replies = [f"Who can go there today?\n{quoted(mail)}" for mail in mails]
    assert kept(replies, mails[:15]) == replies[15:]


def test_the_control_study_loses_no_row(make):
    tables = {side: ROOT / f"repro/studies/control_{side}.jsonl" for side in ("pool", "test")}
    record = make("requests", task="summarization", test_size=40, **tables).record
    assert (record.train, record.test, record.dropped) == (600, 40, {})


def test_a_chain_of_near_copies_is_cut_into_groups_and_only_neighbors_are_dropped():
    words = prose(0, 1100).split()
    chain = [" ".join(words[start : start + 100]) for start in range(0, 1000, 10)]
    sizes = [*map(len, groups(examples(chain)).values())]
    assert max(sizes) <= 20 > len(sizes)
    left = kept(chain, [chain[50]])
    assert set(chain[49:52]).isdisjoint(left)
    assert len(left) > 90


def test_the_pairs_that_are_compared_grow_with_the_rows_and_not_with_their_square(monkeypatch):
    sharing, pairs = near_copies._sharing, []

    def counted(*arguments):
        for block in sharing(*arguments):
            pairs.append(len(block[0]))
            yield block

    monkeypatch.setattr(near_copies, "_sharing", counted)
    monkeypatch.setattr(near_copies, "_BLOCK", 100)
    form = prose(0, 30)
    texts = [f"{form} Order {n}" for n in range(1000)] + [TICKET] * 1000
    texts += [f"{greeting} {prose(n, 20)}" for n in range(1, 501) for greeting in ("", "Hello,")]
    assert len(groups(examples(texts))) == 1000 + 1 + 500
    assert 500 <= sum(pairs) < 3 * len(texts)


versions = st.tuples(st.integers(0, 3), st.integers(0, 15), st.sampled_from(["", "Fwd: ", "Hello, "]))


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(versions, min_size=2, max_size=50), st.randoms(use_true_random=False))
def test_the_order_of_the_rows_does_not_matter(made, rng):
    rows = examples(tag + edited(prose(seed, 30), at) for seed, at, tag in made)
    test, *pool = rows
    others, overlap = rng.sample(pool, len(pool)), Overlap(TASKS["summarization"])
    assert groups(rows) == groups([*others, test])
    assert set(overlap.apart(pool, [test])) == set(overlap.apart(others, [test]))


def test_nor_does_the_order_of_two_spellings():
    letter, other = DIFFERENT["two letters of one form"]
    rows = examples([letter, letter.lower(), other])
    assert groups(rows) == groups(rows[::-1])


@pytest.mark.parametrize("tones", [("calm", "urgent"), (prose(1, 100), prose(2, 100))], ids=["short", "long"])
@pytest.mark.parametrize("prompt", [TONES, "Tone: {Tone} Rewrite: {Mail}"])
def test_a_mail_in_another_tone_is_a_twin_but_a_tone_ties_no_mails(prompt, tones, make, write):
    mails = ["ok", *(f"the gate number {n} is broken" for n in range(29))]
    lines = [json.dumps({"Mail": mail, "Tone": tone, "target": "x"}) for mail in mails for tone in tones]
    data = make("mails", prompt=prompt, metric="chrf", pool=write("mails.jsonl", "\n".join(lines)))
    pool, test = ({text for e in side for text in e.content} & set(mails) for side in (data.train, data.test))
    assert (len(pool), len(test), pool & test) == (25, 5, set())


def test_a_document_ties_its_questions_and_an_empty_one_does_not():
    rows = [
        Example(f"{n} {question}", f"Question {n}-{question}?", (), extras=(("Document", document),))
        for n, document in enumerate([*(prose(n, 100) for n in range(12)), ""])
        for question in range(15)
    ]
    found = groups(rows, make_task(prompt="{Document} {Question}"))
    assert sorted(map(len, found.values())) == [1] * 15 + [15] * 12


@pytest.mark.parametrize("name", ["test-variants.csv", "test-near.csv"])
def test_a_study_trains_on_no_twin_of_its_test_table(name, make, write):
    pool = [CASES / "train.csv", write("more.csv", "input,target\nThe roof in the hall is broken.,Fix it\n")]
    data = make("tickets", task="summarization", pool=pool, test=CASES / name, test_size=20)
    assert (len(data.train), data.record.dropped) == (1, {"overlaps the test set": 20})


def test_a_study_holds_out_a_mail_with_its_forwarded_copy(make):
    data = make("tickets", task="summarization", pool=[CASES / "train.csv", CASES / "test-near.csv"])
    pool, test = ({example.references for example in side} for side in (data.train, data.test))
    assert (len(pool), len(test), pool & test) == (15, 5, set())


def test_a_study_whose_prompt_has_no_input_holds_out_whole_mails(make):
    data = make("mails", prompt=TONES, metric="chrf", pool=CASES / "mail-tone.csv")
    pool, test = ({example.extras for example in side} for side in (data.train, data.test))
    assert (len(test), pool & test, data.record.dropped) == (5, set(), {})
