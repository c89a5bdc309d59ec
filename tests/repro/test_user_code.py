import os
import subprocess
import sys

import pytest

from repro.errors import StrategyError
from repro.strategies import find_strategy
from repro.user_code import STRATEGY, function_digest, source_digest

PICK = "def pick(state, n):\n    return helper(n)\n"


@pytest.mark.parametrize(
    ("source", "matters"),
    [
        (PICK + "def helper(n): return X", True),
        (PICK + "K = X\nhelper = lambda n: K", True),
        (PICK + "K = {}\nK['k'] = X\nhelper = K.get", True),
        ("if True:\n    def pick(state, n): return X", True),
        (PICK + "def unrelated(): return X", False),
        (PICK + "UNRELATED = X", False),
        (PICK + "# X", False),
        (PICK + "if __name__ == '__main__':\n    print(X)", False),
    ],
)
def test_a_strategys_hash_follows_just_what_it_depends_on(tmp_path, source, matters):
    digests = set()
    for value in "12":
        (tmp_path / "mine.py").write_text(source.replace("X", value))
        digests.add(source_digest("mine.py:pick", tmp_path, STRATEGY))
    assert len(digests) == 1 + matters


RELEASED = {  # the hashes that the first release stored in its records
    "def pick(state, n):\n    return list(range(n))\n": "7015082e5beabd97",
    "import math\nK = 2\nUNUSED = 3\ndef half(n): return math.ceil(n / K)\n"
    'def pick(state, n, k=K):\n    """Doc."""\n    return [half(n)]\n': "be97f4fde51392f0",
    "class Pick:\n    def __call__(self, state, n): return [0]\npick = Pick()\n": "95e73954cc7b4c33",
    "from elsewhere_for_hashing import pick\n": "e8eb7f90c039e215",
}


@pytest.mark.parametrize(("source", "released"), RELEASED.items())
def test_hashes_equal_those_in_released_records(tmp_path, source, released):
    (tmp_path / "elsewhere_for_hashing.py").write_text(PICK + "def helper(n): return [n]\n")
    (tmp_path / "mine.py").write_text(source)
    assert source_digest("mine.py:pick", tmp_path, STRATEGY) == released


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "No such file"),
        ("def other(state, n): pass", "has no attribute 'pick'"),
        ("def pick(state): pass", "too many positional arguments"),
        ("def pick(state, n) pass", "line 1"),
        ("import not_installed", "No module named 'not_installed'"),
    ],
)
def test_a_strategy_that_cannot_be_loaded_is_named_with_the_cause(tmp_path, source, cause):
    if source:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(StrategyError, match=f"the strategy mine.py:pick cannot be loaded .*{cause}"):
        find_strategy("mine.py:pick", tmp_path, {})


PARTIAL = "from functools import partial\nimport numpy as np\ndef f(state, n, k): return k\n"


def defined(source):
    """As in a notebook: the code has no file."""
    names = {"__name__": "notebook"}
    exec(source, names)
    return names["pick"]


@pytest.mark.parametrize(
    ("source", "matters"),
    [
        ("pick = lambda state, n: X", True),
        ("def pick(state, n, k=X): return k", True),
        ("def pick(state, n, *, k=X): return k", True),
        ("K = (0, X)\ndef pick(state, n): return [K for _ in range(n)]", True),
        (PICK + "def helper(n): return helper(n - 1) if n else X", True),
        (PICK + "from functools import cache\n@cache\ndef helper(n): return X", True),
        (PICK + "class helper:\n    def __init__(self, n): self.k = X", True),
        (PICK + "class Base:\n    k = X\nclass helper(Base): pass", True),
        ("def make(k):\n    return lambda state, n: k\npick = make(X)", True),
        (PARTIAL + "pick = partial(f, k=X)", True),
        (PARTIAL + "pick = partial(f, k={'weights': [0, X]})", True),
        (PARTIAL + "pick = partial(f, k=np.full(2000, 0) + X * (np.arange(2000) == 999))", True),
        ("class P:\n    def __call__(self, state, n): return X\npick = P()", True),
        ("class P:\n    def run(self, state, n): return self.k\np = P()\np.k = X\npick = p.run", True),
        ("CONFIG = {'alpha': X}\ndef pick(state, n): return CONFIG['alpha']", True),
        ("words = {'a', X}\ndef pick(state, n): return words", True),
        ("def make(k):\n    return lambda state, n: k\npick = make([0, X])", True),
        ("def pick(state, n, k=[X]): return k", True),
        ("import numpy as np\nk = np.array([None, X])\ndef pick(state, n): return k", True),
        ("class P:\n    def __call__(self, state, n): return self.k\npick = P()\npick.k = [X]", True),
        ("k = [X]\nk.append(k)\ndef pick(state, n): return k", True),
        (PICK + "def unrelated(): return X", False),
        ("# X\n" + PICK, False),
        ("if X == 1: pass\n" + PICK, False),
        ("seed = X\ndef pick(state, n): return state.seed", False),
    ],
)
def test_a_python_functions_hash_follows_just_what_it_depends_on(source, matters):
    digests = [function_digest(defined(source.replace("X", value))) for value in "112"]
    assert digests[0] == digests[1]
    assert (digests[0] != digests[2]) == matters


def test_running_a_function_leaves_its_hash():
    pick = defined("k = [1]\ndef pick(state, n):\n    return sum(i * k[0] for i in range(n))")
    before = function_digest(pick)
    for n in range(100):  # enough for the interpreter to specialize the code
        pick(None, n)
    assert function_digest(pick) == before


@pytest.mark.slow
def test_another_process_gets_the_same_hash():
    program = (
        "from repro.user_code import function_digest\n"
        "marker = object()\n"
        "print(function_digest(lambda state, n: marker or n in {'a', 'b', 'c', 'd'}))"
    )
    digests = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(digests) == 1
