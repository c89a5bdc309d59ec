"""A run that starts from an export gets its data, although this machine's models would choose otherwise."""

import json
import shutil
from functools import partial
from io import BytesIO
from zipfile import ZipFile

import pytest

import al4nlg as library
from data_prep.fetch.cache import cache_folder
from repro.models import bertscore, formality
from tests.support.upstream import upstream, word_overlap, zipped  # noqa: F401
from tests.support.workbench import al4nlg, read_csv

SMALL = {"strategies": ["random"], "schedule": [2], "pool_size": 6, "test_size": 4, "analysis_batch": 0}
PARABANK = "parabank2/parabank-2.0.zip"


@pytest.fixture(autouse=True)
def _loopback_only(upstream):  # noqa: F811
    """No test here can reach a real host."""


def write(bench, *datasets, **settings):
    specs = (each if isinstance(each, dict) else {"name": each} for each in datasets)
    bench.write([{"task": None, "pool": None} | spec for spec in specs], **SMALL | settings)


def hand_over(bench, monkeypatch, *options):
    """Export the run, and go on as someone else, with a new folder and an empty cache."""
    export, bench.out = bench.folder / "export", bench.folder / "volunteer"
    assert al4nlg("export", bench.folder / "out", export, *options).exit_code == 0
    monkeypatch.setenv("AL4NLG_CACHE", str(bench.folder / "other cache"))
    return export


def examples(out, dataset):
    return [(out / "data" / dataset / name).read_bytes() for name in ("train.jsonl", "test.jsonl")]


@pytest.fixture
def export(bench, monkeypatch):
    """Its filter has dropped pairs that the next machine's would keep."""

    def filter_by(score):
        monkeypatch.setattr(bertscore.BertScorer, "score_clusters", staticmethod(score))

    def stricter(clusters, pairs):
        scores = zip(clusters, word_overlap(clusters, pairs), strict=True)
        return [[f1 * ("pilot" not in cluster[0]) for f1 in some] for cluster, some in scores]

    filter_by(stricter)
    write(bench, "mscoco", "parabank2", "tldr", repetitions=2)
    bench.succeeds("run", "--repetition", 1)
    filter_by(word_overlap)
    return hand_over(bench, monkeypatch, "--with-records")


def test_later_runs_get_the_exports_data_without_the_option_or_the_export(bench, export):
    theirs = bench.folder / "out"
    bench.succeeds("data", "--dataset", "mscoco")
    assert examples(bench.out, "mscoco") != examples(theirs, "mscoco")
    start = {"start_from": export, "device": "cpu", "threads": 1}
    library.run(bench.study, bench.out, datasets=["mscoco"], repetitions=[2], **start)
    shutil.rmtree(export)
    bench.succeeds("run", "--repetition", 1)
    shutil.rmtree(bench.out / "data/mscoco")
    bench.succeeds("data")
    for dataset in ("mscoco", "parabank2", "tldr"):
        assert examples(bench.out, dataset) == examples(theirs, dataset)
    scores = read_csv(theirs / "results/scores.csv")
    assert [row for row in bench.table("scores.csv") if row["repetition"] == "1"] == scores

    write(bench, {"name": "mscoco", "max_pairs": 20})
    assert f"but `max_pairs` was not set and is now 20. Undo the change, or delete {bench.out}/start" in (
        bench.fails("data")
    )


def test_a_copy_of_an_export_goes_on_with_its_own_pairs(bench, export):
    shutil.copytree(export, bench.out)
    assert "1 of 2 jobs to do" in bench.succeeds("run", "--dataset", "tldr")
    assert "1 of 2 jobs to do" in bench.succeeds("run", "--dataset", "mscoco")
    assert examples(bench.out, "mscoco") == examples(bench.folder / "out", "mscoco")


def test_a_merge_keeps_the_pairs_of_a_dataset_that_nobody_has_run(bench, export):
    first = bench.folder / "out"
    shutil.rmtree(first / "records/mscoco")
    bench.out = first
    bench.succeeds("run", "--dataset", "tldr", "--repetition", 1)
    assert al4nlg("export", first, sent := bench.folder / "sent").exit_code == 0
    bench.out = bench.folder / "merged"
    assert al4nlg("merge", sent, "--out", bench.out).exit_code == 0
    bench.succeeds("run", "--dataset", "mscoco", "--repetition", 1)
    assert examples(bench.out, "mscoco") == examples(first, "mscoco")


