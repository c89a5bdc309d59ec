"""A Russian and a Chinese study, on a model that knows half of the tickets' vocabulary."""

from collections import Counter

import pytest

import al4nlg
from data_prep.examples import read_examples
from repro.store.records import RoundRecord, read_record
from tests.support.multilingual import multilingual_t5, write_tickets
from tests.support.workbench import Workbench

METRICS = {"ru": "rouge_l", "zh": "bleu"}


@pytest.mark.slow
def test_picks_find_what_the_model_does_not_know_and_scores_rise_with_labels(tmp_path):
    bench = Workbench(tmp_path, multilingual_t5(tmp_path).name)
    task = {"task": "ticket summary", "prompt": "{input}", "max_new_tokens": 14}
    datasets = [task | {"name": name, "metric": METRICS[name], "pool": f"{name}.jsonl"} for name in METRICS]
    settings = {"pool_size": 80, "test_size": 40, "analysis_batch": 0}
    settings |= {"epochs": 8, "learning_rate": 0.005}
    for name in METRICS:
        write_tickets(tmp_path / f"{name}.jsonl", name)

    bench.write(datasets, strategies=["mc_dropout", "oracle"], schedule=[8], **settings)
    assert "<unk>" not in bench.succeeds("run")
    picks = bench.table("selections.csv")
    unseen = Counter(row["strategy"] for row in picks if row["id"].startswith("new"))
    assert unseen["oracle"] == 16
    assert unseen["mc_dropout"] >= 12  # it is noisy, but chance would give 8
    # Split as English, each Chinese sample is one word, and the variance only counts equal samples.
    record = read_record(bench.out / "records/zh/mc_dropout/repetition-1/round-01.jsonl", RoundRecord)
    assert any(abs(90 * variance - round(90 * variance)) > 0.01 for variance in record.selection_scores)

    bench.write(datasets, strategies=["random"], schedule=[80], **settings)
    bench.succeeds("run")
    for name in METRICS:
        zero_shot, trained, copy = (
            float(row["score"])
            for table in ("scores.csv", "baselines.csv")
            for row in bench.table(table)
            if row["dataset"] == name
        )
        references = [example.references for example in read_examples(bench.out / f"data/{name}/test.jsonl")]
        constant = max(al4nlg.score(text * 40, references, METRICS[name]) for text in set(references))
        assert trained > 15 + max(zero_shot, copy, constant)
        assert min(zero_shot, copy, constant) > 0
        rounds = [row for row in bench.table("rounds.csv") if row["dataset"] == name]
        assert all("tok:mixed|" in row["signature"] for row in rounds)
