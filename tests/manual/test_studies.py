"""The examples of docs/studies.md run as written, with a tiny model and made-up text."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from data_prep.spec import DatasetSpec
from repro.strategies import find_strategy
from repro.strategies.state import choose
from repro.study import DERIVED_KEYS, Study
from tests.support.fakes import ArrayLearner, state_of
from tests.support.manual import blocks, follow
from tests.support.tiny_models import sentences
from tests.support.workbench import ROOT, read_csv

PAGE = ROOT / "docs/studies.md"


def example(beginning):
    (text,) = (text for _, text in blocks(PAGE) if text.startswith(beginning))
    return text


def write_tickets():
    tickets = sentences(70, np.random.default_rng(0))
    with Path("tickets.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("Ticket", "Summary"), *zip(tickets, reversed(tickets), strict=True)])
    book = openpyxl.Workbook()
    for text in ["Ticket", *tickets]:
        book.active.append([text])
    book.save("unlabeled.xlsx")


def write_questions():
    rng = np.random.default_rng(0)
    for name, size in (("train", 40), ("test", 6)):
        questions = enumerate(sentences(size, rng, longest=12))
        rows = {f"{name}{n}": {"original": text, "disfluent": f"the cat no {text}"} for n, text in questions}
        Path(f"{name}.json").write_text(json.dumps(rows))


def column(path, name):
    return {row[name] for row in read_csv(Path("out", path))}


@pytest.mark.slow
def test_the_page_can_be_followed_from_top_to_bottom(tmp_path, wordy_t5, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write_tickets()
    write_questions()
    smaller = {
        "google/flan-t5-small": wordy_t5,
        'name = "tickets"': 'name = "tickets"\nmax_new_tokens = 4',
        "repetitions = 3\npool_size = 80": "repetitions = 1\npool_size = 80",
        "tokens = 32": "tokens = 6",
    }
    follow(PAGE, smaller)
    del sys.modules["mine"]

    assert "6 of 6 jobs are done" in capsys.readouterr().out
    assert "idds" in column("tickets/figures/fig7.csv", "strategy")

    sweep = {"doubt", "even", "progress"}
    for figure in ("verdicts", "fig1", "fig1_repetitions", "fig2", "fig3", "fig4", "fig5", "fig6"):
        assert sweep <= column(f"fluent/figures/{figure}.csv", "strategy")
    selections = read_csv(Path("out/fluent/results/selections.csv"))
    assert len({tuple(row["id"] for row in selections if row["strategy"] == label) for label in sweep}) == 3
    assert column("fluent/results/scores.csv", "metric") == {"mine.py:overlap"}
    assert column("fluent-chrf/results/scores.csv", "metric") == {"chrf"}
    assert column("comparison/compare.csv", "study") == {"fluent", "faster"}


def test_the_own_strategy_remembers_the_last_round(tmp_path):
    (tmp_path / "mine.py").write_text(example("# mine.py"))
    strategy, memory = find_strategy("mine.py:least_improved", tmp_path, {"alpha": 2}), {}
    first = state_of(ArrayLearner(log_probs=[-4.0, -3.0, -1.0]), 3, memory=memory)
    assert choose(strategy, first, 1) == ([0], [-4])
    second = state_of(ArrayLearner(log_probs=[-1.0, -2.0, -1.5]), 3, [0], memory=memory)
    assert choose(strategy, second, 1) == ([2], [-2.5])


def test_the_own_metric_and_the_library_calls_give_the_values_on_the_page(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(example("# mine.py"))
    monkeypatch.chdir(tmp_path)
    calls = [line for line in example("import al4nlg").splitlines() if line.startswith("assert ")]
    assert len(calls) == 3
    exec("\n".join(["import al4nlg", *calls]), {})


def test_every_study_key_is_documented():
    page = PAGE.read_text()
    tables = page[page.index("## The study file") : page.index("## Changing a study")]
    keys = (*Study.model_fields, *DatasetSpec.model_fields)
    assert {key for key in keys if f"`{key}`" not in tables} == set(DERIVED_KEYS)
