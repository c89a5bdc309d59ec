import pytest

from repro.errors import StrategyError
from repro.strategies import find_strategy
from repro.user_code import source_digest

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
        digests.add(source_digest("mine.py:pick", tmp_path))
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
    assert source_digest("mine.py:pick", tmp_path) == released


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
        find_strategy("mine.py:pick", tmp_path)
