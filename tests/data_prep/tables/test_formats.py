"""Six tickets in each of the shapes in which people keep them."""

import bz2
import csv
import gzip
import json
import lzma
import tracemalloc
from collections import Counter

import pytest

from data_prep.errors import DataError
from data_prep.tables import table
from data_prep.tables.locations import ParallelFiles
from data_prep.tables.reading import read_table, stream_table
from data_prep.tasks import make_task
from tests.support.table_files import QUESTIONS, SUMMARY, examples_in, save
from tests.support.upstream import lines, zipped

TICKETS = {
    "The kettle trips the fuse whenever the heater is on.": "Kettle trips fuse",
    "My parcel came on Monday, but the lid was cracked.": "Cracked lid",
    "I was billed twice for the March rent.": "Double billing",
    "The lift stops between the second and third floors.": "Lift sticks",
    "Nobody can log in since the password rules changed.": "Login fails",
    "The roof leaks over Zoë's room when it rains.": "Roof leak",
}
ROWS = [["input", "target"], *map(list, TICKETS.items())]
ONE = {text: (title,) for text, title in TICKETS.items()}
TWO = {text: (title, f"{title} again") for text, title in TICKETS.items()}
AS_SAVED = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last line end": str.rstrip,
}
as_saved = pytest.mark.parametrize("saved", AS_SAVED.values(), ids=AS_SAVED)


EARLIER = make_task("summarization", table_version=2)


def read(source, task=SUMMARY, **columns):
    return {example.input: example.references for example in examples_in(source, task, **columns)}


def turns(*pairs, role="role", content="content"):
    return [{role: speaker, content: text} for speaker, text in pairs]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl"])
@pytest.mark.parametrize(
    ("packed", "pack"),
    [
        ("gz", gzip.compress),
        ("GZ", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        *(
            ("zip", lambda content, name=name: zipped({name: content}))
            for name in ("t.zip", "../t", "/home/t")
        ),
        ("zip", lambda content: zipped({"pool": content, "__MACOSX/._pool": "x"})),
        ("zip", lambda content: zipped({"__MACOSX/._pool": "x", "rows/": "", "rows/pool": content})),
    ],
)
def test_compressed_files(tmp_path, write, suffix, packed, pack):
    content = b"\xef\xbb\xbf" + save(tmp_path / f"t.{suffix}", ROWS).read_bytes()
    assert read(write(f"pool [1]::a.{suffix}.{packed}", pack(content))) == ONE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", gzip.compress(b"input,target\na,b\n")[:-9], "cannot be read: Compressed file ended"),
        ("t.csv.gz", b"input,target\n", "cannot be read: Not a gzipped file"),
        ("t.csv.xz", b"input,target\n" * 9, "cannot be read"),
        ("t.csv.zip", zipped({"a.csv": "input\n", "b.csv": "input\n"}), "must hold a single file"),
        ("t.csv.zip", b"input,target\n", "is not a zip archive"),
        ("t.gz", gzip.compress(b"input,target\n"), r"as in pool\.csv\.gz"),
        (
            "t.csv.gz",
            gzip.compress(b"input,target\n" + b"a,b\n" * 9000 + b"\xe9,c\n"),
            "line 9002: .* not UTF-8",
        ),
    ],
    ids=["cut", "not gzip", "not xz", "two files", "not zip", "no format", "not UTF-8"],
)
def test_a_compressed_file_that_cannot_be_read(write, name, content, message):
    with pytest.raises(DataError, match=message):
        read(write(name, content))


def test_a_file_that_unpacks_past_the_limit_is_refused_before_it_is_parsed(write, monkeypatch):
    monkeypatch.setattr(table, "MAX_BYTES", 10_000)
    with pytest.raises(DataError, match="unpacks to over the limit"):
        read(write("t.csv.gz", gzip.compress(b"input,target\ntoo,many,cells\n" + b"a,b\n" * 5_000)))
    write("p.tgt.gz", gzip.compress(b"a\n" * 6_000))
    with pytest.raises(DataError, match=r"p\.tgt\.gz unpacks to over the limit"):
        read(write("p.src", "a\n"))


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_a_list_of_sentences_is_one_input(tmp_path, suffix):
    path = save(tmp_path / f"t.{suffix}", [["input", "target"], [["No.", "No.", " It's off.\n"], "x"]])
    assert read(path) == {"No. No. It's off.": ("x",)}


