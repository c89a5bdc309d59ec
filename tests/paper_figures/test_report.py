import json
from html.parser import HTMLParser

import pytest

from paper_figures import findings
from paper_figures.draw import draw
from paper_figures.report.answer import answer
from paper_figures.report.cautions import LOST_TEXT, cautions
from paper_figures.report.deviations import deviations
from paper_figures.report.page import ALT_TEXTS, Contents, report
from paper_figures.results import read_results
from paper_figures.stats.outcomes import verdict_cells
from repro.settings import StudySettings, default_of
from repro.study import PAPER_DATASETS, PAPER_TASKS, load_study
from tests.support.made_up import AWKWARD, ONE, make, planted, scores_alone, with_copy, write_csv

SCRIPT = '"><script>alert(1)</script>{{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute, tag=None):
        return [found[attribute] for name, found in self.tags if attribute in found and tag in (None, name)]


@pytest.mark.slow
def test_the_page_is_whole_in_itself_and_users_text_stays_text(tmp_path):
    make(tmp_path, {SCRIPT: (AWKWARD, "summarization", "rouge_l")}, ("random", SCRIPT), name=SCRIPT)
    quoted = {"input": f"in {SCRIPT}", "reference": f"ref {SCRIPT}"}
    test = quoted | {"outputs": [{"strategy": SCRIPT, "labeled": 60, "text": f"out {SCRIPT}"}]}
    sample = {"repetition": 1, "picks": [quoted | {"strategy": SCRIPT}], "tests": [test]}
    (tmp_path / "samples.json").write_text(json.dumps({"format": 1, "datasets": {SCRIPT: sample}}))
    draw(tmp_path, ["report"])
    page = Page(tmp_path / "report.html")
    assert page.values("id", "section") == [
        "answer",
        "training",
        "figures",
        "tables",
        "provenance",
    ]
    assert [source[:22] for source in page.values("src")] == ["data:image/png;base64,"] * 6
    assert {link.removeprefix("#") for link in page.values("href")} <= set(page.values("id"))
    assert "Figure 2 would repeat Figure 6." in page.text
    assert "Figure 7 adds Oracle, which is not part of this study." in page.text
    assert not {"script", "b", "link"} & {tag for tag, _ in page.tags}
    assert AWKWARD in page.text
    samples = Page(tmp_path / "samples.html")
    assert not {"script", "b", "link"} & {tag for tag, _ in samples.tags}
    for quote in (f"in {SCRIPT}", f"ref {SCRIPT}", f"out {SCRIPT}"):
        assert (quote in samples.text, quote in page.text) == (True, False)
    assert str(tmp_path) not in page.text


def page_of(out):
    """Without the pictures, which take most of the time."""
    results, contents = read_results(out), Contents(missing=dict.fromkeys(ALT_TEXTS, "left out"))
    contents.tables = {"baselines": findings.baselines(results)[0], "costs": findings.costs(results)[0]}
    (out / "report.html").write_bytes(report(results, contents))
    return Page(out / "report.html")


def test_only_a_study_of_the_papers_data_is_a_replication_with_all_its_claims(tmp_path):
    replication = page_of(planted(tmp_path, datasets=ONE))
    assert all(text in replication.text for text in ("replication", "not tested", "10. Some strategies"))
    assert "deviations" in replication.values("id")
    own = page_of(
        planted(
            tmp_path, datasets={"essays": ("Essays", "grammar", "chrf")}, strategies=("random", "mte", "mine")
        )
    )
    assert "4. Most of the gain" in own.text
    assert not [text for text in ("replication", "not tested", "eviations", "Core-Set") if text in own.text]


@pytest.mark.parametrize(
    "study",
    [{"datasets": ONE, "strategies": ("random", "mine")}, {"datasets": {"tldr": ("tldr", "titles", "chrf")}}],
)
def test_the_name_of_one_of_the_papers_datasets_makes_no_replication(tmp_path, study):
    text = page_of(planted(tmp_path, **study)).text
    assert not [words for words in ("replication", "not tested") if words in text]


