"""Edited imports and a classifier that was trained again are other experiments. Older records go on."""

import json
import shutil

import pytest
import torch

from repro.models import formality
from tests.support.workbench import ROOT, al4nlg

SMALL = {"schedule": [2], "pool_size": 6, "test_size": 3, "analysis_batch": 0}
MINE = (
    "def pick(state, n):\n    import picking\n    return range(picking.START, picking.START + n)\n"
    "def score(outputs, references, inputs):\n    from scaling import SCALE\n    return SCALE\n"
    "def weighted(state, n):\n    return range(n) if state.settings.idds_weight else range(1, n + 1)\n"
)


@pytest.fixture
def own(bench):
    for name, source in {"mine": MINE, "picking": "START = 0", "scaling": "SCALE = 2.7"}.items():
        (bench.folder / f"{name}.py").write_text(source)
    return bench


def write(bench, **changes):
    bench.write([{"metric": "mine.py:score"}], **SMALL | {"strategies": ["mine.py:pick"]} | changes)


def as_an_older_release_wrote_them(out, *unknown):
    for path in out.glob("records/**/round-*.jsonl"):
        first, *outputs = path.read_text().splitlines(keepends=True)
        record = json.loads(first)
        record["settings"] = {k: v for k, v in record["settings"].items() if not k.endswith(unknown)}
        path.write_text("".join([json.dumps(record) + "\n", *outputs]))


@pytest.mark.parametrize(("helper", "edited"), [("picking.py", "START = 1"), ("scaling.py", "SCALE = 270")])
def test_an_edited_helper_makes_another_experiment(own, helper, edited):
    write(own)
    own.succeeds("run")
    (own.folder / helper).write_text(edited)
    write(own, repetitions=2)
    assert f'was {{"{helper}": ' in own.fails("run")

    record = own.out.rename(own.folder / "record")
    write(own)
    own.succeeds("run")
    verified = al4nlg("verify", own.out, "--against", record).output
    assert ("is not the same experiment" in verified, helper in verified) == (True, True)


def test_records_that_knew_no_imports_go_on_and_later_ones_are_bound(own):
    write(own)
    own.succeeds("run")
    as_an_older_release_wrote_them(own.out, "all that it uses")
    write(own, repetitions=2)
    assert "1 of 2 jobs to do" in own.succeeds("run")
    (own.folder / "picking.py").write_text("START = 1")
    assert "picking.py" in own.fails("run")


def test_a_helper_that_is_edited_during_the_run_makes_no_further_record(own):
    (own.folder / "picking.py").write_text("START = 0\nopen(__file__, 'w').write('START = 1')")
    write(own, repetitions=2)
    assert "has changed since this run began" in own.fails("run")
    assert len(own.rounds()) == 1


def test_a_strategy_that_reads_the_settings_is_bound_to_them(own):
    write(own, strategies=["mine.py:weighted"])
    own.succeeds("run")
    write(own, strategies=["mine.py:weighted"], idds_weight=0.0)
    assert 'was {"idds_weight": 0.67} and is now {"idds_weight": 0.0}' in own.fails("run")


def test_a_released_folder_is_judged_by_its_records_and_without_them_not_at_all(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/released_run", tmp_path / "copy")
    record, mine = folder / "9228b25", folder / "mine.py"
    mine.write_text(mine.read_text().replace("lowest", "highest"))
    with (folder / "9228b25.toml").open("a") as study:
        study.write('language = "en"\n')  # the record's word splitting
    edited = shutil.copytree(record / "data", folder / "edited/data").parent
    options = ("--device", "cpu", "--threads", 1, "--strategy", "mine.py:shortest")
    assert al4nlg("run", folder / "9228b25.toml", "--out", edited, *options).exit_code == 0

    result = al4nlg("verify", edited, "--against", record)
    assert "not the same experiment" in result.output
    assert "the code of mine.py:shortest" in result.output
    al4nlg("export", record, folder / "export")
    assert "is not the same experiment" in al4nlg("verify", edited, "--against", folder / "export").output
    shutil.rmtree(record / "records")
    result = al4nlg("verify", edited, "--against", record)
    assert (result.exit_code, "holds no hash of the code of mine.py:shortest" in result.output) == (1, True)


def test_records_are_bound_to_the_classifier_s_weights(bench, formality_model, monkeypatch):
    def study(repetitions):
        keys = {"strategies": ["random"], "formality_model": formality_model, "repetitions": repetitions}
        bench.write([{"metric": "g_score"}], **SMALL | keys)

    def fit_as_another_machine_does(model, *more, fit=formality._fit):
        fit(model, *more)
        with torch.no_grad():
            model.classifier.bias[0] += 1e-6

    study(repetitions=1)
    bench.succeeds("run")
    monkeypatch.setenv("AL4NLG_CACHE", str(bench.folder / "same machine"))
    assert "0 of 1 jobs to do" in bench.succeeds("run")

    monkeypatch.setenv("AL4NLG_CACHE", str(bench.folder / "other machine"))
    monkeypatch.setattr(formality, "_fit", fit_as_another_machine_does)
    study(repetitions=2)
    assert "The classifier has been trained again" in bench.fails("run")
    record = shutil.copytree(bench.out, bench.folder / "record")

    as_an_older_release_wrote_them(bench.out, "weights")
    assert "1 of 2 jobs to do" in bench.succeeds("run")
    assert "Accepted" in al4nlg("verify", bench.out, "--against", record).output  # a rerun trains its own


def test_the_copy_baseline_and_a_rescoring_follow_the_metric_s_helper(own):
    write(own)
    own.succeeds("data")
    (own.folder / "scaling.py").write_text("SCALE = 270")
    own.succeeds("run")
    assert [row["score"] for row in own.table("baselines.csv")] == ["270.000000"]

    (own.folder / "scaling.py").write_text("SCALE = 1")
    rescored = own.folder / "rescored"
    al4nlg("rescore", own.out, "--metric", f"{own.folder}/mine.py:score", "--out", rescored)
    assert "scaling.py" in al4nlg("verify", rescored, "--against", own.out).output
