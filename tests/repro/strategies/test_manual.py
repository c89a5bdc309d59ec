"""docs/strategies.md says what the code does."""

import inspect
import re

import pytest

from repro.strategies import BUILT_IN, REGISTRY
from repro.study import load_study
from tests.support.manual import blocks
from tests.support.workbench import ROOT

PAGE = ROOT / "docs/strategies.md"


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_strategy_is_listed_with_its_parameters(name):
    page = PAGE.read_text()
    assert f"\n| `{name}` |" in page
    listed = dict(re.findall(rf"^\| `(\w+)` \| [`\w, ]*`{name}`[`\w, ]* \| (.*?) \|", page, re.MULTILINE))
    parameters = list(inspect.signature(REGISTRY[name].function).parameters.values())[2:]
    assert {key: "none" if text.startswith("the study's") else text for key, text in listed.items()} == {
        parameter.name: str(parameter.default).lower() for parameter in parameters
    }


def test_the_example_gives_its_labels(tmp_path):
    (tmp_path / "study.toml").write_text(dict(blocks(PAGE))["toml"])
    assert load_study(tmp_path / "study.toml").strategies == ("random", "narrow", "mostly diversity")
