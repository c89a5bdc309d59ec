"""Three public datasets, as their repositories ship them."""

import pytest

from al4nlg import load_study
from repro.run.preparation import Preparation
from repro.store.as_made import is_verbatim
from repro.store.layout import Layout
from repro.store.provenance import read_study
from tests.support.workbench import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "files", "columns", "rows", "most_references"),
    [
        ("scitldr", "{}.jsonl", {"id": "paper_id", "input": "source"}, 1992 + 618, 4),
        ("disflqa", "{}.json", {"input": "disfluent", "target": "original"}, 7182 + 3643, 1),
        ("reframing", "whole{}.csv", {"input": "original_text", "target": "reframed_text"}, 7504, 1),
    ],
)
def test_it_loads_as_shipped(name, files, columns, rows, most_references, make, samples):
    pool, test = (samples / name / files.format(split) for split in ("train", "test"))
    data = make(name, task="summarization", pool=pool, test=test, columns=columns, test_size=5000)
    assert data.record.rows_read == rows
    assert max(len(example.references) for example in data.test) == most_references


@pytest.mark.slow
def test_the_tournament_is_prepared_and_decoded_as_its_record_was(samples, tmp_path):
    study, recorded = load_study("tournament"), read_study(Layout(ROOT / "results/tournament"))
    preparation = Preparation(study, Layout(tmp_path), samples, "cpu")
    for spec, dataset in zip(study.datasets, recorded.datasets, strict=True):
        assert preparation.examples(spec).record.sha256 == dataset.record.sha256
        assert is_verbatim(preparation.store, spec) is dataset.verbatim is False
