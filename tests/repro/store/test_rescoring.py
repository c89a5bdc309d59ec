import json
import shutil
from itertools import zip_longest

import pytest
import sacrebleu

from data_prep.examples import read_examples
from repro.store.records import read_outputs
from tests.support.workbench import ROOT, al4nlg, read_csv

LENGTH = "def score(outputs, references, inputs): return sum(map(len, outputs))"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A half-finished run of the first release. Rescoring needs no model, so the copy has none."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(ROOT / "tests/fixtures/released_run/9228b25", tmp_path / "run")


def rescore(source, metric="chrf", *options, target="new", code=0):
    result = al4nlg("rescore", source, "--metric", metric, "--out", target, *options)
    assert result.exit_code == code, result.output
    return result.output


def table(folder, name="scores.csv"):
    return read_csv(folder / "results" / name)


def dataset(folder):
    return json.loads((folder / "results/study.json").read_text())["datasets"][0]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_score_and_the_copy_baseline_are_those_of_the_new_metric(run, tmp_path):
    before, new = contents(run), tmp_path / "new"
    assert "Oracle's picks and Figure 5 still follow" in rescore(run)
    (records,), test = (run / "records").iterdir(), read_examples(next(run.glob("data/*/test.jsonl")))

    def chrf(texts):
        streams = list(zip_longest(*(example.references for example in test)))
        return f"{sacrebleu.corpus_chrf(texts, streams).score:.6f}"

    built_in = [pair for pair in zip(table(run), table(new), strict=True) if ":" not in pair[0]["strategy"]]
    for old, row in built_in:
        folder = records / row["strategy"] / "repetition-1" if int(row["round"]) else records
        outputs = read_outputs(folder / f"round-0{row['round']}.jsonl")
        assert row == old | {"metric": "chrf", "score": chrf([outputs[example.id] for example in test])}
    assert len({row["score"] for _, row in built_in}) > 2
    assert [(row["baseline"], row["metric"], row["score"]) for row in table(new, "baselines.csv")] == [
        ("copy", "chrf", chrf([example.input for example in test]))
    ]
    assert all(row["signature"].startswith("chrf|") for row in table(new, "rounds.csv"))
    assert all(table(new, name) == table(run, name) for name in ("selections.csv", "batches.csv"))
    assert (dataset(new)["metric"], dataset(new)["rescored_from"]) == ("chrf", dataset(run)["metric"])
    assert "Verified: all" in al4nlg("verify", new).output
    assert not (new / "records").exists()
    assert contents(run) == before


def test_the_studys_own_metric_gives_its_tables_back(run, tmp_path):
    assert "now split" not in rescore(run, dataset(run)["metric"])
    assert (table(tmp_path / "new"), dataset(tmp_path / "new")["splitting"]) == (table(run), "mixed")
    rescore(run, dataset(run)["metric"], "--language", "en")
    assert all(table(tmp_path / "new", name) == table(run, name) for name in ("scores.csv", "rounds.csv"))


def test_another_language_reaches_the_signature_and_is_pointed_out(run, tmp_path):
    assert "now split by char, but strategies" in rescore(run, "bleu", "--language", "ja")
    assert all("tok:char" in row["signature"] for row in table(tmp_path / "new", "rounds.csv"))
    assert dataset(tmp_path / "new")["splitting"] == "char"


def test_a_second_rescoring_replaces_the_first_whole(run, tmp_path):
    (tmp_path / "mine.py").write_text(LENGTH)
    rescore(run)
    rescore(run, "mine.py:score")
    rescore(run, "mine.py:score", target="fresh")
    assert contents(tmp_path / "new") == contents(tmp_path / "fresh")
    assert {row["metric"] for row in table(tmp_path / "new")} == {"mine.py:score"}
    assert all(dataset(tmp_path / "new")[key] for key in ("metric_code", "metric_parts"))
    assert "name the folder of the run itself" in rescore("new", target="third", code=1)


def test_a_metric_that_fails_on_the_inputs_only_loses_the_baseline(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def score(outputs, references, inputs): return 1 / (outputs != inputs)"
    )
    assert "has no copy baseline" in rescore(run, "mine.py:score")
    assert table(tmp_path / "new", "baselines.csv") == []


