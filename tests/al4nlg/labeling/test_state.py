"""Which rows count as labeled."""

import cProfile
import json

import pytest

from al4nlg import DataError, Session
from tests.al4nlg.labeling.editing import without, write_sheet
from tests.al4nlg.labeling.exporting import annotation, export
from tests.support.table_files import fill, load, save

A, B, C, D = [
    "The pritner on floor two is broken",
    "My parcel never arrived",
    "Please reset\nmy password",
    "Was I charged twice in March?",
]
SHEET = ["id", "input", "selection_score", "target"]


def session(pool, labeled=(), task="summarization", **options):
    return Session(pool, labeled=labeled, task=task, **options)


@pytest.fixture
def state_of(tmp_path):
    """The session of a pool's (id, text) rows and any sheets' (id, text, label) rows."""

    def state(pool, *sheets):
        paths = [
            save(tmp_path / f"{number}.csv", [SHEET, *([i, text, 1, label] for i, text, label in rows)])
            for number, rows in enumerate(sheets)
        ]
        return session(save(tmp_path / "pool.csv", [["id", "input"], *pool]), paths)

    return state


def labels(state):
    return {example.input: example.references for example in state.labeled}


def left(state):
    return [example.input for example in state.unlabeled]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl"])
def test_rounds_on_a_pool_without_ids_that_is_resorted_and_grows(tmp_path, suffix):
    pool, first, second = tmp_path / "pool.csv", tmp_path / f"1.{suffix}", tmp_path / f"2.{suffix}"
    state = session(save(pool, [["input"], [A], [B], [A], [C]]))
    assert (state.labeled, left(state)) == ([], [A, B, C])
    write_sheet(state, first, state.unlabeled[:2], [2, 1])

    save(pool, [["input"], [D], [C], [A], [B], [A]])
    state = session(pool, [fill(first, ["a"])])
    assert left(state) == [D, C, B]
    write_sheet(state, second, state.unlabeled[1:], [None, None])

    state = session(pool, [first, fill(second, ["c", "b"])])
    assert (labels(state), left(state)) == ({A: ("a",), B: ("b",), C: ("c",)}, [D])
    assert state.labeled == session(pool, [second, first, first]).labeled


@pytest.mark.parametrize(
    ("original", "saved"),
    [
        ("t-1", "t-1"),
        ("007", "7"),
        ("1e5", "1.00E+05"),
        ("1e5", "100000"),
        ("123456789012345678", "1.23457E+17"),
        ("123456789012345678", "1,23457E+17"),
        ("123456789012345678", "1.23456789012346E+017"),
        ("123456789012345678", "123456789012346000"),
    ],
)
@pytest.mark.parametrize("text", [A, A.replace("pritner", "printer")])
def test_converted_ids_and_corrected_typos(state_of, original, saved, text):
    state = state_of([("123456789012345679", B), (original, A)], [(saved, text, "a")])
    assert [(e.id, e.input) for e in state.labeled] == [(original, text)]
    assert left(state) == [B]


def test_a_generated_id_holds_even_for_a_rewritten_text(state_of):
    pool = [("", A), ("", B)]
    state = state_of(pool, [(state_of(pool).unlabeled[0].id, "Printer down", "a")])
    assert (labels(state), left(state)) == ({"Printer down": ("a",)}, [B])


def test_a_correction_that_makes_two_rows_equal_labels_both(state_of):
    fixed = A.replace("pritner", "printer")
    assert left(state_of([(1, A), (2, fixed), (3, B)], [(1, fixed, "a"), (3, B, "")])) == [B]


@pytest.mark.parametrize(
    ("original", "saved"),
    [(C, "  Please reset\r\nmy password "), ("café", "cafe\u0301"), ("007", "7"), ("1/2", "02-Jan")],
)
def test_text_that_saving_changed_is_the_pools_again(state_of, original, saved):
    state = state_of([(1, original), (2, B)], [(1, saved, "a")])
    assert (labels(state), left(state)) == ({original: ("a",)}, [B])


def test_another_number_is_not_taken_for_a_converted_one(state_of):
    state = state_of([(1, "1990")], [(1, "2024", "a")])
    assert (labels(state), left(state)) == ({"2024": ("a",)}, ["1990"])


