import csv
import re
from datetime import datetime

import pytest

from data_prep.errors import DataError
from data_prep.examples import Example, write_examples
from data_prep.tables import table
from data_prep.tables.locations import HubTable
from data_prep.tasks import make_task
from tests.support.table_files import QUESTIONS, examples_in, save

ROWS = [["id", "input", "target"], ["007", 'Zoë said "no",\nthen; left', "NA"], ["1e5", "1/2", "null"]]
EXAMPLES = [Example("007", 'Zoë said "no",\nthen; left', ("NA",)), Example("1e5", "1/2", ("null",))]
PLAIN = [Example("1", "a b", ("x",)), Example("2", "c", ("y",))]


@pytest.fixture
def typed(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "json", "jsonl", "parquet"])
def test_every_format_gives_the_same_text(tmp_path, suffix):
    assert examples_in(save(tmp_path / f"t.{suffix}", ROWS)) == EXAMPLES


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "\ufeffid;input;target\r\n1;a b;x\r\n2;c;y"),
        ("t.CSV", " ID , Input ,TARGET\r1, a b ,x\r2,c,y\r"),
        ("t.csv", 'id, input, target\n1, "a b", x\n2, "c", y\n'),
        ("t.csv", "Tickets, spring, by team, all\n\nInput\n,,\nid,input,target\n1,a b,x\n,,\n\n2,c,y\n"),
        ("t.csv", '"Big" export\nid,input,target,,\n1,a b,x,,\nid,input,target,,\n2,c,y,,,\n'),
        ("t.csv", "sep=|\nid|input|target\n1|a b|x\n2|c|y\n"),
        ("t.csv", ",target,id,input,note,note\n0,x,1,a b,,\n1,y,2,c\n"),
        ("t.tsv", 'id\tinput\ttarget\n1\t"a b"\tx\n2\tc\ty\n'),
        ("t.json", '{"id":1,"input":"a b","target":"x"}\n{"id":2.0,"input":"c\\u0000","target":["y"]}\n'),
        ("t.jsonl", '\ufeff[{"id":1,"Input":"a b","target":"x"},{},{"target":"y","id":2,"Input":"c"}]'),
        ("t.json", '{"id":9,"data":[{"id":1,"input":"a b","target":"x"},{"id":2,"input":"c","target":"y"}]}'),
        ("t.json", '{"id":[1,2],"input":["a b","c"],"target":["x","y"]}'),
        ("t.json", '{"id":{"0":1,"1":2},"input":{"0":"a b","1":"c"},"target":{"0":"x","1":"y"}}'),
    ],
)
def test_files_as_people_save_them(typed, name, content):
    assert examples_in(typed(name, content)) == PLAIN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "t.csv",
            "input,target\na,b\ncafé,c\n".encode("cp1252"),
            "t.csv, line 3: this is not UTF-8.*CSV UTF-8",
        ),
        ("t.jsonl", '{"input":"a"}'.encode("utf-16"), "t.jsonl, line 1: this is not UTF-8"),
        ("t.csv", "Text;Label\na, b, c, d;e\n", "no column 'input'; the columns found are 'Text', 'Label'"),
        ("t.csv", "Title\nText,Label\na,b\n", "no column 'input'; the columns found are 'Text', 'Label'"),
        ("t.csv", "input,label\na,b\n", "no column 'target'; the columns found are 'input', 'label'"),
        ("t.csv", "input,input,target\na,b,c\n", "'input' and 'input' could each be"),
        ("t.csv", 'id,input,target\n1,"a\nb",x\n1,c,y\n', "line 4: the id '1' is repeated from line 2"),
        ("t.csv", "input,target\na,x\nb, \n", "line 3: 'target' is empty"),
        ("t.csv", "input,target\n,x\n", "line 2: 'input' is empty"),
        ("t.csv", "input,target\na,b,c\n", "line 2: 3 cells under a header of 2"),
        ("t.csv", 'input,target\na,"x\nb,y\nc,z\n', "line 2: a quote is not closed"),
        ("t.csv", 'input,target\na,"x\nb,"y"\nc,z\n', "line 2: a quote is not closed"),
        ("t.csv", "input,references\na,['x' y]\n", "line 2: 'references' is not a JSON list"),
        ("t.csv", "input,target\n", "a header but no rows"),
        ("t.csv", "\n \n", "t.csv is empty"),
        ("t.jsonl", '{"input":"a","target":"x"}\n\n{"input":"b",\n', "line 3: the JSON .* is not valid"),
        ("t.jsonl", '{"input":"a","target":"x","target":"y"}', "the key 'target' is repeated"),
        ("t.jsonl", '{"id":[1,2],"input":"a","target":"x"}', "line 1: 'id' is a list of 2 texts"),
        ("t.jsonl", '{"input":"a","target":{"en":"x"}}', "line 1: 'target' holds .* where text is needed"),
        ("t.jsonl", '{"input":"a","target":NaN}', "line 1: 'target' is empty"),
        ("t.json", '["a", "b"]', "record 1: a row must be an object"),
        ("t.xlsx", "input,target\n", "cannot be read as xlsx"),
        ("t.parquet", "input,target\n", "cannot be read as Parquet"),
        ("t.xls", "", "ends in one of .csv"),
    ],
)
def test_what_is_ambiguous_is_named(typed, name, content, message):
    with pytest.raises(DataError, match=message):
        examples_in(typed(name, content))


