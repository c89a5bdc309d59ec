"""A user's function is loaded with, and bound to, the local files that it imports."""

import importlib
import sys

import pytest

from repro.user_code import STRATEGY, function_parts, load_function, source_parts

VALUE = "def value():\n    return X\n"
PICK = "def pick(state, n):\n    return value()\n"
KEYS = {"idds_weight": 0.5}


def inside(statement, result):
    return f"def pick(state, n):\n    {statement}\n    return {result}\n"


IMPORTS = {
    "a function": {"mine": "from helper import value\n" + PICK, "helper": VALUE},
    "a module": {"mine": "import helper as h\n" + inside("pass", "h.value()"), "helper": VALUE},
    "a star": {"mine": "from helper import *\n" + PICK, "helper": VALUE},
    "inside the function": {"mine": inside("import helper", "helper.value()"), "helper": VALUE},
    "through a helper": {
        "mine": "from helper import value\n" + PICK,
        "helper": "def value():\n    from deeper import K\n    return K\n",
        "deeper": "K = X",
    },
    "a package": {
        "mine": "import tools.near\n" + inside("pass", "tools.near.value()"),
        "tools/__init__": "",
        "tools/near": "from .inner.far import value",
        "tools/inner/far": VALUE,
    },
    "a module of a folder": {"mine": inside("from tools import near", "near.value()"), "tools/near": VALUE},
    "a cycle": {
        "mine": "from helper import value\n" + PICK,
        "helper": "import deeper\nvalue = lambda: deeper.K",
        "deeper": "import helper\nK = X",
    },
}
ONLY_IN_FILES = {
    "by its name": {
        "mine": "import importlib\n" + inside("pass", "importlib.import_module('helper').value()"),
        "helper": VALUE,
    },
    "back from the helper": {
        "mine": "K = X\n" + inside("import helper", "helper.K"),
        "helper": "from mine import K",
    },
}


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    forget()


def forget():
    for name in [n for n in sys.modules if n.partition(".")[0] in ("mine", "helper", "deeper", "tools")]:
        del sys.modules[name]


def write(folder, files, value=1):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.py").write_text(source.replace("X", str(value)))
    return folder


@pytest.mark.parametrize("name", ["mine.py:pick", "mine:pick"])
@pytest.mark.parametrize("way", IMPORTS | ONLY_IN_FILES)
def test_an_edit_changes_the_hashes_and_what_runs(tmp_path, way, name):
    parts = []
    for folder, value in (("a", 1), ("a", 2), ("b", 1)):
        write(tmp_path / folder, (IMPORTS | ONLY_IN_FILES)[way], value)
        assert load_function(name, tmp_path / folder, STRATEGY)(None, 1) == value
        parts.append(source_parts(name, tmp_path / folder, STRATEGY))
    assert parts[0] == parts[2] != parts[1]


@pytest.mark.parametrize("way", IMPORTS)
def test_a_function_that_is_passed_in_python_is_bound_too(tmp_path, way):
    sys.path.insert(0, str(tmp_path))
    parts = []
    for value in (1, 22, 1):
        write(tmp_path, IMPORTS[way], value)
        forget()
        importlib.invalidate_caches()
        parts.append(function_parts(importlib.import_module("mine").pick, KEYS))
    assert parts[0] == parts[2] != parts[1]


def test_two_folders_each_keep_their_own_helper(tmp_path):
    folders = (write(tmp_path / str(value), IMPORTS["inside the function"], value) for value in (1, 2))
    first, second = (load_function("mine.py:pick", folder, STRATEGY) for folder in folders)
    assert [first(None, 1), second(None, 1), first(None, 1)] == [1, 2, 1]


def test_a_folder_that_the_file_puts_on_the_path_is_local_and_a_library_is_not(tmp_path):
    extend = f"import sys\nsys.path += [{str(tmp_path / 'lib')!r}, {str(tmp_path / 'site-packages')!r}]\n"
    mine = extend + inside("import json, numpy, al4nlg, helper, deeper, absent", "1")
    write(tmp_path, {"mine": mine, "lib/helper": VALUE, "site-packages/deeper": VALUE})
    assert list(source_parts("mine.py:pick", tmp_path, STRATEGY)) == ["mine.py", "helper.py"]


@pytest.mark.parametrize(
    "addition",
    [
        {"helper": "\n# A comment.\n\nif __name__ == '__main__':\n    print(value())\n"},
        {"mine": "import deeper\ndef another(state, n):\n    return deeper.K + math.pi\n"},
    ],
)
def test_what_cannot_affect_the_function_may_change(tmp_path, addition):
    files = {"mine": "import math\nfrom helper import value\n" + PICK, "helper": VALUE, "deeper": "K = 1"}
    before = source_parts("mine.py:pick", write(tmp_path, files), STRATEGY)
    write(tmp_path, {name: files[name] + more for name, more in addition.items()})
    assert source_parts("mine.py:pick", tmp_path, STRATEGY) == before


@pytest.mark.parametrize(
    ("mine", "reads"),
    [
        (inside("pass", "state.settings.idds_weight"), True),
        (inside("import helper", "helper.weight(state)"), True),
        (inside("pass", "state.seed"), False),
    ],
)
def test_the_study_s_keys_count_for_code_that_reads_them(tmp_path, mine, reads):
    write(tmp_path, {"mine": mine, "helper": "def weight(state): return getattr(state, 'settings')"})
    sys.path.insert(0, str(tmp_path))
    assert ("idds_weight" in source_parts("mine.py:pick", tmp_path, STRATEGY, KEYS)) == reads
    assert ("idds_weight" in function_parts(importlib.import_module("mine").pick, KEYS)) == reads


def test_the_hash_is_the_same_in_every_version_of_python(tmp_path):
    """`ast.unparse` writes the loop and the lambda differently in 3.10, and the f-string in 3.12."""
    mine = inside("for a, b in state: c = lambda: f'''{a['k']:>{b}} \"é\"'''", "c")
    assert source_parts("mine.py:pick", write(tmp_path, {"mine": mine}), STRATEGY) == {
        "mine.py": "b573a5c5650141be"
    }