def test_lost_text_a_large_first_batch_and_rescoring_reach_the_page(tmp_path):
    path = make(tmp_path, pool_size=300) / "results/study.json"
    study = json.loads(path.read_text())
    study["datasets"][0] |= {
        "text": {"examples": 1200, **dict.fromkeys(LOST_TEXT, 7), "targets_shortened": 1},
        "rescored_from": "chrf",
    }
    path.write_text(json.dumps(study))
    text = page_of(tmp_path).text
    assert "Of 1,200 examples, 7 have a prompt that was shortened" in text
    assert "1 has a target that was shortened" in text
    assert "7 have a target with characters that the model reads as <unk>" in text
    assert "is 100 of a pool of 300" in text
    assert "rescored with BLEU. Oracle still chose by chrF" in text


@pytest.mark.parametrize(("copy", "mostly"), [(24, False), (26, True), (40, True)])
def test_the_page_says_when_copying_brings_most_of_the_gain(tmp_path, copy, mostly):
    notes = cautions(read_results(with_copy(planted(tmp_path, datasets=ONE), mlqa=copy)))
    said = f"mostly copying. Training raises BLEU from 20.0 to 30.0, and copying the input scores {copy}"
    assert [said in note for note in notes.get("mlqa", [])] == [True] * mostly


@pytest.mark.parametrize(("self_bleu", "said"), [(90, ["is"]), (86, ["is"]), (85, ["may be"]), (50, [])])
def test_ibleus_parts_show_copying_that_its_score_hides(tmp_path, self_bleu, said):
    out = planted(tmp_path, datasets={"a": ("A", "paraphrase", "ibleu")})
    write_csv(
        out / "results/baselines.csv",
        ("dataset", "baseline", "metric", "score", "parts"),
        [("a", "copy", "ibleu", 21, "bleu=42 self_bleu=100")],
    )
    header = ("dataset", "strategy", "repetition", "round", "select_seconds", "train_seconds", "parts")
    ends = {0: "bleu=33 self_bleu=71", 4: f"bleu=41 self_bleu={self_bleu}"}
    write_csv(
        out / "results/rounds.csv", header, [("a", "random", 1, n, 0, 0, parts) for n, parts in ends.items()]
    )
    notes = " ".join(cautions(read_results(out)).get("a", []))
    assert [verb for verb in ("is", "may be") if f"The gain {verb} mostly copying" in notes] == said
    assert ("has 42.0 BLEU and the trained model 41.0" in notes) == bool(said)


def test_a_falling_curve_is_named(tmp_path):
    (note,) = cautions(read_results(planted(tmp_path, datasets=ONE, curve=(0, -1, -2))))["mlqa"]
    assert note == "Training does not help: with random's labels, BLEU goes from 20.0 to 18.0."


@pytest.mark.slow
def test_scores_alone_give_a_page_that_says_what_it_lacks(tmp_path):
    draw(scores_alone(make(tmp_path)), ["report"])
    page = Page(tmp_path / "report.html")
    assert len(page.values("src")) == 5
    assert "Figure 4 is not drawn: there is no results/batches.csv." in page.text
    assert "Unknown: these results have no study.json." in page.text