def test_a_missing_file(tmp_path):
    with pytest.raises(DataError, match=r"t\.csv cannot be read: No such file"):
        examples_in(tmp_path / "t.csv")


def test_a_tsv_file_needs_no_quoting(typed):
    content = 'input\ttarget\n"a\tx\nb\ty\nc 5"\tz\n'
    assert [e.input for e in examples_in(typed("t.tsv", content))] == ['"a', "b", 'c 5"']


@pytest.mark.parametrize(
    "content",
    [
        'input,target\n"gate stuck,Gate\ntap drips,Leak\nthe pipe is 2",Pipe\nlamp dead,Light\n',
        'input;target\r"Well, a;x\rb\rc 5";z\r"d; e";y\r',
        'input, target\n"a, x\nb, y\nc 5", z\n',
        'id,input,target\n1,a,"x\n2,b,y\n3,c,5"\n',
    ],
)
def test_stray_quotes_swallow_no_rows(typed, content):
    with pytest.raises(DataError, match=r"t\.csv, lines 2 to 4: two quotes make one cell"):
        examples_in(typed("t.csv", content))


@pytest.mark.parametrize(
    "content",
    [
        'input,target\n"Dear Sir,\nthe gate is stuck",Gate\n',
        'input,target\ngate,"Dear Sir\nThanks, Bob"\n',
        'input,target\n"1,700\nor so",x\n',
        'input,target\n"f(a,b)\nend",x\n"f(a,b)\nend","say ""a"""\n',
        '"input",target\n"f(a,b)\nend",x\n',
    ],
)
def test_a_cell_of_several_lines_is_no_false_alarm(typed, content):
    [example] = examples_in(typed("t.csv", content))
    assert "\n" in example.input + example.references[0]


def test_a_row_needs_only_one_of_the_prompts_columns(tmp_path):
    rows = [["Name a fruit.", "", "Fig"], ["Name a tree.", "", "Oak"], ["Plural?", "goose", "geese"]]
    header, task = ["instruction", "input", "output"], make_task(prompt="{instruction} {input}")
    examples = examples_in(save(tmp_path / "t.jsonl", [header, *rows]), task, target="output")
    assert [task.prompt(example).text for example in examples] == [f"{a} {b}" for a, b, _ in rows]
    with pytest.raises(DataError, match="line 4: 'input' is empty"):
        examples_in(save(tmp_path / "t.jsonl", [header, *rows, ["", "", "x"]]), task, target="output")


def test_line_breaks_in_cells(typed):
    assert (
        examples_in(typed("t.csv", 'input,target\r\n"a\r\n\r\nb\u2028c",x\r\n'))[0].input == "a\n\nb\u2028c"
    )


def test_half_an_emoji_can_be_stored(typed):
    assert examples_in(typed("t.jsonl", r'{"input":"a\ud83d","target":"x"}'))[0].input == "a\ufffd"


def test_renamed_columns_and_several_references(tmp_path):
    rows = [["Ticket Text", "input", "ref_1", "Ref 2"], ["a", "no", "x", ["y", "z"]], ["b", "no", "", "[1]"]]
    path = save(tmp_path / "t.jsonl", rows)
    examples = examples_in(path, input="ticket text", target=["ref 1", "ref 2"])
    assert [(e.input, e.references) for e in examples] == [("a", ("x", "y", "z")), ("b", ("[1]",))]
    for columns, message in [
        ({"target": ["ref 1", "ref 3"]}, "no column 'ref 3'"),
        ({"id": "key"}, "no column 'key'"),
        ({"context": "input"}, "summarization has no 'context'"),
        ({"input": ["a", "b"]}, "must name one column"),
    ]:
        with pytest.raises(DataError, match=message):
            examples_in(path, **columns)