@pytest.mark.parametrize(
    ("cell", "references"),
    [
        ("""['a, b', "it's"]""", ("a, b", "it's")),
        (json.dumps(["é/😀", 'a "b"']), ("é/😀", 'a "b"')),
        ("['a'\n 'b']", ("a", "b")),
        ('{"text": ["a", "b"]}', ("a", "b")),
        ("{'answer_start': array([1, 2]), 'text': array(['a', 'b'], dtype=object)}", ("a", "b")),
        *(
            (text, (text,))
            for text in ("[1, 2]", "[urgent] a", "['a'] and ['b']", '{"text": "a"}', "['a', 1]")
        ),
    ],
)
def test_a_list_that_was_saved_into_a_cell(tmp_path, cell, references):
    rows = [["input", "target"], ["x", cell]]
    for path in (save(tmp_path / "t.csv", rows), save(tmp_path / "t.xlsx", rows)):
        columns = {} if references == (cell,) else {"references": "target"}
        assert read(path, **columns) == read(path, EARLIER) == {"x": references}
        assert read(path, **{"target:text": "target"}) == {"x": (cell,)}
    assert read(save(tmp_path / "t.jsonl", rows)) == {"x": (cell,)}  # JSON has lists of its own


@pytest.mark.parametrize("cell", ['["eggs", "milk"]', "[]", '{"shop": "hardware", "text": ["nails"]}'])
def test_json_in_a_cell_is_never_taken_apart_unasked(tmp_path, cell):
    with pytest.raises(DataError, match=r"line 2: 'target' holds .*target:text=target.*references=target"):
        read(save(tmp_path / "t.csv", [["input", "target"], ["x", cell]]))
    assert read(save(tmp_path / "t.csv", [["input", "References"], ["x", '["a", "b"]']])) == {"x": ("a", "b")}
    sheet = save(tmp_path / "t.csv", [["input", "selection_score", "target"], [cell, "", cell]])
    assert read(sheet) == {cell: (cell,)}


def test_an_object_is_no_label_just_because_it_has_a_text(tmp_path):
    path = save(tmp_path / "t.jsonl", [["input", "target"], ["x", {"shop": "a", "text": ["b"]}]])
    with pytest.raises(DataError, match="where text is needed; store it as a string"):
        read(path)
    assert read(path, target="target.text") == {"x": ("b",)}


def test_squad_answers_need_no_dotted_name(tmp_path):
    path = save(
        tmp_path / "t.jsonl", [["context", "answers", "q"], ["In Rome", {"text": ["Rome"]}, "Where?"]]
    )
    [example] = examples_in(path, QUESTIONS, answer="answers", target="q")
    assert example.answer == "Rome"


@as_saved
@pytest.mark.parametrize(
    ("key", "user", "assistant", "keys"),
    [
        ("messages", "user", "assistant", {}),
        ("Messages", "User", "ASSISTANT", {"role": "Role", "content": "Content"}),
        ("conversations", "human", "gpt", {"role": "from", "content": "value"}),
    ],
)
def test_chat_turns(write, saved, key, user, assistant, keys):
    chats = ({key: turns((user, text), (assistant, title), **keys)} for text, title in TICKETS.items())
    assert read(write("chat.jsonl", saved(lines(map(json.dumps, chats))))) == ONE


@pytest.mark.parametrize("name", ["one.jsonl", "one.json"])
def test_a_longer_chat_keeps_its_earlier_turns(write, name):
    parts = [{"type": "text", "text": "c"}]
    chat = turns(("system", "s"), ("user", "a"), ("assistant", "b"), ("user", parts), ("assistant", "d"))
    task = make_task("chat", prompt="{system}\n{input}")
    [example] = examples_in(write(name, json.dumps({"messages": chat})), task)
    assert (task.prompt(example).text, example.references) == ("s\nuser: a\nassistant: b\nuser: c", ("d",))


