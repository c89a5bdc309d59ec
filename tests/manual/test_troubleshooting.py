"""The headings of docs/troubleshooting.md are messages that a user can meet."""

import ast
import re

from tests.support.workbench import ROOT

PACKAGES = ("al4nlg", "data_prep", "paper_figures", "repro")
FROM_OTHER_PROGRAMS = [
    "The NVIDIA driver on your system is too old",
    "CUDA-capable device(s) is/are busy or unavailable",
    "Killed",
]


def our_texts():
    """The shell scripts, and every string of the packages."""
    yield from (script.read_text() for script in (ROOT / "scripts").glob("*.sh"))
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def test_each_heading_quotes_a_message():
    headings = re.findall(r"^### (.*)", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    quoted = re.findall(r"`(.*?)`", "\n".join(headings))
    texts = "\n".join(our_texts())
    unknown = [quote for quote in quoted if any(part.strip() not in texts for part in quote.split("..."))]
    assert unknown == FROM_OTHER_PROGRAMS