def test_prepared_examples_read_back(tmp_path):
    examples = [Example("q", "Rome, or Rome", ("Where?", "Which city?"), "Rome", 9)]
    write_examples(tmp_path / "t.jsonl", examples)
    assert examples_in(tmp_path / "t.jsonl", QUESTIONS) == examples


def test_nested_answers_keep_their_place_in_a_tidied_context(tmp_path):
    answers = {"text": ["Rome"], "answer_start": [8]}
    path = save(tmp_path / "t.parquet", [["context", "answers", "q"], ["  Rome\r\nRome", answers, "Where?"]])
    [example] = examples_in(
        path, QUESTIONS, answer="answers.text", answer_start="answers.answer_start", target="q"
    )
    assert (example.input, example.answer, example.answer_start) == ("Rome\nRome", "Rome", 5)


def test_a_position_picks_one_of_several_answers(tmp_path):
    answers = {"text": ["Rome", "in Rome"], "answer_start": [9, 6]}
    path = save(tmp_path / "t.jsonl", [["context", "answers", "q"], ["Rome, in Rome", answers, "Where?"]])
    with pytest.raises(DataError, match=r"'answers\.text\.0' takes the first"):
        examples_in(path, QUESTIONS, answer="answers.text", target="q")
    [first] = examples_in(
        path, QUESTIONS, answer="answers.text.0", answer_start="answers.answer_start", target="q"
    )
    assert (first.answer, first.answer_start) == ("Rome", 9)


def test_generated_ids_and_repeated_inputs_ignore_the_order(tmp_path):
    rows = [["a", "y"], ["b", "z"], ["a", "x"], ["a", "y"]]
    first = examples_in(save(tmp_path / "1.csv", [["input", "target"], *rows]))
    second = examples_in(save(tmp_path / "2.xlsx", [["input", "target"], *sorted(rows)[::-1]]))
    assert first == second[::-1]
    assert [e.references for e in first] == [("y", "x"), ("z",)]
    assert all(re.fullmatch("row-[0-9a-f]{16}", e.id) for e in first)


def test_parquet_values(tmp_path):
    import pyarrow.parquet

    columns = {"id": [7.0], "input": pyarrow.array([0.1], "float32"), "target": [datetime(2024, 3, 1)]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    assert examples_in(tmp_path / "t.parquet") == [Example("7", "0.1", ("2024-03-01",))]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl"])
def test_the_cell_limit(tmp_path, suffix):
    before, text = csv.field_size_limit(), "a" * table.MAX_CELL_CHARACTERS
    assert examples_in(save(tmp_path / f"t.{suffix}", [["input", "target"], [text, "x"]]))[0].input == text
    with pytest.raises(DataError, match=r"line \d: .*over the limit of 1,000,000 characters"):
        examples_in(save(tmp_path / f"t.{suffix}", [["input", "target"], [text + "a", "x"]]))
    assert csv.field_size_limit() == before


def test_the_file_limit(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(table.MAX_BYTES + 1)
    with pytest.raises(DataError, match="is over the limit of 1 GB"):
        examples_in(tmp_path / "t.csv")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_small_file_that_unpacks_past_the_limit(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(table, "MAX_BYTES", 100_000)
    path = save(tmp_path / f"t.{suffix}", [["input", "target"], *[["a" * 30_000, "x"]] * 10])
    with pytest.raises(DataError, match="unpacks to over the limit"):
        examples_in(path)


@pytest.mark.slow
def test_a_dataset_folder_through_datasets(tmp_path, monkeypatch, capfd):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    folder = tmp_path / "tickets"
    folder.mkdir()
    save(folder / "train.parquet", ROWS)
    assert examples_in(HubTable(hub=str(folder))) == EXAMPLES
    assert examples_in(HubTable(hub=str(folder), split="train[1:]")) == EXAMPLES[1:]
    with pytest.raises(DataError, match=r"tickets \(test\) cannot be loaded: Unknown split"):
        examples_in(HubTable(hub=str(folder), split="test"))
    assert capfd.readouterr() == ("", "")