def test_system_turns_are_part_of_the_input_unless_the_prompt_shows_them(write):
    chats = [
        {"messages": turns(("system", "In German."), ("user", "gate"), ("assistant", "Tor"))},
        {"messages": turns(("user", "gate"), ("assistant", "portail")), "system": "In French."},
    ]
    path = write("t.jsonl", lines(map(json.dumps, chats)))
    assert read(path) == {
        "system: In German.\nuser: gate": ("Tor",),
        "system: In French.\nuser: gate": ("portail",),
    }
    shown = examples_in(path, make_task(prompt="{System} {input}"))
    assert [example.content for example in shown] == [("gate", "", "In German."), ("gate", "", "In French.")]
    assert list(read(path, EARLIER)) == ["gate"]


def test_a_chat_in_two_columns_or_beside_a_target(write):
    question, reply = turns(("user", "a")), turns(("assistant", "b"))
    assert read(write("t.jsonl", json.dumps({"prompt": question, "completion": reply}))) == {"a": ("b",)}
    assert read(write("t.jsonl", json.dumps({"messages": question + reply, "Target": "c"}))) == {"a": ("c",)}


@as_saved
@pytest.mark.parametrize("count", [1, 2, 6])
def test_an_object_keyed_by_id(write, saved, count):
    rows = {f"k{n}": {"Input": text, "Target": title} for n, (text, title) in enumerate(ROWS[1 : count + 1])}
    examples = examples_in(write("keyed.JSON", saved(json.dumps(rows, indent=1))))
    assert {e.id: {"Input": e.input, "Target": e.references[0]} for e in examples} == rows


def test_a_keyed_object_shows_its_columns_in_an_error(write):
    path = write("t.json", json.dumps({key: {"old": "a", "new": "b"} for key in "xyz"}))
    with pytest.raises(DataError, match="the columns found are 'id', 'old', 'new'"):
        read(path)


@as_saved
@pytest.mark.parametrize("names", [("p.src", "p.ref0", "p.ref1"), ("P.SOURCE", "p.REF2", "p.ref10")])
def test_parallel_text(write, saved, names):
    columns = (TWO, *zip(*TWO.values(), strict=True))
    files = [write(name, saved(lines(texts))) for name, texts in zip(names, columns, strict=True)]
    write("other.ref0", "not ours\n")
    assert read(files[0]) == read(files) == read(files[::-1]) == TWO


def test_parallel_text_under_any_names_stays_as_it_is(write):
    inputs, targets = write("a.de", 'input\n["a", "b"]\n"c,\td\u2028e\n'), write("a.en", "x\ny\nz\n\n")
    assert read(ParallelFiles(input=inputs, target=targets)) == {
        "input": ("x",),
        '["a", "b"]': ("y",),
        '"c,\td\u2028e': ("z",),
    }


@pytest.mark.parametrize(
    ("references", "message"),
    [("x\n", r"p\.tgt ends before line 2, but .*p\.src goes on"), ("x\n\n", "line 2: 'target' is empty")],
)
def test_parallel_lines_must_match(write, references, message):
    write("p.tgt", references)
    with pytest.raises(DataError, match=message):
        read(write("p.src", "a\nb\n"))


def test_a_txt_file_is_a_table_only_with_a_header(write):
    assert read(write("t.txt", "Input\tTarget\na\tb\n")) == {"a": ("b",)}
    assert [row.cells for row in read_table(write("u.txt", "a, b\nc\n"), ["input"]).rows] == [
        {0: "a, b"},
        {0: "c"},
    ]


def test_several_files_make_one_pool(tmp_path):
    first = save(tmp_path / "a.xlsx", ROWS[:3])
    second = save(tmp_path / "b.jsonl", [["Note", "TARGET", "Input"], *(["", b, a] for a, b in ROWS[3:])])
    assert read([first, second, first]) == ONE
    assert read_table([first, second], ["input"]).header == ["input", "target", "Note"]


