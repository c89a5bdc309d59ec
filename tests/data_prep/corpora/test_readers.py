import csv
import gzip
import json
import random

import pytest

from data_prep.corpora import mscoco, parabank
from data_prep.corpora.rows import SentenceCluster, Tally
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.files import Member
from data_prep.spec import DatasetSpec
from tests.support.upstream import captions, cards, lines, mrqa, posts, sentence, squad, story, words

POSTS = [
    {"id": f"t{n}", "subreddit": "town", "title": "Hi", "post": story(n), "summary": "So."} for n in range(4)
]
SAMPLES = {
    "mscoco": ("a.json", captions(range(4))),
    "parabank1": ("a.tsv", lines(f"{sentence(n)}\t{sentence(n, 'takes')}" for n in range(4))),
    "parabank2": ("a.tsv", lines(f"0.5\t{sentence(n)}\t{sentence(n, 'takes')}" for n in range(4))),
    "debatesum": ("a.csv", cards((story(n), f'Say "{n}",\nthen', "So") for n in range(4)).replace("\r", "")),
    "tldr": ("a.jsonl", lines(map(json.dumps, POSTS))),
    "newsqa": ("a.jsonl", mrqa(range(4))),
    "mlqa": ("a.json", squad(range(4))),
}


def everything(data):
    return data.train + data.test


def prompt_of(name, example):
    return DatasetSpec(name=name).resolved_task.prompt(example)


def test_mscoco_gathers_an_images_captions(write):
    rows = [
        (7, 3, "A cat."),
        (9, 5, "Rain."),
        (7, 1, " A dog\nsits. "),
        (7, 2, "A cat."),
        (7, 4, ""),
        (9, 6, 5),
    ]
    annotations = [dict(zip(("image_id", "id", "caption"), row, strict=True)) for row in rows]
    tally = Tally()
    clusters = set(mscoco.read([Member(write("a.json", json.dumps({"annotations": annotations})))], tally))
    assert clusters == {SentenceCluster("7", ("A dog sits.", "A cat.")), SentenceCluster("9", ("Rain.",))}
    assert tally == Tally(3, {"malformed": 1})


def test_parabank1_joins_lines_of_one_reference_and_takes_quotes_as_text(write):
    text = '"Go, he said.\tHe said: "go\nYes.\tIndeed.\nno tab\n"Go, he said.\tLeave\u2028now.\na\tb\tc\n'
    tally = Tally()
    clusters = parabank.read([Member(write("a.tsv", text))], tally, scored=False, wanted=5)
    assert {(cluster.sentences, cluster.rows) for cluster in clusters} == {
        (('"Go, he said.', 'He said: "go', "Leave now."), 2),
        (("Yes.", "Indeed."), 1),
    }
    assert tally == Tally(5, {"malformed": 2})


def test_parabank_with_carriage_returns_is_not_read_as_one_cluster(make, write):
    with pytest.raises(DataError, match=r"line 1: .*carriage return"):
        make("parabank2", files=[write("a.tsv", SAMPLES["parabank2"][1].replace("\n", "\r"))])


@pytest.mark.parametrize("seed", range(5))
def test_parabanks_order_does_not_depend_on_the_window(seed, write):
    generator = random.Random(seed)
    references = [generator.randrange(150) for _ in range(300)] + [0] * 40
    members = [Member(write("a.tsv", lines(f"1\tr{r}\tp{n}" for n, r in enumerate(references))))]
    tally = Tally()
    in_windows = list(parabank.read(members, tally, scored=True, wanted=seed + 1))
    assert in_windows == list(parabank.read(members, Tally(), scored=True, wanted=1000))
    assert len(in_windows) == len(set(references))
    assert tally.read == sum(cluster.rows for cluster in in_windows) == len(references)
    assert max(len(cluster.sentences) for cluster in in_windows) == 16