def test_renumbered_ids_take_no_other_row(state_of, caplog):
    texts = [f"Order {number} has not arrived" for number in range(5)]
    state = state_of(enumerate(texts[1:]), [(0, texts[0], "a"), (1, texts[1], "b"), (2, texts[2], "")])
    assert (labels(state), left(state)) == ({texts[0]: ("a",), texts[1]: ("b",)}, texts[2:])
    assert len({example.id for example in state.labeled + state.unlabeled}) == 5
    assert "0.csv: 1 labeled rows (the first has the id '0') differ" in caplog.text


def test_labeled_rows_from_elsewhere_are_training_data(state_of):
    state = state_of([(1, A)], [(1, B, "b"), (9, C, "c")], [(9, D, "d")])
    assert (labels(state), left(state)) == ({B: ("b",), C: ("c",), D: ("d",)}, [A])
    assert len({example.id for example in state.labeled + state.unlabeled}) == 4


def test_a_row_labeled_twice(state_of):
    pool, fixed = [(1, A), (2, B)], A.replace("pritner", "printer")
    sheets = [(1, A, "y")], [(1, fixed, " y")]
    assert labels(state_of(pool, *sheets)) == labels(state_of(pool, *sheets[::-1])) == {fixed: ("y",)}
    rows = [(1, A, "y"), (1, fixed, "x")]
    assert labels(state_of(pool, rows)) == labels(state_of(pool, rows[::-1])) == {fixed: ("y", "x")}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_a_typed_label_is_one_text_even_if_it_looks_like_a_list(tmp_path, suffix):
    typed, sheet = ['["eggs", "milk"]', "[]", '{"text": ["a"]}', "['a']"], tmp_path / f"1.{suffix}"
    batch = session([A, B, C, D]).select(4, output=sheet)
    expected = {row.input: (label,) for row, label in zip(batch, typed, strict=True)}
    assert labels(session(fill(sheet, typed))) == expected
    later = session([A, B, C, D], without(sheet, "selection_score"))
    later.write_labels(stored := tmp_path / "all.jsonl")
    assert labels(later) == labels(session(None, stored)) == expected


@pytest.mark.parametrize("ids", ["t{}", "00{}", "1234567890123{:05}"], ids=["text", "zeros", "rounded"])
@pytest.mark.parametrize("deleted", [(), ("row_key",)], ids=["keys", "no keys"])
def test_the_work_on_labeled_copies_of_one_text_is_linear(tmp_path, ids, deleted):
    def calls(size):
        pool = [{"id": ids.format(n), "input": A} for n in range(size)]
        session(pool).select(1, output=(sheet := tmp_path / f"{size}/1.csv"))
        header, row = load(without(sheet, *deleted))
        saved = [r["id"] if ids[0] == "t" else f"{int(r['id']):.6G}" for r in pool]
        save(sheet, [header, *([name, *row[1:-1], f"label {n}"] for n, name in enumerate(saved))])
        with cProfile.Profile() as profile:
            (labeled,) = session(pool, sheet).labeled
        assert len(labeled.references) == size
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(200) < 4.4 * calls(50)


def test_targets_in_the_pool_count_and_rows_without_text_do_not(tmp_path, caplog):
    rows = [["id", "input", "target"], [1, A, ""], [2, A, "a"], [3, "", ""], [4, B, ""]]
    state = session(save(tmp_path / "pool.csv", rows))
    assert (labels(state), left(state)) == ({A: ("a",)}, [B])
    assert "line 4 has no text to label" in caplog.text


def test_a_single_column_needs_no_quotes(tmp_path):
    (tmp_path / "pool.csv").write_text('input\na, b; c\n"d, e"\n')
    assert left(session(tmp_path / "pool.csv")) == ["a, b; c", "d, e"]


def test_questions_differ_by_their_answer(tmp_path):
    rows = [["context", "answer"], ["In 007, or 1/2", "007"], ["In 007, or 1/2", "1/2"]]
    pool, sheet = save(tmp_path / "pool.csv", rows), tmp_path / "next.csv"
    state = session(pool, task="question_generation")
    write_sheet(state, sheet, state.unlabeled[:1], [1])
    state = session(pool, [fill(fill(sheet, ["7"], "answer"), ["When?"])], task="question_generation")
    assert ([e.answer for e in state.labeled], [e.answer for e in state.unlabeled]) == (["007"], ["1/2"])


