"""Resuming, `verify --against` and `compare` agree on what the same experiment is, key by key."""

import json
import shutil
from dataclasses import replace

import pytest

from al4nlg import Study
from paper_figures.compare import Studies
from paper_figures.results import read_results
from repro.run import preparation
from repro.settings import Binds, StudySettings
from tests.support.tiny_models import tiny_t5
from tests.support.workbench import Workbench, al4nlg

pytestmark = pytest.mark.slow

MINE = "def pick(state, n):\n    return state.lowest([len(prompt.body) for prompt in state.unlabeled], n)\n"
STRATEGIES = ["idds", "mc_dropout", "mine.py:pick"]
BASE = {"strategies": STRATEGIES, "schedule": [2, 2], "pool_size": 8, "test_size": 4, "analysis_batch": 2}

# Whether resuming refuses a change, whether `verify --against` does, and whether `compare` names it.
SAME = (False, False, False)
OTHER_VERDICTS = (False, False, True)
OTHER_ROUNDING = (True, False, True)
OTHER = (True, True, True)

CHANGES = {
    "name": ("renamed", SAME),
    "needs_gpu": (True, SAME),
    "model": ("other", OTHER),
    "revision": ("b" * 40, OTHER),
    "engine": ("reference", OTHER_ROUNDING),
    "precision": ("bf16", OTHER_ROUNDING),
    "batch_tokens": (999, SAME),
    "strategies": (["random", *STRATEGIES[1:]], SAME),
    "variants": ([{"name": "idds", "label": "idds", "idds_weight": 0.1}, *STRATEGIES[1:]], OTHER),
    "schedule": ([2, 3], OTHER),
    "warm_start": (1, OTHER),
    "repetitions": (2, OTHER_VERDICTS),
    "pool_size": (9, OTHER),
    "test_size": (5, OTHER),
    "seed": (1, OTHER),
    "epochs": (2, OTHER),
    "batch_size": (1, OTHER),
    "learning_rate": (0.01, OTHER),
    "max_grad_norm": (0.5, OTHER),
    "average_weights": (True, OTHER),
    "max_input_tokens": (100, OTHER),
    "num_beams": (2, OTHER),
    "idds_weight": (0.1, OTHER),
    "mc_passes": (3, OTHER),
    "mc_candidates": (4, OTHER),
    "analysis_batch": (3, OTHER),
    "outlier_neighbors": (2, OTHER),
    "formality_model": ("unused/here", SAME),  # see the test with G-Score
    "margin": (0.5, OTHER_VERDICTS),
    "anytime_valid": (True, OTHER_VERDICTS),
}


def workbench(folder, model):
    bench = Workbench(folder, model)
    (folder / "mine.py").write_text(MINE)
    bench.write(**BASE)
    return bench


@pytest.fixture(scope="module")
def record(tmp_path_factory, wordy_t5):
    bench = workbench(tmp_path_factory.mktemp("record"), wordy_t5)
    bench.succeeds("run")
    return bench.out


@pytest.fixture
def changed(tmp_path, wordy_t5):
    return workbench(tmp_path, wordy_t5)


def answers(bench, record):
    """The three answers for the bench's study, and all that was said."""
    copy = shutil.copytree(record, bench.folder / "resumed")
    resumed = al4nlg("run", bench.study, "--out", copy, "--device", "cpu", "--threads", 1)
    bench.succeeds("run")
    verified = al4nlg("verify", bench.out, "--against", record)
    stamp = Studies({"then": read_results(record), "now": read_results(bench.out)}).stamp
    found = (resumed.exit_code != 0, "is not the same experiment" in verified.output, ";" in stamp)
    return found, [resumed.output, verified.output, stamp]


def test_every_key_says_what_it_binds_and_is_tried_here():
    for key, field in StudySettings.model_fields.items():
        assert sum(isinstance(mark, Binds) for mark in field.metadata) == 1, key
    assert {*CHANGES, "datasets", "folder"} == set(Study.model_fields)


@pytest.mark.parametrize("key", CHANGES)
def test_a_key_of_the_study(record, changed, monkeypatch, key):
    value, expected = CHANGES[key]
    if key == "model":
        value = tiny_t5(changed.folder / value, seed=1).name
    if key == "revision":  # a folder stands in for the Hub
        fetch = preparation.fetch_checkpoint
        monkeypatch.setattr(
            preparation, "fetch_checkpoint", lambda name, at: replace(fetch(name), revision=at)
        )
    changed.write(**BASE | {"strategies" if key == "variants" else key: value})
    found, said = answers(changed, record)
    assert found == expected, said
    name = {"model": "revision", "variants": "parameters"}.get(key, key)
    assert all(name in text for text, differs in zip(said, found, strict=True) if differs), said