@pytest.mark.parametrize("target", ["run", "run/results", "."])
def test_no_folder_with_other_files_is_written_to(run, tmp_path, target):
    before = contents(tmp_path)
    assert "is not empty" in rescore(run, target=target, code=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chrF"], "did you mean 'chrf'"),
        (["mine.py:score"], "mine.py:score must return one finite number"),
        (["bleu", "--language", "Russian"], "unknown language 'Russian'"),
        (["g_score"], "needs the folder of a formality classifier"),
    ],
)
def test_a_bad_metric_is_refused_and_nothing_is_written(run, tmp_path, arguments, message):
    (tmp_path / "mine.py").write_text("def score(outputs, references, inputs): ...")
    assert message in rescore(run, *arguments, code=1)
    assert not (tmp_path / "new").exists()


def edit_score(content):
    header, outputs = content.split(b"\n", 1)
    return json.dumps(json.loads(header) | {"score": -1}).encode() + b"\n" + outputs


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("records/*/random/*/round-01.jsonl", None, "round-01.jsonl is missing, damaged or newer"),
        ("records/*/random/*/round-01.jsonl", lambda text: text[:-5], "is missing, damaged or newer"),
        ("records/*/random/*/round-01.jsonl", edit_score, "is missing, damaged or newer"),
        ("data/*/test.jsonl", None, "`al4nlg data` makes that file again"),
        ("data/*/test.jsonl", lambda text: text + b"\n", "changed: data/"),
        ("results/selections.csv", lambda text: text + b"\n", "changed: results/selections.csv"),
    ],
)
def test_a_damaged_run_is_refused_by_the_files_name(run, tmp_path, pattern, change, message):
    path = next(run.glob(pattern))
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    assert message in rescore(run, code=1)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("options", [[], ["--with-records"]])
def test_an_export_has_no_outputs_to_score(run, options):
    assert al4nlg("export", run, "exported", *options).exit_code == 0
    assert "holds no test outputs" in rescore("exported", code=1)


@pytest.mark.slow
def test_the_tables_are_those_of_a_study_run_with_that_metric_and_can_be_drawn(bench, tmp_path):
    toml = 'strategies = ["random", { name = "longest", label = "long one" }]\n'
    for metric in ("bleu", "chrf"):
        bench.write([{"metric": metric}], warm_start=1, schedule=[3, 3])
        bench.study.write_text(toml + bench.study.read_text())
        bench.out = tmp_path / metric
        bench.succeeds("run")
    new = tmp_path / "new"
    rescore(tmp_path / "bleu", target=new)
    for name in ("scores.csv", "baselines.csv", "selections.csv"):
        assert (new / "results" / name).read_bytes() == (bench.out / "results" / name).read_bytes()
    assert al4nlg("verify", bench.out, "--against", new).exit_code == 0
    assert al4nlg("figures", new, "table1").exit_code == 0
    assert "chrf" in (new / "figures/table1.md").read_text().lower()
    assert "Verified: all" in al4nlg("verify", new).output
    assert al4nlg("compare", new, bench.out, "--out", tmp_path / "both").exit_code == 0
    assert {row["metric"] for row in read_csv(tmp_path / "both/compare.csv")} == {"chrf"}


@pytest.mark.slow
def test_g_score_takes_the_classifier_of_a_study(run, tmp_path, formality_model):
    from repro.models.formality import train_classifier

    base = formality_model
    classifier = train_classifier(base, ["cat"], ["dog"], ["bird"], ["horse"], cache=tmp_path, device="cpu")
    assert "under classifiers/" in rescore(run, "g_score", "--classifier", base, code=1)
    assert "unknown device 'gpu'" in rescore(
        run, "g_score", "--classifier", classifier, "--device", "gpu", code=1
    )
    rescore(run, "g_score", "--classifier", classifier, "--device", "cpu")
    assert all(
        f"classifier:{classifier.name}" in row["signature"] for row in table(tmp_path / "new", "rounds.csv")
    )
    assert 0 < float(table(tmp_path / "new", "baselines.csv")[0]["score"]) < 100