@pytest.mark.parametrize("filled", ["target", "Summary"])
def test_renames_serve_the_pool_and_our_sheets(tmp_path, filled):
    columns = {"id": "Key", "input": "Ticket", "target": "Summary"}
    rows = [["Key", "Ticket", "Summary", "target"], ["k1", A, "", "staff"], ["k2", B, "b", "customers"]]
    pool, sheet = save(tmp_path / "pool.csv", rows), tmp_path / "next.csv"
    state = session(pool, columns=columns)
    write_sheet(state, sheet, state.unlabeled, [1])
    assert load(sheet)[0] == [
        "Key",
        "Ticket",
        "Summary",
        "target (pool)",
        "id",
        "row_key",
        "selection_score",
        "target",
    ]
    older = save(tmp_path / "older.csv", [["input", "target"], [C, "c"]])
    after = session(pool, [fill(sheet, ["a"], filled), older], columns=columns)
    assert labels(after) == {A: ("a",), B: ("b",), C: ("c",)}
    with pytest.raises(DataError, match="csv will not be overwritten"):
        write_sheet(state, sheet, state.unlabeled, [1])


def test_an_input_column_called_target(tmp_path):
    pool, sheet = save(tmp_path / "pool.csv", [["target"], [A], [B]]), tmp_path / "next.csv"
    columns = {"input": "target"}
    state = session(pool, columns=columns)
    write_sheet(state, sheet, state.unlabeled, [2, 1])
    state = session(pool, [fill(sheet, ["a"])], columns=columns)
    assert (labels(state), left(state)) == ({A: ("a",)}, [B])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["input", "label"], [A, "a"]], "no column 'target'"),
        ([["input", "target"], ["", "a"]], "line 2: 'input' is empty"),
        ([["input", "target"], [A, "#NAME?"]], "line 2: the label is the formula error"),
    ],
)
def test_labels_that_cannot_be_used_are_not_dropped(tmp_path, rows, message):
    pool = save(tmp_path / "pool.csv", [["input"], [A]])
    with pytest.raises(DataError, match=message):
        session(pool, [save(tmp_path / "done.csv", rows)])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("shown", ["#N/A", "#VALUE!", "#REF!", "#ERROR!", "Err:509"])
def test_a_failed_formula_is_no_label_in_a_sheet_or_in_the_pool(tmp_path, suffix, shown):
    pool = save(tmp_path / "pool.csv", [["input"], [A], [B]])
    done = save(tmp_path / f"done.{suffix}", [["input", "target"], [A, f"It shows {shown}"], [B, shown]])
    for files in ((pool, [done]), (done, [])):
        with pytest.raises(DataError, match=f" 3: the label is the formula error {shown}"):
            session(*files)


def test_only_a_corpus_may_have_labels_without_text_and_only_a_few(tmp_path, state_of, caplog):
    rows = [["input", "target"], [A, "a"], ["", "b"], *([f"{B} {n}", "c"] for n in range(8))]
    corpus = save(tmp_path / "corpus.csv", rows)
    assert len(session(corpus, [corpus]).labeled) == 9
    assert "line 3 has no text to label" in caplog.text
    for files in ((save(corpus, rows[:-1]), []), (None, [corpus])):
        with pytest.raises(DataError, match="line 3: 'input' is empty"):
            session(*files)
    with pytest.raises(DataError, match="line 3: 'input' is empty"):
        state_of([(1, A)], [(1, A, "a"), (2, "", "b"), *[(1, A, "a")] * 20])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "json"])
def test_a_row_with_an_empty_input_and_another_column_comes_back(tmp_path, suffix):
    pool = [{"instruction": "Name a fruit"}, {"instruction": "Translate", "input": "Tür"}]
    options = {"task": None, "prompt": "{instruction} {input}"}
    session(pool, **options).select(2, output=(sheet := tmp_path / f"1.{suffix}"))
    if suffix == "json":
        tasks = [
            task | {"annotations": [annotation(1, target=["x"])]} for task in json.loads(sheet.read_bytes())
        ]
        sheet = export(tasks, "csv", tmp_path / "export")
    else:
        fill(sheet, "xx")
    for later in (session(pool, sheet, **options), session(None, sheet, **options)):
        assert (labels(later), left(later)) == ({"": ("x",), "Tür": ("x",)}, [])
