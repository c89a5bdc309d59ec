import subprocess
import sys
from pathlib import Path

import pytest

from data_prep.errors import DataError
from data_prep.spec import DatasetSpec
from data_prep.tables.locations import HubTable

TABLE = {"name": "mine", "task": "summarization", "pool": "pool.csv"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": " "}, "cannot be empty"),
        ({"name": "MSCoco"}, "Did you mean 'mscoco'"),
        ({"name": "tickets"}, "needs `pool` and `task`"),
        ({"name": "mine", "pool": "pool.csv"}, "needs a `task`"),
        ({"name": "mlqa", "test": "test.csv"}, "go with a `pool`"),
        ({"name": "mlqa", "columns": {"input": "text"}}, "go with a `pool`"),
        ({"name": "mlqa", "task": "paraphrase"}, "is question_generation"),
        ({"name": "mlqa", "prompt": "Ask about {context}"}, "must hold"),
        ({"name": "mlqa", "filter": False}, "`filter` applies only"),
        ({"name": "mlqa", "max_new_tokens": 0}, "greater than"),
        ({"name": "demo", "files": ["a.jsonl"]}, "takes no `files`"),
        ({"name": "mscoco", "kept_ids": "ids.txt", "filter": False}, "settles the pairs"),
        (TABLE | {"files": ["a.csv"]}, "both `pool`"),
        (TABLE | {"max_pairs": 5}, "`max_pairs` applies only"),
        (TABLE | {"prompt": ""}, "must hold"),
        (TABLE | {"pool": []}, "the list of files is empty"),
        (TABLE | {"pool": ["a.csv", 3]}, "give a path, .* not 3"),
        (TABLE | {"pool": {"path": "a.csv"}}, "give a path, "),
        (TABLE | {"pool": "http://127.0.0.1/a.csv"}, "write an address as { url ="),
        (TABLE | {"pool": {"url": "http://127.0.0.1/a.csv", "sha": "0"}}, "did you mean 'sha256'"),
        (TABLE | {"pool": {"url": "http://127.0.0.1/a.csv", "sha256": "0"}}, "64 hexadecimal digits"),
        (TABLE | {"pool": {"url": "http://127.0.0.1/get", "sha256": "0" * 64}}, "add a name"),
        (TABLE | {"pool": {"url": "a.csv", "sha256": "0" * 64}}, "must begin with https"),
        (TABLE | {"pool": {"input": 1, "target": "a.en"}}, "give a file's path"),
        ({"name": "mscoco", "kept_ids": ["a", "b"]}, "give a file's path"),
    ],
)
def test_senseless_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message) as refusal:
        DatasetSpec(**settings)
    assert "<class" not in str(refusal.value)


def test_paths_are_relative_to_the_study_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    context = {"folder": tmp_path}
    table = DatasetSpec.model_validate(TABLE | {"test": {"hub": "a/b"}}, context=context)
    copy = DatasetSpec.model_validate({"name": "tldr", "files": ["~/a", "/b", "~c d"]}, context=context)
    assert (table.pool, table.test) == (tmp_path / "pool.csv", HubTable(hub="a/b"))
    assert copy.files == (Path("/home/ada/a"), Path("/b"), tmp_path / "~c d")
    files = {"input": "a.de", "target": "~/a.en"}
    parallel = DatasetSpec.model_validate(TABLE | {"pool": [files]}, context=context).pool[0]
    assert (parallel.input, parallel.target) == (tmp_path / "a.de", (Path("/home/ada/a.en"),))
    assert DatasetSpec.model_validate_json(table.model_dump_json()) == table


def test_overrides_replace_only_what_they_name():
    task = DatasetSpec(name="tldr", metric="bleu").resolved_task
    assert (task.template, task.metric, task.max_new_tokens) == ("{input}\nTL;DR:", "bleu", 128)


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({"name": "mscoco"}, True),
        ({"name": "gyafc_em"}, False),
        ({"name": "mscoco", "filter": False}, False),
        ({"name": "parabank2", "kept_ids": "ids.txt"}, False),
        ({"name": "demo"}, False),
        (TABLE | {"name": "mscoco"}, False),
    ],
)
def test_who_runs_the_filter(settings, needed):
    assert DatasetSpec(**settings).runs_filter is needed


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"`kept_ids` names .*ids.txt, which does not exist"):
        DatasetSpec(name="mscoco", kept_ids=tmp_path / "ids.txt").check_files()
    with pytest.raises(DataError, match="is a folder"):
        DatasetSpec(**TABLE | {"pool": tmp_path}).check_files()


@pytest.mark.slow
def test_importing_loads_no_heavy_library():
    heavy = "{'numpy', 'pandas', 'pyarrow', 'requests', 'torch'}"
    code = f"import sys, data_prep.prepare; sys.exit(sorted({heavy} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
