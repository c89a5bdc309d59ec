"""The manual's examples run as written, with a tiny model in place of the real one."""

import csv
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from data_prep.spec import DatasetSpec
from paper_figures.claims import CLAIMS, judge_claims
from paper_figures.results import read_results
from paper_figures.stats.reruns import compare_runs
from repro.study import Study
from tests.commands.workbench import ROOT, al4nlg, read_csv
from tests.tiny_models import sentences

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def fill_in(sheet):
    book = openpyxl.load_workbook(sheet)
    header, *rows = book.active.iter_rows()
    assert header[-1].value == "target"
    for row in rows:
        row[-1].value = "the cat sits"
    book.save(sheet)


def test_the_examples_for_own_data_and_the_library(tmp_path, wordy_t5, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/typical.py", tmp_path)
    tickets = sentences(70, np.random.default_rng(0))
    with Path("tickets.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("Ticket", "Summary"), *zip(tickets, reversed(tickets), strict=True)])
    book = openpyxl.Workbook()
    for text in ["Ticket", *tickets]:
        book.active.append([text])
    book.save("unlabelled.xlsx")

    for language, text in [*blocks(ROOT / "docs/own-data.md"), *blocks(ROOT / "docs/library.md")]:
        text = text.replace("google/flan-t5-small", wordy_t5)
        if named := re.match(r"# (\S+)\n", text):
            Path(named[1]).write_text(text + "max_new_tokens = 4\n" * (language == "toml"))
        elif language == "python":
            exec(text, {})
        else:
            for command in text.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(command)
                result = al4nlg(*arguments)
                assert (program, result.exit_code) == ("al4nlg", 0), result.output
                if arguments[0] == "select":
                    fill_in(arguments[arguments.index("--output") + 1])

    assert "6 of 6 jobs are done" in capsys.readouterr().out
    assert Path("my-summarizer/config.json").is_file()
    for figure in ("fig1", "fig1_repetitions", "fig2", "fig3", "fig4", "fig5", "fig6", "fig7"):
        assert "typical.py:typical" in {
            row["strategy"] for row in read_csv(Path(f"out/tickets/figures/{figure}.csv"))
        }


def test_every_study_key_is_documented():
    page = (ROOT / "docs/study-file.md").read_text()
    assert [key for key in (*Study.model_fields, *DatasetSpec.model_fields) if f"`{key}`" not in page] == [
        "folder"
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_rules_in_the_manual_are_those_that_are_applied():
    page = (ROOT / "docs/claims.md").read_text()
    documented = re.findall(r"^\| \d \| (.*) \| (.*) \|$", page, re.MULTILINE)
    assert documented == [(claim.text, claim.rule) for claim in CLAIMS]


def test_the_verdicts_in_the_manual_are_those_of_the_whole_pilot():
    pilot = read_results(ROOT / "results/pilot")
    page = (ROOT / "docs/pilot.md").read_text()
    documented = re.findall(r"^\| \d \| (.*) \| (.*) \| .* \|$", page, re.MULTILINE)
    assert documented == [(claim.text, finding.verdict) for claim, finding in judge_claims(pilot)]
    assert not pilot.shortfall


def test_the_pilot_can_judge_any_job_on_the_dataset_that_the_guide_reruns():
    pilot = read_results(ROOT / "results/pilot")
    guide = (ROOT / "docs/reviewing.md").read_text()
    (dataset,) = re.findall(r'make reproduce STUDY=pilot ARGS="--dataset (\w+)', guide)
    jobs = pilot.scores[pilot.scores["dataset"] == dataset].groupby(["strategy", "repetition"])
    comparisons = [each for _, job in jobs for each in compare_runs(replace(pilot, scores=job), pilot)]
    assert len(comparisons) == 60
    assert [each for each in comparisons if not each.is_telling] == []
