"""The grid of training settings measures what labeling would do with them."""

import csv
import json

from click.testing import CliRunner

import al4nlg
from al4nlg.labeling.picking import shuffled
from scripts import training_grid


def test_a_grid_goes_on_where_it_was_and_each_epoch_gives_the_model_of_a_session(tmp_path, t5, monkeypatch):
    scores = tmp_path / "scores.csv"
    options = ["demo_tickets", "--seed", "2", "--model", t5.name, "--device", "cpu"]
    monkeypatch.setattr(training_grid, "LABELS", (12,))
    monkeypatch.setattr(training_grid, "FEWER_TEST_ROWS", {"demo_tickets": 5})
    monkeypatch.setattr(training_grid, "AVERAGED_EPOCHS", {1e-2: (2,)})
    for epochs in ({5e-5: (1,)}, {5e-5: (1,), 1e-2: (2, 4)}):
        monkeypatch.setattr(training_grid, "EPOCHS", epochs)
        done = CliRunner().invoke(training_grid.main, [*options, "--scores", scores, "--out", tmp_path])
        assert done.exit_code == 0, done.exception
    rows = list(csv.DictReader(scores.read_text().splitlines()))
    assert [(float(row["learning_rate"]), row["epochs"], row["averaged"]) for row in rows] == [
        (5e-5, "1", "False"),
        (1e-2, "2", "False"),
        (1e-2, "2", "True"),
        (1e-2, "4", "False"),
    ]

    data = training_grid.Dataset.prepared("demo_tickets", tmp_path, None)
    labeled = [{"input": e.input, "target": e.references[0]} for e in shuffled(data.pool, 2)[:12]]
    settings = {"prompt": data.task.template, "model": t5.name, "device": "cpu", "seed": 2}
    models = json.loads((tmp_path / "outputs.jsonl").read_text().splitlines()[-1])["outputs"]
    assert len({tuple(outputs) for *_, outputs in models}) == 3
    for epochs, averaged, outputs in models:
        training = {"learning_rate": 1e-2, "epochs": epochs, "average_weights": averaged}
        session = al4nlg.Session(labeled=labeled, **settings, **training)
        assert session.predict([example.input for example in data.test]) == outputs
