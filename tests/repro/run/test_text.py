"""A study on a user's table keeps its labels whole. A built-in dataset follows the paper's recipe."""

import json
import shutil

import pytest

from repro.models.fast.learner import FastLearner
from repro.models.learner import Output
from repro.store.records import read_outputs
from tests.support.table_files import save
from tests.support.tiny_models import WORDS, tiny_gpt2
from tests.support.workbench import ROOT, al4nlg

pytestmark = pytest.mark.slow

SMALL = {"strategies": ["random"], "schedule": [4], "analysis_batch": 0, "pool_size": 4, "test_size": 2}
LABEL = "{cat} . mañana " + "dog " * 130 + "\nend"


def dataset_of(out):
    return json.loads((out / "results/study.json").read_bytes())["datasets"][0]


def write_pool(bench, label):
    save(bench.folder / "pool.jsonl", [["input", "target"], *([word, label] for word in WORDS[:12])])


def test_a_learned_label_comes_back_whole_with_no_setting(bench):
    write_pool(bench, label := "{dig} . año\nbus")  # a tiny model would miscount repeated letters
    bench.write([{"max_new_tokens": None}], **SMALL, epochs=60, learning_rate=0.01)
    bench.succeeds("run")
    (last,) = bench.rounds()
    assert set(read_outputs(last).values()) == {label}


@pytest.mark.parametrize(("given", "limit"), [(None, 228), (6, 6)])
def test_decoding_follows_the_labels_and_each_cut_output_is_marked(bench, given, limit):
    write_pool(bench, LABEL)
    bench.write([{"max_new_tokens": given}], **SMALL, epochs=10)  # it then writes on and on
    bench.succeeds("run")
    assert dataset_of(bench.out)["decoding"] == {"max_new_tokens": limit, "clean_up_spaces": False}
    record, *outputs = map(json.loads, next(iter(bench.rounds())).read_bytes().splitlines())
    assert sum(each.get("cut", False) for each in outputs) == record["outputs_at_limit"] > 0
    quoted = json.loads((bench.out / "samples.json").read_bytes())["datasets"]["words"]["tests"][0]["outputs"]
    assert quoted[-1]["text"].endswith("[cut at the output limit]")


def test_plan_times_outputs_at_the_limit_that_the_run_will_have(bench, monkeypatch):
    limits = set()

    def noting_the_limit(learner, prompts):
        limits.add(learner.settings.max_new_tokens)
        return [Output("cat", hit_limit=False)] * len(prompts)

    monkeypatch.setattr(FastLearner, "generate", noting_the_limit)
    write_pool(bench, LABEL)
    bench.write([{"max_new_tokens": None}], **SMALL)
    bench.succeeds("plan")
    assert limits == {228}


def test_labels_that_the_model_cannot_write_stop_a_study_before_its_first_round(bench):
    write_pool(bench, "{cat}")
    bench.write(**SMALL | {"model": tiny_gpt2(bench.folder / "causal").name})
    assert "cannot write 4 of 4 labels" in bench.fails("run")
    assert not list(bench.out.glob("records/**/round-*"))


def test_a_built_in_dataset_keeps_the_papers_recipe(bench):
    bench.write([{"name": "demo_tickets", "task": None, "pool": None, "max_new_tokens": None}], **SMALL)
    bench.succeeds("run")
    dataset = dataset_of(bench.out)
    assert (dataset["verbatim"], dataset["max_new_tokens"], "decoding" in dataset) == (False, 16, False)


def test_a_released_folder_goes_on_as_it_was_made_also_after_its_data_is_deleted(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/released_run", tmp_path / "copy")
    run = ["run", folder / "9228b25.toml", "--out", folder / "9228b25", "--device", "cpu", "--threads", 1]
    shutil.rmtree(folder / "9228b25/data")
    for _ in range(2):  # the second time, some records are of today
        result = al4nlg(*run)
        assert (result.exit_code, dataset_of(folder / "9228b25")["verbatim"]) == (0, False), result.output