@pytest.mark.parametrize(
    ("planting", "headline"),
    [
        ({}, "No."),
        ({"effects": {"mte": 1}}, "Yes, in 1 of 4 comparisons."),
        ({"effects": {"oracle": 5}}, "No."),  # it reads the labels, so it does not count
        ({"effects": {"mte": (3, 3, 3, 2, -1)}}, "Not in 3 of 4 comparisons. For the rest, we cannot tell."),
        ({"done": lambda *run: run[1] != "mte"}, "Not in 3 of 4 comparisons. For the rest, we cannot tell."),
        ({"done": lambda *run: run[2] <= 3}, "Not so far."),
        ({"effects": {"mte": 1}, "done": lambda *run: run[2] <= 3}, "So far yes, in 1 of 4 comparisons."),
        (
            {"effects": {"mte": (5, -5, 4, -4, 0)}, "strategies": ("random", "mte")},
            "These results cannot tell.",
        ),
        ({"effects": {"mte": 1}, "repetitions": 2}, "These results cannot tell."),
        (
            {"done": lambda *run: run[1] in ("random", "mte")},
            "We cannot tell in 3 of 4 comparisons. In the rest, no.",
        ),
        ({"curve": (0, -1, -2)}, "These results cannot tell."),
        ({"strategies": ("mte", "idds")}, "These results cannot tell."),
    ],
)
def test_the_answer(tmp_path, planting, headline):
    results = read_results(planted(tmp_path, datasets=ONE, **planting))
    assert answer(results, verdict_cells(results)).headline == headline


@pytest.mark.parametrize(
    ("planting", "headline", "detail"),
    [
        ({}, "No.", "Worse than random: Core-Set, IDDS, MTE and MC Dropout."),
        ({"effects": {"mte": 1}}, "Yes, for 1 of 4 strategies.", "Better than random: MTE."),
        (
            {"effects": {("tldr", "mte"): 0.2}},
            "No. But on a single dataset yes, in 1 comparison.",
            "these beat random: MTE on Reddit TL;DR.",
        ),
        ({"done": lambda *run: run[0] != "tldr"}, "Not so far.", "on MSCOCO and MLQA. Too little has run"),
        ({"repetitions": 2}, "These results cannot tell.", "at least 3 finished repetitions."),
    ],
)
def test_with_several_datasets_the_verdict_across_them_leads(tmp_path, planting, headline, detail):
    text = page_of(planted(tmp_path, **planting)).text
    assert f"Did anything beat random across datasets? {headline}" in text
    assert text.index(detail) < text.index("Dataset by dataset\n")


def test_the_paper_preset_has_the_defaults_that_deviations_are_measured_from():
    preset, keys = load_study("paper"), set(StudySettings.model_fields) - {"name", "needs_gpu"}
    assert preset.model_dump(include=keys) == StudySettings(name="defaults").model_dump(include=keys)
    assert {spec.name: spec.resolved_task.name for spec in preset.datasets} == PAPER_TASKS


def test_each_deviation_is_named(tmp_path):
    settings = {key: default_of(key) for key in ("model", "repetitions", "pool_size", "test_size")}
    settings |= {"schedule": (20, 20, 50), "mc_candidates": 300}
    assert deviations(read_results(make(tmp_path, strategies=("random", "a.py:b"), **settings)).study) == [
        "schedule is 2 x 20, 1 x 50, where the paper has 10 x 20, 8 x 100.",
        "mc_candidates is 300, where our full grid has none.",
        f"The paper's datasets that are left out: {', '.join(n for n in PAPER_DATASETS if n != 'mlqa')}.",
        "The paper's strategies that are left out: coreset, idds, mte, mc_dropout, oracle.",
        "Strategies that the paper does not have: a.py:b.",
    ]


def test_a_parameter_of_the_papers_strategy_is_a_deviation(tmp_path):
    variants = {"idds": {"name": "idds", "parameters": {"idds_weight": 0.1}}}
    study = read_results(make(tmp_path, variants=variants)).study
    assert "The strategy idds is idds with idds_weight=0.1." in deviations(study)


def test_a_changed_prompt_of_the_papers_dataset_is_a_deviation(tmp_path):
    study = read_results(make(tmp_path)).study
    changed = study.model_copy(
        update={"datasets": [study.datasets[0].model_copy(update={"overrides": ["prompt"]})]}
    )
    (added,) = set(deviations(changed)) - set(deviations(study))
    assert "MLQA" in added
    assert "the study sets its own prompt" in added
