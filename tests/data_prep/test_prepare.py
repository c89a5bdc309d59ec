import json
import shutil

import pytest

from data_prep import prepare
from data_prep.corpora import CORPORA
from data_prep.corpora.corpus import Corpus, single_file
from data_prep.corpora.rows import CorpusRow, plain_example
from data_prep.errors import DataError
from data_prep.fetch.cache import cache_folder
from data_prep.prepared import load_prepared, read_dataset_record
from data_prep.spec import DatasetSpec
from data_prep.tasks import TASKS
from tests.support.table_files import save
from tests.support.upstream import lines, squad, write_releases


def table(numbers):
    return lines(
        json.dumps({"id": n % 100, "input": f"text {n}", "target": f"t {n}", "b": "c"}) for n in numbers
    )


@pytest.mark.parametrize(("name", "pool"), [("demo", 370), ("demo_tickets", 130)])
def test_the_demo_sets_need_neither_server_nor_filter(name, pool, make, upstream):
    data = make(name, test_size=50, scorer=None)
    assert (data.record.test, data.record.upstream, upstream.requests) == (50, False, [])
    assert data.record.train == pool


def test_the_split_is_the_same_on_every_stack(make):
    assert [example.id for example in make("mscoco", test_size=3).test] == ["13:0-2", "0:0-2", "32:0-2"]


def test_a_prepared_folder_needs_no_source(make, upstream, tmp_path):
    data = make("mscoco", into="data")
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "data").iterdir()}
    shutil.rmtree(cache_folder())
    assert make("mscoco", into="data", scorer=None, prompt="{input}", metric="bleu", max_new_tokens=5) == data
    assert written == {path: path.stat().st_mtime_ns for path in (tmp_path / "data").iterdir()}
    assert len(upstream.requests) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test_size": 5}, "`test_size` was 10 and is now 5"),
        ({"filter": False}, "`filter` was true and is now false"),
        ({"max_pairs": 20}, "`max_pairs` was 50000 and is now 20"),
        ({"files": [__file__]}, "`files` was not set and is now set"),
        ({"pool": __file__, "task": "paraphrase"}, '`pool` was not set and is now "a file"'),
    ],
)
def test_a_changed_setting_is_named(change, message, make):
    data = make("parabank1", into="data")
    with pytest.raises(DataError, match=message):
        make("parabank1", into="data", **change)
    assert make("parabank1", into="data") == data


def test_a_changed_list_of_ids_is_named(make, write):
    make("mscoco", into="data", kept_ids=write("ids", "1:0-2\n2:0-2\n"))
    with pytest.raises(DataError, match="lists other pairs"):
        make("mscoco", into="data", kept_ids=write("ids", "1:0-2\n3:0-2\n"))
    with pytest.raises(DataError, match="`kept_ids` was set"):
        make("mscoco", into="data")


def test_files_count_by_content_not_by_place(make, write):
    a, b = write("a.json", squad(range(4))), write("b.json", squad(range(4, 8)))
    data = make("mlqa", into="data", files=[a, b])
    assert make("mlqa", into="data", files=[b, write("moved/c.json", a.read_bytes())]) == data
    with pytest.raises(DataError, match=r"b\.json is left out"):
        make("mlqa", into="data", files=[a])
    with pytest.raises(DataError, match=r"a\.json is new or has other content"):
        make("mlqa", into="data", files=[write("a.json", squad(range(3))), b])


def test_a_changed_file_under_raw_is_named(make, write, tmp_path):
    make("parabank1", into="data", raw=write("raw/parabank.5m.tsv", "a\tb\nc\td\n").parent, filter=False)
    with pytest.raises(DataError, match=r"parabank\.5m\.tsv has other content"):
        make("parabank1", into="data", raw=write("raw/parabank.5m.tsv", "a\tb\ne\tf\n").parent, filter=False)


def test_a_table_with_its_own_test_set(make, write):
    pool, test = write("pool.jsonl", table(range(20))), write("test.jsonl", table([19, 100, 101]))
    settings = {"into": "data", "task": "summarization", "pool": pool, "test": test}
    data = make("$a/b c", **settings)
    assert {example.input for example in data.test} == {"text 19", "text 100", "text 101"}
    assert (data.record.train, data.record.dropped) == (19, {"overlaps the test set": 1})
    assert make("$a/b c", **settings | {"pool": pool.rename(pool.with_name("moved.jsonl"))}) == data
    write("pool.jsonl", table(range(21)))
    with pytest.raises(DataError, match=r"pool\.jsonl has other content"):
        make("$a/b c", **settings)
    with pytest.raises(DataError, match="`columns` was"):
        make("$a/b c", **settings, columns={"target": ("target", "b")})