def test_what_merge_would_refuse_is_refused_before_any_job(bench, export):
    output = bench.fails("doctor", "--start-from", export, "--engine", "reference")
    assert 'engine is "fast" in the first and "reference" in the second' in output
    write(bench, "mscoco", learning_rate=0.5)
    output = bench.fails("run")
    assert "learning_rate is 0.02 in the first and 0.5 in the second" in output
    ids = export / "data/mscoco/kept_ids.txt"
    assert f"`kept_ids` ({ids})" in output
    assert not bench.rounds()

    write(bench, "mscoco", strategies=["mte"], schedule=[2, 1])
    bench.succeeds("doctor")
    shutil.rmtree(bench.out / "start")
    write(bench, {"name": "mscoco", "kept_ids": str(ids)}, learning_rate=0.5)
    bench.succeeds("run")
    assert examples(bench.out, "mscoco") == examples(bench.folder / "out", "mscoco")


def test_every_difference_is_named_before_any_job(bench, export, upstream):  # noqa: F811
    refusal = partial(bench.fails, "run", "--start-from", export)
    write(bench, "mlqa")
    assert "none of this study's datasets. It has that of mscoco, parabank2, tldr." in refusal()
    write(bench, "tldr", {"name": "mscoco", "filter": False})
    assert f"MSCOCO cannot start from {export}: `filter` was true and is now false" in refusal()
    write(bench, "tldr", test_size=5)
    assert "`test_size` was 4 and is now 5" in refusal()
    write(bench, "mscoco")
    ids = export / "data/mscoco/kept_ids.txt"
    ids.write_text(ids.read_text().rsplit("\n", 2)[0])
    assert f"{ids} does not list the pairs" in refusal()
    assert not bench.out.exists()

    write(bench, "mlqa", "parabank2")
    lines = ZipFile(BytesIO(upstream.files[PARABANK])).read("parabank2.tsv")
    upstream.files[PARABANK] = zipped({"parabank2.tsv": lines.replace(b"brings", b"hauls")})
    output = refusal()
    assert "has no data of mlqa" in output
    assert f"other examples here than it did in {export}:\n  the sha256 of parabank-2.0.zip is" in output
    assert not bench.rounds()
    assert not (bench.out / "data/parabank2").exists()

    write(bench, "parabank2")
    shutil.rmtree(bench.out / "start")
    bench.succeeds("run")
    assert f"the records in {bench.out}/records/parabank2 were made with other examples" in refusal()


def test_g_score_needs_the_exports_weights(bench, upstream, formality_model, monkeypatch):  # noqa: F811
    write(bench, "tldr", "gyafc_em", formality_model=formality_model)
    bench.succeeds("run", "--raw", upstream.raw)
    [theirs] = (path.parent for path in cache_folder().glob("classifiers/*/classifier.json"))
    export = hand_over(bench, monkeypatch, "--with-records")
    assert {path.suffix for path in export.rglob("*") if path.is_file()} == {
        ".csv",
        ".json",
        ".jsonl",
        ".txt",
    }
    monkeypatch.delattr(formality, "_fit")
    ours, downloads = cache_folder() / "classifiers" / theirs.name, len(upstream.requests)
    refusal = partial(bench.fails, "run", "--raw", upstream.raw)
    assert f"copy it to {ours}, which does not exist yet" in refusal("--start-from", export)
    assert len(upstream.requests) == downloads
    assert f"copy it to {ours}" in bench.fails("doctor", "--raw", upstream.raw)
    assert "1 of 2 datasets are ready" in bench.succeeds("data")  # who lacks the corpus needs no weights
    shutil.copytree(theirs, ours)
    (ours / "other.bin").touch()
    assert "which holds other weights now" in refusal()
    (ours / "other.bin").unlink()
    bench.succeeds("run", "--raw", upstream.raw)
    assert bench.results()[0] == (export / "results/scores.csv").read_bytes()

    other_base = shutil.copytree(formality_model, bench.folder / "other base")
    config = json.loads((other_base / "config.json").read_text())
    (other_base / "config.json").write_text(json.dumps(config | {"hidden_dropout_prob": 0.3}))
    write(bench, "gyafc_em", formality_model=str(other_base))
    assert "from another formality_model" in refusal()


def test_a_table_must_give_the_same_examples_in_whatever_order(bench, undisturbed):
    pool = bench.folder / "pool.jsonl"
    rows = pool.read_text().splitlines(keepends=True)
    pool.write_text("".join(rows[1:]))
    assert "examples read is 39 here, and 40 there" in bench.fails("data", "--start-from", undisturbed.out)
    pool.write_text("".join(reversed(rows)))
    bench.write(test_size=7)
    assert "\n  `test_size` was 8 and is now 7\n" in bench.fails("data")
    bench.write()
    bench.succeeds("data")
    pool.write_text("".join(rows[1:]))
    assert "pool.jsonl has other content" in bench.fails("data")
    assert examples(bench.out, "words") == examples(undisturbed.out, "words")