def test_a_small_file_with_other_columns_is_not_lost_among_many_rows(tmp_path):
    large = save(tmp_path / "a.csv", [ROWS[0], *([f"text {n}", "x"] for n in range(50))])
    with pytest.raises(DataError, match=r"b\.csv: no column 'input'"):
        read([large, save(tmp_path / "b.csv", [["text", "target"], ["a", "x"]])])
    with pytest.raises(DataError, match=r"b\.csv, line 2: 'target' is empty\. 1 of 1 rows"):
        read([large, save(tmp_path / "b.csv", [["input", "label"], ["a", "x"]])])


def test_files_that_each_number_their_rows_from_one(tmp_path):
    first = save(tmp_path / "a.csv", [["id", "input", "target"], [1, "a", "x"], [2, "b", "y"]])
    second = save(tmp_path / "b.csv", [["id", "input", "target"], [1, "c", "z"], [2, "b", "w"]])
    examples = examples_in((first, second))
    assert set(examples) == set(examples_in((second, first)))
    assert [(e.id[:2], e.input, {*e.references}) for e in examples] == [
        ("1#", "a", {"x"}),
        ("2", "b", {"y", "w"}),
        ("1#", "c", {"z"}),
    ]


def test_two_annotators_give_two_references(tmp_path):
    rows = [[n, k, text, TWO[text][k]] for n, text in enumerate(TWO) for k in (0, 1)]
    path = save(tmp_path / "t.csv", [["id", "annotator", "input", "target"], *rows, [0, 2, ROWS[1][0], ""]])
    assert {text: tuple(sorted(references)) for text, references in read(path).items()} == TWO


def test_the_training_reference_favors_no_wording_and_ignores_the_order(tmp_path):
    rows = [[f"ticket {n}", title] for n in range(300) for title in ("A case", "Kettle", "Urgent")]
    forwards, backwards = (read(save(tmp_path / "t.csv", [ROWS[0], *rows[::step]])) for step in (1, -1))
    assert forwards == backwards
    firsts = Counter(references[0] for references in forwards.values())
    assert len(firsts) == 3
    assert max(firsts.values()) < 125  # 100 each is expected, with a standard deviation of 8


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json", "jsonl", "parquet"])
def test_pieces_add_up_to_the_table(tmp_path, write, suffix):
    files = [save(tmp_path / f"t.{suffix}", ROWS), write("late.jsonl", '{"input": "a", "late": 1}')]
    whole, pieces = read_table(files, ["input"]), list(stream_table(files, ["input"], rows_per_piece=3))
    assert [(piece.header, len(piece.rows)) for piece in pieces] == [(whole.header, n) for n in (3, 3, 1)]
    assert [row for piece in pieces for row in piece.rows] == whole.rows


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl"])
def test_memory_follows_the_rows_that_are_held(tmp_path, suffix):
    path = save(tmp_path / f"t.{suffix}", [ROWS[0], *([f"{n} " + "word " * 600, "x"] for n in range(600))])
    limit = csv.field_size_limit()
    next(stream_table(path, ["input"], 20))  # loads the libraries

    def peak(work):
        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1] / path.stat().st_size
        finally:
            tracemalloc.stop()

    assert peak(lambda: sum(len(piece.rows) for piece in stream_table(path, ["input"], 20))) < 0.4
    assert peak(lambda: read_table(path, ["input"])) < 1.5
    assert csv.field_size_limit() == limit


def test_json_rows_may_spell_a_column_differently(write):
    rows = ['{"Input": "a", "Target": "x"}', '{"input": "b", "target": "y"}', '{"input": "c", "Input": "d"}']
    table = read_table(write("pool.jsonl", "\n".join(rows)), ["input", "target"])
    assert table.header == ["Input", "Target", "input"]
    assert [row.texts() for row in table.rows] == [["a", "x"], ["b", "y"], ["d", "", "c"]]


def test_a_nul_in_a_csv_is_read_alike_on_every_python(tmp_path):
    (tmp_path / "t.csv").write_text('input,target\na\0b,"c\n\0d"\ne,f\0\0')
    assert read(tmp_path / "t.csv") == {"a\0b": ("c\n\0d",), "e": ("f",)}