def test_a_pool_that_gives_the_same_examples_goes_on(make, tmp_path):
    rows = [[f"text {n // 2}", f"t {n}"] for n in range(40)]
    keys = {"into": "data", "task": "summarization"}
    data = make("mine", pool=save(tmp_path / "pool.csv", [["input", "target"], *rows]), **keys)
    edited = save(tmp_path / "pool.csv", [["input", "target"], *rows[1:]])
    with pytest.raises(DataError, match="Undo the change"):
        make("mine", pool=edited, **keys)
    put_back = save(tmp_path / "pool.csv", [["Input", "Target"], *rows[::-1]])
    assert make("mine", pool=put_back, **keys) == data
    halves = [save(tmp_path / f"{n}.xlsx", [["text", "target"], *rows[n::2]]) for n in (0, 1)]
    assert make("mine", pool=halves, columns={"input": "text"}, **keys) == data


def test_data_from_an_edit_that_was_undone_is_replaced(make, write, tmp_path):
    keys = {"task": "summarization", "pool": write("pool.jsonl", table(range(20)))}
    original = make("mine", **keys).record
    make("mine", into="data", task="summarization", pool=write("edited.jsonl", table(range(21))))
    spec, folder = DatasetSpec(name="mine", **keys), tmp_path / "data"
    record = prepare.prepare(
        spec, folder, test_size=10, raw=None, score_clusters=None, recorded=original.sha256
    )
    assert record == original


def test_a_file_of_references_counts_as_a_source(make, write):
    keys = {
        "into": "data",
        "task": "summarization",
        "pool": write("p.src", lines(f"text {n}" for n in range(20))),
    }
    write("p.ref0", "x\n" * 20)
    make("mine", **keys)
    write("p.ref0", "y\n" * 20)
    with pytest.raises(DataError, match=r"p\.ref0 has other content"):
        make("mine", **keys)


def test_a_new_corpus_needs_only_its_own_declaration(make, monkeypatch, write):
    def read(members, tally):
        for line in members[0].text_lines():
            tally.read += 1
            yield CorpusRow(plain_example(*line.split("|")))

    releases = (single_file("new.txt", "http://127.0.0.1/new.txt"),)
    corpus = Corpus("new", "New", TASKS["summarization"], "MIT", "lines", releases=releases, read=read)
    monkeypatch.setitem(CORPORA, "new", corpus)
    raw = write("raw/new.txt", lines(f"text {n}|t {n}" for n in range(30))).parent
    assert make("new", raw=raw).record.train == 20


def test_a_few_incomplete_rows_are_left_out_and_counted(make, tmp_path, caplog):
    rows = [["input", "target"], *([f"text {n}", "t"] for n in range(20)), [" ", "t"], ["text", ""]]
    record = make("mine", task="summarization", pool=save(tmp_path / "t.csv", rows)).record
    assert (record.kept, record.dropped) == (20, {"empty input or target": 2})
    assert "line 22: 'input' is empty. 2 of 22 rows" in caplog.text
    with pytest.raises(DataError, match="3 of 23 rows lack an input or a target"):
        make("mine", task="summarization", pool=save(tmp_path / "t.csv", [*rows, ["more", ""]]))


def test_an_empty_side_is_an_error_and_leaves_no_record(make, write, tmp_path):
    one = write("one.jsonl", table([1]))
    with pytest.raises(DataError, match="empty test set"):
        make("mine", into="data", task="summarization", pool=one)
    with pytest.raises(DataError, match=r"empty pool .*overlaps the test set"):
        make("mine", into="data", task="summarization", pool=one, test=one)
    assert read_dataset_record(tmp_path / "data") is None


@pytest.mark.parametrize("file", ["train.jsonl", "test.jsonl", "kept_ids.txt", "record.json"])
def test_a_deleted_file_is_made_again(file, make, tmp_path):
    make("parabank2", into="data")
    content = (tmp_path / "data" / file).read_bytes()
    (tmp_path / "data" / file).unlink()
    if file.endswith(".jsonl"):
        shutil.rmtree(cache_folder())  # the folder's kept ids stand in for the filter
    make("parabank2", into="data", scorer=None)
    assert (tmp_path / "data" / file).read_bytes() == content


def test_a_deleted_file_is_not_replaced_by_other_examples(make, write, tmp_path):
    make("mlqa", into="data", raw=write_releases(tmp_path / "raw", "mlqa"))
    (tmp_path / "data/train.jsonl").unlink()
    for n, split in enumerate(["dev", "test"]):
        write(f"other/{split}-context-en-question-en.json", squad([n]))
    with pytest.raises(DataError, match="other examples than it held"):
        make("mlqa", into="data", raw=tmp_path / "other")
    assert not (tmp_path / "data/train.jsonl").exists()


def test_a_stop_before_the_record_binds_nothing(make, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(prepare, "write_text", stop)
        with pytest.raises(KeyboardInterrupt):
            make("mlqa", into="data")
    assert make("mlqa", into="data", test_size=4).record.test == 4


@pytest.mark.parametrize(("file", "message"), [("test.jsonl", "has changed"), ("record.json", "is damaged")])
def test_loading_names_a_changed_file(file, message, make, write, tmp_path):
    make("mlqa", into="data")
    write(f"data/{file}", "{}\n")
    with pytest.raises(DataError, match=f"{file} {message}"):
        load_prepared(tmp_path / "data")
