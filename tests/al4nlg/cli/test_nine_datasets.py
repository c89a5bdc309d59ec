"""From archives in the upstream layouts, served on loopback, to Figure 1."""

import json

from data_prep.fetch.cache import cache_folder
from repro.models import formality
from tests.support.upstream import NINE, upstream, zipped  # noqa: F401
from tests.support.workbench import al4nlg, read_csv

OWN_TABLE_KEYS = {"task": None, "pool": None}
SMALL = {
    "strategies": ["random", "oracle", "mte"],
    "schedule": [2],
    "pool_size": 6,
    "test_size": 4,
    "analysis_batch": 0,
}


def test_seven_datasets_run_without_gyafc_and_the_other_two_later(
    bench,
    upstream,  # noqa: F811
    formality_model,
    monkeypatch,
):
    bench.write([OWN_TABLE_KEYS | {"name": name} for name in NINE], **SMALL, formality_model=formality_model)
    output = bench.succeeds("run")
    assert "GYAFC-corpus" in output.splitlines()[0]
    assert "incomplete: 21 of 27 jobs" in output.splitlines()[-1]
    assert al4nlg("figures", bench.out, "fig1").exit_code == 0
    tested = {row["dataset"]: row["p_value"] != "" for row in read_csv(bench.out / "figures/fig1.csv")}
    assert tested == {name: not name.startswith("gyafc") for name in NINE}

    before, downloads, trainings, fit = bench.rounds(), len(upstream.requests), [], formality._fit
    monkeypatch.setattr(formality, "_fit", lambda *arguments: trainings.append(fit(*arguments)))
    assert "incomplete" not in bench.succeeds("run", "--raw", upstream.raw)
    bench.succeeds("data")  # the corpus is no longer needed, and nothing is trained again
    assert before.items() <= bench.rounds().items()
    assert (len(upstream.requests), len(trainings)) == (downloads, 2)
    assert {row["dataset"]: row["metric"] for row in bench.table("scores.csv") if row["round"] == "1"} == {
        **dict.fromkeys(["mscoco", "parabank1", "parabank2"], "ibleu"),
        **dict.fromkeys(["debatesum", "tldr"], "rouge_l"),
        **dict.fromkeys(["newsqa", "mlqa"], "bleu"),
        **dict.fromkeys(["gyafc_em", "gyafc_fr"], "g_score"),
    }
    assert al4nlg("figures", bench.out, "fig1", "table1").exit_code == 0
    assert [(row["dataset"], row["pairs"]) for row in read_csv(bench.out / "figures/fig1.csv")] == [
        (name, "1") for name in NINE
    ]
    described = json.loads((bench.out / "results/study.json").read_text())["datasets"]
    assert all(0 <= dataset["formality_classifier"]["accuracy"] <= 1 for dataset in described[-2:])


def test_a_gyafc_domain_is_judged_by_the_other_one(bench, upstream, formality_model, monkeypatch):  # noqa: F811
    taught, train = [], formality.train_classifier
    monkeypatch.setattr(
        formality, "train_classifier", lambda base, **given: taught.append(given) or train(base, **given)
    )
    bench.write([OWN_TABLE_KEYS | {"name": "gyafc_em"}], **SMALL, formality_model=formality_model)
    bench.succeeds("data", "--raw", upstream.raw)
    other = (bench.out / "data/gyafc_fr/train.jsonl").read_text().splitlines()
    assert taught[0]["informal"] == [json.loads(line)["input"] for line in other]


def test_members_takes_a_part_of_a_release(bench, upstream):  # noqa: F811
    dev = {"name": "mlqa", "members": ["dev-context-en-question-en.json"]}
    bench.write([OWN_TABLE_KEYS | dev], **SMALL)
    bench.succeeds("data")
    record = json.loads((bench.out / "data/mlqa/record.json").read_text())
    assert (record["rows_read"], record["train"], record["split"], record["upstream"]) == (
        10,
        6,
        "ours",
        False,
    )
    bench.write([OWN_TABLE_KEYS | dev | {"members": ["dev.json"]}], **SMALL)
    assert "the `members` of 'mlqa' are test-context" in bench.fails("data")


def test_a_dead_address_does_not_keep_the_other_datasets_from_running(bench, upstream):  # noqa: F811
    del upstream.files["mlqa/MLQA_V1.zip"]
    bench.write([OWN_TABLE_KEYS | {"name": name} for name in ("mlqa", "tldr")], **SMALL)
    assert "mlqa/MLQA_V1.zip and pass --raw" in bench.fails("run")
    assert {row["dataset"] for row in bench.table("scores.csv")} == {"tldr"}
    assert "mlqa/MLQA_V1.zip and pass --raw" in bench.fails("data")


def test_a_wrong_download_stops_no_command_for_the_other_datasets(bench, upstream):  # noqa: F811
    file = "parabank2/parabank-2.0.zip"
    upstream.files[file] = zipped({"README": "We have moved."})
    datasets = [OWN_TABLE_KEYS | {"name": name} for name in ("parabank2", "tldr")]
    bench.write(datasets, **SMALL | {"strategies": ["random"]})
    remedy = f"Delete {cache_folder() / 'raw' / file} to have it downloaded again"
    assert remedy in bench.fails("run")
    assert {row["dataset"] for row in bench.table("scores.csv")} == {"tldr"}
    assert remedy in bench.succeeds("doctor")  # a failure would stop `make reproduce`
    assert remedy in bench.succeeds("plan")
    assert upstream.requests.count(file) == 1
