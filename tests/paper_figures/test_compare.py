"""Several studies in one figure and one table."""

import json

import pandas as pd
import pytest

from paper_figures import compare
from paper_figures.plots.curves import curve_notes
from paper_figures.plots.style import render
from paper_figures.results import read_results
from tests.support.made_up import NINE, ONE, RECORD, planted, read_csv, scores_alone
from tests.support.workbench import al4nlg

PAIR = ("random", "mte")


@pytest.fixture
def figures(monkeypatch):
    drawn = []
    monkeypatch.setattr(compare, "render", lambda figure: drawn.append(figure) or render(figure))
    return drawn


def study(out, datasets=ONE, strategies=PAIR, **changes):
    return planted(out, datasets=datasets, strategies=strategies, **changes)


@pytest.mark.slow
def test_two_learning_rates_share_their_axes_and_one_table(tmp_path, figures):
    slow = study(tmp_path / "slow/out", learning_rate=5e-5)
    fast = study(tmp_path / "fast/out", learning_rate=1e-3, curve=(0, 15, 20), effects={"mte": 1})
    result = al4nlg("compare", slow, fast, "--out", tmp_path / "both")
    assert result.exit_code == 0, result.output
    assert {path.suffix for path in tmp_path.glob("both/compare.*")} == {
        ".csv",
        ".md",
        ".pdf",
        ".png",
        ".tex",
    }
    rows = read_csv(tmp_path / "both/compare.csv")
    assert [
        (r["study"], r["strategy"], r["labeled"], round(float(r["score"])), r["outcome"]) for r in rows
    ] == [
        ("slow/out", "random", "80", 30, ""),
        ("slow/out", "mte", "80", 30, "worse"),
        ("fast/out", "random", "40", 40, ""),
        ("fast/out", "mte", "40", 41, "better"),
    ]
    assert (
        "fast/out: model no/model; schedule 2 x 20; learning\\_rate 0.001."
        in (tmp_path / "both/compare.md").read_text()
    )
    left, right = figures[0].axes
    assert (left.get_xlim(), left.get_ylim()) == (right.get_xlim(), right.get_ylim())
    drawn = [y for axes in (left, right) for line in axes.lines for y in line.get_ydata()]
    assert drawn == pytest.approx(
        [float(row["mean"]) for row in read_csv(tmp_path / "both/compare_curves.csv")]
    )


@pytest.mark.slow
def test_studies_that_share_little_are_drawn_with_a_warning(tmp_path, figures):
    first = study(tmp_path / "first", {"mlqa": NINE["mlqa"], "tldr": NINE["tldr"]}, ("random",))
    rescored = study(
        tmp_path / "rescored", {"mlqa": ("MLQA", "question_generation", "chrf")}, ("random",), curve=(0, 50)
    )
    edited(first, record=RECORD | {"sha256": RECORD["sha256"] | {"test.jsonl": "other"}})
    unrun = study(tmp_path / "unrun", strategies=("random",), done=lambda *_: False)
    compare.compare([first, rescored, unrun, scores_alone(study(tmp_path / "bare"))], tmp_path)
    table = (tmp_path / "compare.md").read_text()
    assert all(
        text in table for text in ("different test sets for MLQA", "unrun: Incomplete", "bare: no study.json")
    )
    assert [axes.get_ylabel() for axes in figures[0].axes] == ["ROUGE-L", "BLEU", "chrF", "", "BLEU"]
    assert figures[0].axes[1].get_ylim()[1] < 40 < figures[0].axes[2].get_ylim()[1]


def edited(out, **keys):
    path = out / "results/study.json"
    recorded = json.loads(path.read_text())
    recorded["datasets"][0] |= keys
    path.write_text(json.dumps(recorded))
    return out


def described(*folders):
    return compare.Studies({folder.name: read_results(folder) for folder in folders})


def test_another_prompt_decoding_or_parameter_is_named(tmp_path):
    plain = edited(study(tmp_path / "a"), prompt="Ask: {input}")  # it has no key that older files lack
    tuned = study(tmp_path / "b", num_beams=4, variants={"mte": {"name": "mte", "parameters": {"k": 2}}})
    studies = described(plain, edited(tuned, prompt="Ask:\n{input}", clean_up_spaces=False))
    assert studies.stamp.splitlines() == [
        "a: model no/model; num_beams 1; mlqa's prompt 'Ask: {input}'; "
        "mlqa's clean_up_spaces true; mte's parameters none.",
        "b: model no/model; num_beams 4; mlqa's prompt 'Ask:\\n{input}'; "
        "mlqa's clean_up_spaces false; mte's parameters k=2.",
    ]
    assert not studies.shortfall


@pytest.mark.parametrize(
    ("first", "second", "warns"),
    [
        ({"metric_code": "1"}, {"metric_code": "2"}, True),
        ({}, {"splitting": "zh"}, True),
        ({}, {"splitting": "13a"}, False),
        ({"metric": "chrf"}, {"metric": "chrf", "splitting": "zh"}, False),
    ],
)
def test_one_name_for_two_metrics_gets_a_warning(tmp_path, first, second, warns):
    studies = described(edited(study(tmp_path / "a"), **first), edited(study(tmp_path / "b"), **second))
    assert ("with different code or word splitting" in studies.shortfall) == warns


def test_one_study_is_no_comparison_and_two_are_no_source(tmp_path):
    first, second = study(tmp_path / "a"), study(tmp_path / "b c")
    for folders in ([first], [first, second / "../a"]):
        assert "two or more different" in al4nlg("compare", *folders, "--out", tmp_path / "out").output
    result = al4nlg("figures", tmp_path / "out", "--from", first, "--from", second)
    assert (result.exit_code, f"al4nlg compare {first} '{second}' --out" in result.output) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("sizes", "words"),
    [((5, 5), "bootstrap bands."), ((2, 9), "A panel with more than 8"), ((9, 9), "Only random's 95%")],
)
def test_the_caption_says_which_bands_the_panels_have(sizes, words):
    rows = [
        (study, "d", f"{study}{n}", 0, "complete")
        for study, size in zip("ab", sizes, strict=True)
        for n in range(size)
    ]
    curves = pd.DataFrame(rows, columns=["study", "dataset", "strategy", "low", "status"])
    assert words in list(curve_notes(curves))[-1]
