"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click

from data_prep.files import home_expanded
from repro.jobs import Part
from repro.models.engines import ENGINES
from repro.models.learner import Precision
from repro.run.hardware import Hardware
from repro.run.start import start_from
from repro.store.layout import Layout
from repro.store.records import Store
from repro.study import Study, load_study

Command = Callable[..., None]


class UserPath(click.Path):
    """A shell leaves the tilde of `--out=~/out` as it is, and sh also that of Make's `OUT=~/out`."""

    def __init__(self, *, exists: bool = False, file_okay: bool = True, dir_okay: bool = True) -> None:
        super().__init__(exists, file_okay, dir_okay, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(home_expanded(value), param, ctx)


FILE = UserPath(exists=True, dir_okay=False)
FOLDER = UserPath(exists=True, file_okay=False)
COUNT = click.IntRange(min=1)

raw = click.option(
    "--raw", type=FOLDER, help="A folder of archives or unpacked corpora that you already have."
)
device = click.option("--device", help="cpu, cuda or cuda:N.  [default: a GPU if there is one]")
engine = click.option("--engine", type=click.Choice(list(ENGINES)), help="[default: fast for T5 models]")
workers = click.option("--workers", type=COUNT, help="Jobs to run at once.  [default: one for each GPU]")


def study(command: Command) -> Command:
    """Pass `study` and `out`."""

    @click.argument("source", metavar="STUDY", default="paper")
    @click.option("--out", type=UserPath(), help="The output folder.  [default: out/STUDY]")
    @engine
    @click.option("--precision", type=click.Choice(get_args(Precision)), help="[default: the study's]")
    @wraps(command)
    def with_study(
        source: str, out: Path | None, engine: str | None, precision: str | None, **others: Any
    ) -> None:
        loaded = load_study(source)
        loaded = loaded.model_copy(
            update={"engine": engine or loaded.engine, "precision": precision or loaded.precision}
        )
        command(study=loaded, out=out or Path("out", Path(source).stem), **others)

    return with_study


def start(command: Command) -> Command:
    """Goes below `study`. The output folder remembers the option, so the command needs to know nothing."""

    @click.option(
        "--start-from",
        "origin",
        type=FOLDER,
        help="Someone's export. This folder gets the same data, in later runs too.",
    )
    @wraps(command)
    def with_start(study: Study, out: Path, origin: Path | None, **others: Any) -> None:
        if origin:
            start_from(Layout(origin), Store(Layout(out), study))
        command(study=study, out=out, **others)

    return with_start


def part(command: Command) -> Command:
    """Pass `part`."""

    @click.option("--dataset", multiple=True, help="Only this dataset. Repeat it for more.")
    @click.option("--strategy", multiple=True, help="Only this strategy. Repeat it for more.")
    @click.option(
        "--repetition", multiple=True, type=int, help="Only this repetition, from 1. Repeat it for more."
    )
    @click.option("--job", type=int, help="Only this entry of `al4nlg plan`, from 0.")
    @click.option("--rounds", type=COUNT, help="Only so many rounds of each job. A later run adds the rest.")
    @wraps(command)
    def with_part(
        dataset: list[str],
        strategy: list[str],
        repetition: list[int],
        job: int | None,
        rounds: int | None,
        **others: Any,
    ) -> None:
        command(part=Part(dataset, strategy, repetition, job, rounds), **others)

    return with_part


def hardware(command: Command) -> Command:
    """Pass `hardware`."""

    @device
    @workers
    @click.option("--threads", type=COUNT, help="CPU threads for each job.  [default: an equal share]")
    @click.option(
        "--ray", metavar="ADDRESS", help="Run on this Ray cluster, whose nodes share the output folder."
    )
    @wraps(command)
    def with_hardware(
        device: str | None, workers: int | None, threads: int | None, ray: str | None, **others: Any
    ) -> None:
        command(hardware=Hardware(device, workers, threads, ray), **others)

    return with_hardware


def launch(command: Command) -> Command:
    """What `run` takes. Make hands the same options to the commands that check or rehearse a run."""
    return study(start(raw(hardware(part(command)))))
