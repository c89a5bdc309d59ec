"""What a release made goes on by its rules, and can be repeated in a new folder."""

import json
import re
import shutil

import pytest

from tests.support.workbench import ROOT, al4nlg

SMALL = {"strategies": ["random"], "schedule": [1], "analysis_batch": 0, "pool_size": 4, "test_size": 3}
MAILS = {
    "task": "rewriting",
    "prompt": "Rewrite: {Mail} Tone: {Tone}",
    "pool": "mails.csv",
    "metric": "ibleu",
}
CPU = ("--device", "cpu", "--threads", 1)


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/released_run", tmp_path / "copy")


def rules_of(out):
    (dataset,) = json.loads((out / "results/study.json").read_bytes())["datasets"]
    return dataset["verbatim"], dataset["splitting"], dataset["metric_input"]


@pytest.mark.parametrize("version", [2, None], ids=["by the key", "by the prepared data"])
def test_the_version_of_a_table_decides_all_of_its_rules(bench, version):
    shutil.copy(ROOT / "tests/fixtures/cases/mail-tone.csv", bench.folder / "mails.csv")
    bench.write([MAILS | {"table_version": 2}], **SMALL)
    bench.succeeds("data")
    bench.write([MAILS | {"table_version": version}], **SMALL)
    assert ("by the earlier rules" in bench.succeeds("run")) == (version is None)
    assert rules_of(bench.out) == (False, "13a", "the input column")


def test_picks_that_a_release_quoted_by_one_column_are_quoted_whole(bench):
    shutil.copy(ROOT / "tests/fixtures/cases/mail-tone.csv", bench.folder / "mails.csv")
    bench.write([MAILS], **SMALL)
    bench.succeeds("run")
    samples = (bench.out / "samples.json").read_text()
    (kept,) = bench.out.glob("records/words/shared/*-quot*.json")
    kept.rename(older := kept.with_name(f"{kept.name.partition('-')[0]}-quotes.json"))
    older.write_text(older.read_text().replace("Mail", ""))
    bench.succeeds("run")
    assert (bench.out / "samples.json").read_text() == samples


def test_a_released_record_is_spot_checked_by_its_own_rules(released):
    record = ("--against", released / "9228b25", "--strategy", "random", "--round", 1)
    result = al4nlg("spot-check", released / "9228b25.toml", "--out", released / "new", *record, *CPU)
    assert "equal\n" in result.output, result.output


def test_a_rerun_by_today_s_rules_is_told_how_to_repeat_the_record(released):
    study = released / "9228b25.toml"

    def rerun(out):
        al4nlg("run", study, "--out", released / out, "--strategy", "random", *CPU)
        return al4nlg("verify", released / out, "--against", released / "9228b25").output

    keys = re.findall("`(.+?)`", rerun("today"))
    study.write_text("\n".join([study.read_text(), *keys]))
    assert "Accepted" in rerun("repeated")


def test_the_least_output_limit_binds_the_records_too(bench):
    def write(task):
        keys = {"task": task, "prompt": "Say: {input}", "metric": "chrf", "max_new_tokens": None}
        bench.write([keys], **SMALL)

    write("formality")
    bench.succeeds("run")
    write("summarization")
    assert 'max_new_tokens was "64 or more" and is now "128 or more"' in bench.fails("run")
