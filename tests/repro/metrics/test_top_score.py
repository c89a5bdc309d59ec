"""A study refuses a metric that would misjudge perfect outputs. The texts are model-written."""

import json

import pytest

from repro.run import examination
from tests.support.workbench import al4nlg

SMALL = {"strategies": ["random"], "schedule": [1], "analysis_batch": 0}
OWN = """
def errors(outputs, references, inputs): return sum(o not in r for o, r in zip(outputs, references))
def accuracy(outputs, references, inputs): return 1 - errors(outputs, references, inputs) / len(outputs)
def brevity(outputs, references, inputs): return -sum(map(len, outputs))
def strict(outputs, references, inputs): return 1 / (outputs == [r[0] for r in references])
"""


def relabel(bench, target):
    pool = bench.folder / "pool.jsonl"
    rows = [json.loads(line) | {"target": target(n)} for n, line in enumerate(pool.read_text().splitlines())]
    pool.write_text("\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("metric", ["bleu", "ibleu"])
def test_bleu_is_refused_for_targets_of_under_four_words(bench, metric):
    relabel(bench, lambda n: f"broken gate {n}")
    bench.write([{"metric": metric}], **SMALL)
    said = bench.fails("run")
    assert f"words: {metric} cannot give the references a top score. Perfect outputs get 0 of 100" in said
    assert said.endswith("Choose the metric chrf or rouge_l.\n")
    assert not list(bench.out.rglob("round-*"))


def test_a_language_that_hides_references_is_refused(bench):
    relabel(bench, lambda n: "?" if n % 2 else f"broken gate {n}")
    bench.write([{"language": "en"}], **SMALL)
    assert "Choose the metric chrf, or set the language to 'mixed'." in bench.fails("data")


def test_ibleu_is_accepted_where_the_references_copy_their_inputs(bench):
    rows = [{"input": (text := f"the gate {n} is broken"), "target": f"{text} today"} for n in range(40)]
    (bench.folder / "pool.jsonl").write_text("\n".join(map(json.dumps, rows)))
    bench.write([{"metric": "ibleu"}], **SMALL)
    assert "top score" not in bench.succeeds("data")


@pytest.mark.parametrize("name", ["errors", "accuracy", "brevity", "strict"])
def test_an_own_metric_is_refused_only_if_it_prefers_wrong_outputs(bench, name):
    (bench.folder / "mine.py").write_text(OWN)
    bench.write([{"metric": f"mine.py:{name}"}], **SMALL)
    said = bench.fails("data") if name == "errors" else bench.succeeds("data")
    assert ("higher must be better" in said) == (name == "errors")


def test_a_folder_from_before_the_check_goes_on_and_can_be_rescored(bench, monkeypatch):
    relabel(bench, lambda n: f"broken gate {n}")
    bench.write([{"metric": "bleu"}], **SMALL)
    with monkeypatch.context() as earlier:
        earlier.setattr(examination, "require_top_score", lambda *_: None)
        bench.succeeds("run")
    assert "0 of 1 jobs to do" in bench.succeeds("run")
    refused, accepted = (
        al4nlg("rescore", bench.out, "--metric", metric, "--out", bench.folder / metric)
        for metric in ("ibleu", "chrf")
    )
    assert "ibleu cannot give the references a top score" in refused.output
    assert (refused.exit_code, accepted.exit_code) == (1, 0)


def test_a_table_is_split_by_script_and_a_built_in_dataset_as_english(bench):
    relabel(bench, lambda n: "?" if n % 2 else f"broken gate {n}")
    built_in = {"name": "demo_tickets", "task": None, "pool": None}
    bench.write([{}, built_in], **SMALL)
    bench.succeeds("run")
    assert {
        (row["dataset"], row["signature"].split("|references")[0]) for row in bench.table("rounds.csv")
    } == {
        ("words", "rouge_l|tok:mixed|stemming:yes"),
        ("demo_tickets", "rouge_l|stemming:yes"),
    }


@pytest.mark.slow
def test_a_rehearsal_judges_the_metric_by_the_whole_test_set(bench):
    test = [{"input": "cat " * 30, "target": "cat"}, {"input": "dog", "target": "the dog is here"}]
    (bench.folder / "test.jsonl").write_text("\n".join(map(json.dumps, test)))
    bench.write([{"metric": "bleu", "test": "test.jsonl"}], **SMALL)
    bench.succeeds("rehearse")
    (bench.folder / "test.jsonl").write_text(json.dumps(test[0]))
    assert "cannot give the references a top score" in bench.fails("rehearse")
