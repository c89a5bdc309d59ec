"""Which training settings learn from few labels? This grid is behind the defaults of labeling.

Each run adds its rows to the CSV file and is skipped from then on, so the grid can be stopped, continued, and
split between processes by task or seed.
"""

import copy
import csv
import json
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click

from al4nlg.labeling.defaults import SMALL
from al4nlg.labeling.model import SessionModel
from al4nlg.labeling.picking import shuffled
from data_prep.csv_writing import csv_text
from data_prep.examples import Example
from data_prep.tasks import Task, make_task
from repro.copying import copy_baseline
from repro.metrics import make_metric
from repro.metrics.words import splitting_for
from repro.models.fast.learner import FastLearner
from repro.models.fast.weights import Weights
from repro.models.learner import Training
from repro.run.preparation import Preparation
from repro.store.layout import Layout
from repro.study import Study, load_study

# Each task with the preset that defines it. The defaults were chosen before the second group ran.
CHOOSING = {"slurp": "long_tail", "disflqa": "tournament", "reframing": "tournament"}
CONFIRMING = {"demo_tickets": "demo", "mscoco": "pilot"}
PRESETS = CHOOSING | CONFIRMING
SEEDS, LABELS, TEST_ROWS = (1, 2, 3), (20, 100), 100
FEWER_TEST_ROWS = {"demo_tickets": 60}  # it has 180 rows in all
PAPER = Training()
EPOCHS = {PAPER.learning_rate: (PAPER.epochs,), 2e-4: (3, 6, 12), 5e-4: (3, 6, 12), 1e-3: (3, 6, 12)}
AVERAGED_EPOCHS = {5e-4: (6, 12), 1e-3: (6, 12)}


class Run(NamedTuple):
    model: str
    task: str
    seed: int
    labels: int
    learning_rate: float


class Row(NamedTuple):
    """What a run gives after so many epochs. The scores are on the test rows."""

    epochs: int
    averaged: bool
    metric: str
    score: float
    sari: float
    copy: float  # the score of copying each input


@dataclass(frozen=True)
class Dataset:
    task: Task
    pool: list[Example]
    test: list[Example]

    @classmethod
    def prepared(cls, name: str, out: Path, raw: Path | None) -> "Dataset":
        study = load_study(PRESETS[name], test_size=FEWER_TEST_ROWS.get(name, TEST_ROWS))
        data = Preparation(study, Layout(out), raw, "cpu").examples(spec := study.dataset(name))
        task = spec.resolved_task  # made anew, for labeling's output limit in place of the study's
        task = make_task(task.name, prompt=task.template, metric=task.metric, language=task.language)
        return cls(task, data.train, data.test)

    def row(self, epochs: int, averaged: bool, outputs: list[str]) -> Row:
        task, test, splitting = self.task, self.test, splitting_for(self.task.language)
        own, sari = (
            make_metric(name, "cpu", splitting=splitting, task=task) for name in (task.metric, "sari")
        )
        scores = own.corpus(outputs, test), sari.corpus(outputs, test), copy_baseline(own, test, task)
        return Row(epochs, averaged, task.metric, *(score.value for score in scores))


def outputs_by_epochs(run: Run, data: Dataset, device: str | None) -> list[tuple[int, bool, list[str]]]:
    """The models are those that `al4nlg train` makes of these labels with these settings."""
    drawn, wanted = shuffled(data.pool, run.seed)[: run.labels], EPOCHS[run.learning_rate]
    labeled = sorted(drawn, key=lambda example: example.content)  # as a session holds them
    training = {"learning_rate": run.learning_rate, "epochs": max(wanted), "average_weights": True}
    study = Study.model_validate({"name": run.task, "model": run.model, "seed": run.seed, **training})
    model = SessionModel(study, data.task, lambda: labeled, device, keep_limit=False, progress=False)
    learner, outputs = FastLearner(model.checkpoint, model.codec.settings), []

    def generate(weights: Weights) -> list[str]:
        twin = copy.copy(learner)
        twin.weights = weights
        return [each.text for each in twin.generate([*map(data.task.prompt, data.test)])]

    def test(epochs: int, averaged: Weights) -> None:
        if epochs in wanted:
            outputs.append((epochs, False, generate(learner.weights)))
        if epochs in AVERAGED_EPOCHS.get(run.learning_rate, ()):
            outputs.append((epochs, True, generate(averaged)))

    model.train(labeled)  # which only notes the lesson
    learner.fit(*model.lesson, watch=test)
    return outputs


def recorded_runs(scores: Path) -> set[Run]:
    with scores.open(newline="") as file:
        _, *rows = csv.reader(file)
    return {Run(model, task, int(seed), int(n), float(rate)) for model, task, seed, n, rate, *_ in rows}


@click.command()
@click.argument("tasks", nargs=-1, required=True, type=click.Choice(list(PRESETS)))
@click.option("--seed", "seeds", multiple=True, default=SEEDS, show_default=True)
@click.option("--model", default=SMALL, show_default=True)
@click.option("--scores", type=Path, default="docs/training_grid.csv", show_default=True)
@click.option(
    "--out", type=Path, default="out/training_grid", show_default=True, help="For data and outputs."
)
@click.option("--raw", type=Path, help="Corpora that you have.  [default: download them]")
@click.option("--device")
def main(
    tasks: tuple[str, ...],
    seeds: tuple[int, ...],
    model: str,
    scores: Path,
    out: Path,
    raw: Path | None,
    device: str | None,
) -> None:
    """Fine-tune on each task's labels with every setting, and add the test scores to a table."""
    if not scores.exists():
        scores.write_text(csv_text([*Run._fields, *Row._fields], []))
    for name in tasks:
        data = Dataset.prepared(name, out, raw)
        for run in map(Run._make, product([model], [name], seeds, LABELS, EPOCHS)):
            if run in recorded_runs(scores):
                continue
            outputs = outputs_by_epochs(run, data, device)
            with (out / "outputs.jsonl").open("a") as file:
                file.write(json.dumps({**run._asdict(), "outputs": outputs}) + "\n")
            rows = csv_text([], ([*run, *data.row(*each)] for each in outputs)).lstrip()
            with scores.open("a") as file:
                file.write(rows)
            click.echo(rows, nl=False)


if __name__ == "__main__":
    main()
