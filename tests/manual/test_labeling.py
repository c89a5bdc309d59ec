"""The examples of docs/labeling.md run as written, with a tiny model in place of the real one."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from al4nlg.labeling.defaults import T5_TRAINING
from repro.models.learner import Training
from scripts import training_grid
from tests.support.manual import blocks
from tests.support.table_files import fill, load, save
from tests.support.tiny_models import sentences
from tests.support.workbench import ROOT, al4nlg, read_csv


def annotate(path):
    if path.suffix == ".xlsx":
        fill(path, ["the cat sits"] * 70)
        return
    result = {"from_name": "target", "type": "textarea", "value": {"text": ["the cat sits"]}}
    tasks = [task | {"annotations": [{"result": [result]}]} for task in json.loads(path.read_bytes())]
    path.with_name("export.json").write_text(json.dumps(tasks))


@pytest.mark.slow
def test_from_a_spreadsheet_to_predictions(tmp_path, wordy_t5, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    abstracts = [[text] for text in dict.fromkeys(sentences(130, np.random.default_rng(0)))]
    save(Path("papers.xlsx"), [["Abstract"], *abstracts])
    save(Path("new-papers.xlsx"), [["Abstract"], *abstracts[:3]])

    for language, text in blocks(ROOT / "docs/labeling.md"):
        if language == "python":
            tiny = f"labeled='labels', model={wordy_t5!r}, max_new_tokens=2, epochs=1"
            exec(text.replace('labeled="labels"', tiny), {"input": lambda _: "the dog runs"})
        for command in text.replace("\\\n", "").splitlines() if language == "sh" else []:
            _, *arguments = shlex.split(command)
            tiny = ["--model", wordy_t5, "--max-new-tokens", 2, "--epochs", 1] * ("--task" in arguments)
            result = al4nlg(*arguments, *tiny)
            assert result.exit_code == 0, result.output
            if arguments[0] == "select":
                annotate(Path(re.search(r"rows to (\S+\w)", result.output)[1]))

    curve = read_csv(Path("labels/evaluation/curve.csv"))
    assert [row["labeled"] for row in curve] == ["0", "8", "15", "30", "60"]
    assert load(Path("summaries.xlsx"))[0] == ["Abstract", "output", "output_note"]
    assert json.loads(Path("better-summarizer/al4nlg.json").read_bytes())["trained"]["labels"] == 65
    assert "rouge_l on 50 test rows" in capsys.readouterr().out


def test_the_table_behind_the_defaults_is_the_recorded_grid():
    grid = pd.read_csv(ROOT / "docs/training_grid.csv")
    page = (ROOT / "docs/labeling.md").read_text()
    old, new = ((each.learning_rate, each.epochs, each.average_weights) for each in (Training(), T5_TRAINING))
    assert set(grid["task"]) == set(training_grid.PRESETS)
    for (task, labels), rows in grid.groupby(["task", "labels"]):
        scores = rows.pivot_table("score", "seed", ["learning_rate", "epochs", "averaged"])
        assert scores.count().tolist() == [3] * 14
        means, gains = scores.mean(), scores[new] - scores[old]
        half_width = 4.303 * gains.sem()  # Student's t for three seeds
        figures = [f"{value:.1f}" for value in (rows["copy"].mean(), means[old], means[new], means.max())]
        cells = " | ".join([str(labels), *figures, f"{gains.mean():+.1f} ± {half_width:.1f}"])
        assert re.search(rf"^\| `{task}`.* \| {re.escape(cells.replace('-', '−'))} \|$", page, re.MULTILINE)
        assert gains.mean() + half_width > 0