def test_parabank2_is_sampled_from_the_whole_file_not_its_top(make, write):
    path = write("a.tsv", lines(f"{1 - n / 2000}\t{n} a b c d e f\t{n} a b c d e g" for n in range(2000)))
    data = make("parabank2", files=[path], max_pairs=200)
    quarters = [int(example.input.split()[0]) // 500 for example in everything(data)]
    assert all(30 < quarters.count(quarter) < 70 for quarter in range(4))
    assert data.record.dropped == {"beyond max_pairs": 1800}


def test_debatesum_reads_by_column_name_and_counts_what_it_drops(make, write):
    long = "word " * 40_000
    rows = [
        ("d1", long, "Long"),
        ("d2", 'Two\nlines, "quoted"', "Q"),
        ("d3", "", "None"),
        ("d4", "Text", " "),
    ]
    path = write("a.csv", cards([*rows, rows[0]]) + "too,few\n5,a\rb,c,d,e,f,g,h\n")
    usual_limit = csv.field_size_limit()
    data = make("debatesum", files=[path])
    assert csv.field_size_limit() == usual_limit < len(long)
    assert {(example.input, *example.references) for example in everything(data)} == {
        (long.strip(), "Long"),
        ('Two\nlines, "quoted"', "Q"),
    }
    assert data.record.dropped == {"empty input or target": 2, "malformed": 2, "repeats an earlier row": 1}


def test_extracts_of_one_document_stay_on_one_side(make, write):
    path = write("a.csv", cards((story(n // 2), f"extract {n}", str(n // 2)) for n in range(40)))
    data = make("debatesum", files=[path], test_size=20)
    assert not {example.references for example in data.train} & {example.references for example in data.test}
    assert data.record.kept == 40


def test_both_forms_of_tldr_give_the_papers_prompt(make, write):
    rows = [POSTS[n] | {"title": f"About a {words(n)[1]}"} for n in range(4)]
    for path in (write("a.parquet", posts(range(4))), write("a.jsonl", lines(map(json.dumps, rows)))):
        prompts = [prompt_of("tldr", example) for example in everything(make("tldr", files=[path]))]
        assert f"SUBREDDIT: r/town\nTITLE: About a ladder\nPOST: {story(0)}\nTL;DR:" in [
            p.text for p in prompts
        ]
        assert {prompt.after for prompt in prompts} == {"\nTL;DR:"}


@pytest.mark.parametrize("name", ["newsqa", "mlqa"])
def test_questions_come_with_their_answer_and_its_place(name, make):
    data = make(name)
    assert Example("q0-baker", story(0), ("Who carries a ladder?",), "baker", 8) in data.train
    assert {example.input for example in data.test} == {story(n) for n in range(15, 20)}


@pytest.mark.parametrize(
    ("text", "span", "answer", "start"),
    [
        ("cat", [13, 15], "cat", 13),  # not its first occurrence
        ("the cat", [9, 15], "The cat", 9),
        ("cat ", [12, 16], "cat", 13),
        ("sat", [0, 2], "sat", 17),  # a wrong span
        ("dog", [0, 2], "dog", None),
    ],
)
def test_newsqa_spans_are_inclusive_and_checked(text, span, answer, start, make, write):
    qa = {"qid": "x", "question": "Who?", "detected_answers": [{"text": text, "char_spans": [span]}]}
    content = mrqa([0]) + json.dumps({"context": " A cat.\n\nThe cat sat.", "qas": [qa]})
    data = make("newsqa", files=[write("a.jsonl.gz", gzip.compress(content.encode()))])
    assert [(e.answer, e.answer_start) for e in everything(data) if e.id == "x"] == [(answer, start)]


@pytest.mark.parametrize("offset", ["8.0", '"8"', "null", "3"])
def test_an_unusable_offset_is_found_in_the_context(offset, make, write):
    text = squad(range(2)).replace('"answer_start": 8', f'"answer_start": {offset}')
    data = make("mlqa", files=[write("a.json", text)])
    assert [e.answer_start for e in everything(data) if e.id == "q0-baker"] == [8]


def test_gyafc_references_are_the_ref_files_of_the_right_domain(make, upstream):
    for name, n in (("gyafc_em", 30), ("gyafc_fr", 130)):
        references = tuple(sentence(n, verb) for verb in ("carries", "takes", "brings", "conveys"))
        source = "omg that {} is lugging a {} 2 the {} lol".format(*words(n))
        assert (source, references) in [(e.input, e.references) for e in make(name, raw=upstream.raw).test]


def test_gyafc_lines_end_at_newlines_alone_and_must_align(make, write):
    files = [write("train/informal", "a\u2028b\rc\x85d\nsup\n"), write("train/formal", "A.\r\nHello.")]
    pairs = {(example.input, *example.references) for example in everything(make("gyafc_em", files=files))}
    assert pairs == {("a\u2028b\rc\x85d", "A."), ("sup", "Hello.")}
    write("train/formal", "A.\n")
    with pytest.raises(DataError, match=r"formal ends before line 2, but .*informal goes on"):
        make("gyafc_em", files=files)
    with pytest.raises(DataError, match=r"formal\.ref0"):
        make("gyafc_em", files=[write("test/informal", "a\nb\n"), write("test/formal", "c\nd\n")])


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_saved_on_windows_gives_the_same_examples(name, make, write):
    file, text = SAMPLES[name]
    windows = write(f"windows/{file}", "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n")
    assert make(name, files=[windows]).record.sha256 == make(name, files=[write(file, text)]).record.sha256


@pytest.mark.parametrize("name", SAMPLES)
def test_another_corpus_file_is_refused_with_its_name_and_line(name, make, write):
    for other, (file, text) in SAMPLES.items():
        if other != name:
            with pytest.raises(DataError, match=rf"{other}/{file}, line \d+: "):
                make(name, files=[write(f"{other}/{file}", text)])


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("file", ["empty", "binary", "cut.gz", "cut.zip", "cut.parquet"])
def test_a_broken_file_is_refused_by_name(name, file, make, write):
    content = b"" if file == "empty" else gzip.compress(SAMPLES[name][1].encode(), mtime=0)[:-20]
    with pytest.raises(DataError, match=f"/{file}"):
        make(name, files=[write(file, content)])


def test_bad_rows_are_counted_and_the_first_is_reported(make, write, caplog):
    bad = ["{cut", json.dumps(POSTS[0] | {"post": 5}), json.dumps(POSTS[0] | {"post": "\ud83d"})]
    data = make("tldr", files=[write("a.jsonl", SAMPLES["tldr"][1] + lines(bad))])
    assert data.record.dropped == {"malformed": 3}
    assert "a.jsonl, line 5" in caplog.text


@pytest.mark.parametrize(
    ("name", "file", "rows"),
    [
        ("tldr", "tldr/sample.jsonl", 600),
        ("debatesum", "debatesum/sample.csv", 300),
        ("mlqa", "mlqa", 1148),
        ("mscoco", "mscoco", 5000),
    ],
)
def test_real_samples_prepare_with_no_input_in_both_splits(name, file, rows, make, samples):
    settings = {"filter": False} if name == "mscoco" else {}
    data = make(name, files=[samples / file], test_size=100, **settings)
    assert (data.record.rows_read, data.record.test) == (rows, 100)
    assert data.record.kept >= 0.99 * rows
    train, test = ({" ".join(e.input.lower().split()) for e in side} for side in (data.train, data.test))
    assert not train & test
    assert all(e.input.startswith(e.answer, e.answer_start) for e in everything(data) if e.answer)