def test_titles_and_a_licence_bind_nothing_and_reach_the_tables(record, changed):
    names = {"title": "Our tickets", "metric_title": "Overlap", "licence": "CC0 1.0"}
    shutil.copytree(record, changed.out)
    before = changed.rounds()
    changed.write([names], **BASE)
    changed.succeeds("run")
    assert changed.rounds() == before
    assert al4nlg("verify", changed.out, "--against", record).exit_code == 0
    assert al4nlg("figures", changed.out, "table1").exit_code == 0
    assert "| Our tickets | Overlap |" in (changed.out / "figures/table1.md").read_text()
    assert "| CC0 1.0 |" in (changed.out / "figures/table1_data.md").read_text()

    assert al4nlg("rescore", changed.out, "--metric", "chrf", "--out", changed.folder / "chrf").exit_code == 0
    (dataset,) = read_results(changed.folder / "chrf").datasets
    assert (dataset.title, dataset.metric_title) == ("Our tickets", "chrF")


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": "Shorten: {input}"},
        {"metric": "bleu"},
        {"max_new_tokens": 5},
        {"language": "zh"},
        {"clean_up_spaces": False},
        {"verbatim": False},
        {"columns": {"input": "target", "target": "input"}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_key_of_a_dataset(record, changed, change):
    changed.write([change], **BASE)
    found, said = answers(changed, record)
    assert found == OTHER, said


def test_the_study_may_lie_in_another_folder_with_a_copy_of_its_model(record, changed):
    shutil.copytree(changed.model, changed.folder / "copied")
    changed.write(**BASE, model="copied")
    found, said = answers(changed, record)
    assert found == SAME, said
    assert "Accepted" in said[1]


def test_a_strategy_that_was_edited_to_pick_the_opposite_rows(record, changed):
    (changed.folder / "mine.py").write_text(MINE.replace("lowest", "highest"))
    found, said = answers(changed, record)
    assert found == OTHER, said
    assert all("the code of mine.py:pick" in text for text in said)


def test_a_key_that_concerns_no_strategy_in_common_changes_nothing(record, changed):
    changed.write(**BASE | {"strategies": ["mine.py:pick"], "idds_weight": 0.1, "mc_passes": 3})
    found, said = answers(changed, record)
    assert found == SAME, said


def test_the_model_of_g_scores_classifier(changed, tmp_path, formality_model):
    config = shutil.copytree(formality_model, tmp_path / "second") / "config.json"
    config.write_text(config.read_text() + "\n")  # a folder is known by its content
    small = BASE | {"strategies": ["random"], "datasets": [{"metric": "g_score"}], "analysis_batch": 0}
    changed.write(**small, formality_model=formality_model)
    changed.succeeds("run")
    record = changed.out.rename(tmp_path / "record")
    changed.write(**small, formality_model="second")
    found, said = answers(changed, record)
    assert found == OTHER, said
    assert all("formality_model" in text for text in said)


def test_an_older_study_json_is_compared_on_what_it_holds(record, tmp_path):
    path = shutil.copytree(record / "results", tmp_path / "older/results") / "study.json"
    older = json.loads(path.read_text())
    del older["strategy_parts"]
    for key in ("warm_start", "num_beams", "variants", "margin", "anytime_valid"):
        del older["settings"][key]
    for key in ("metric_code", "metric_parts", "language", "clean_up_spaces", "analysis_batch"):
        del older["datasets"][0][key]
    path.write_text(json.dumps(older))
    result = al4nlg("verify", record, "--against", tmp_path / "older")
    assert result.exit_code == 0, result.output

    del older["datasets"][0]["splitting"]
    path.write_text(json.dumps(older | {"settings": older["settings"] | {"num_beams": 4}}))
    said = al4nlg("verify", record, "--against", path.parents[1]).output
    assert "num_beams is 1, and 4 in the record" in said
    assert 'the word splitting (words) is "mixed", and "13a" in the record' in said


@pytest.mark.parametrize(
    ("swapped", "deleted", "said"),
    [
        (False, ["data/words"], "words's test data is"),
        (False, ["data/words", "results"], "words's data had been deleted"),
        (True, ["data/words", "results"], "words's data had been deleted"),
    ],
)
def test_data_that_was_deleted_does_not_pass_for_the_same(record, changed, swapped, deleted, said):
    changed.write([{"columns": {"input": "target", "target": "input"}}, {"name": "more"}], **BASE)
    changed.succeeds("run", "--dataset", "words")
    for name in deleted:
        shutil.rmtree(changed.out / name)
    changed.succeeds("run", "--dataset", "more", "--strategy", "idds")
    rerun, against = (record, changed.out) if swapped else (changed.out, record)
    result = al4nlg("verify", rerun, "--against", against, "--optional", "data")
    assert (result.exit_code, said in result.output) == (1, True), result.output
