"""The stages from raw data to verified figures, as separate commands and as one."""

from pathlib import Path

import click

from al4nlg.cli import options
from al4nlg.cli.drawing import draw_and_pin
from al4nlg.cli.reviewing import verify_hashes
from repro.errors import StudyError
from repro.jobs import Part, datasets_of
from repro.metrics import METRICS
from repro.run.hardware import Hardware
from repro.run.launch import RunSummary, run_study
from repro.run.preparation import Preparation
from repro.store.layout import Layout
from repro.store.rescoring import Rescoring
from repro.store.setup import check_code
from repro.study import Study


@click.command()
@options.launch
def reproduce(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> None:
    """Prepare the data, run the study, draw every figure and verify."""
    from paper_figures.summary import score_summary

    summary = run_study(study, out, raw, hardware, part)
    if summary.done:
        click.echo(f"\n{score_summary(out)}\n")
        with Layout(out).lock("tables"):  # no other launcher replaces them halfway
            draw_and_pin(out, ())
            verify_hashes(out)
    _conclude(summary, study, part)


@click.command()
@options.study
@options.start
@options.raw
@options.device
@options.part
def data(study: Study, out: Path, raw: Path | None, device: str | None, part: Part) -> None:
    """Fetch the models and prepare the datasets, so that `run` needs no network."""
    from repro.models.devices import resolve_device

    check_code(study)
    specs = datasets_of(study, part.of(study))
    prepared = Preparation(study, Layout(out), raw, resolve_device(device)).run(specs)
    click.echo(f"{len(prepared.notes)} of {len(specs)} datasets are ready in {out / 'data'}")
    if prepared.failed_downloads:
        raise StudyError("\n".join(prepared.failed_downloads))


@click.command()
@options.launch
def run(study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part) -> None:
    """Run the rounds that are still missing, and write the tables."""
    summary = run_study(study, out, raw, hardware, part)
    click.echo(f"The tables are in {Layout(out).results}")
    _conclude(summary, study, part)


@click.command()
@click.argument("out", type=options.FOLDER)
@click.option("--metric", required=True, help=f"{', '.join(METRICS)}, or file.py:function.")
@click.option(
    "--out",
    "target",
    required=True,
    type=options.UserPath(file_okay=False),
    help="A new folder for the rescored tables.",
)
@click.option("--language", help="How words are split, such as de or zh.  [default: the study's language]")
@click.option("--classifier", type=options.FOLDER, help="For g_score: the folder of a formality classifier.")
@options.device
def rescore(
    out: Path, metric: str, target: Path, language: str | None, classifier: Path | None, device: str | None
) -> None:
    """Score OUT's stored test outputs with another metric. Nothing is trained, and OUT is not changed."""
    Rescoring(metric, language, classifier, device or "auto").run(Layout(out), Layout(target))
    click.echo(f"The tables are in {Layout(target).results}, and `al4nlg figures` draws them.")
    click.echo(
        "Oracle's picks and Figure 5 still follow the study's own metric. "
        f"A study run with {metric} may differ there."
    )


COMMANDS = (reproduce, data, run, rescore)


def _conclude(summary: RunSummary, study: Study, part: Part) -> None:
    if (last := part.last_round(study)) < len(study.schedule):
        click.echo(
            f"This run stopped at round {last} of {len(study.schedule)}. One without --rounds goes on."
        )
    if summary.done < summary.jobs:
        missing = ", ".join(summary.unavailable)
        lacking = f" These corpora must be requested first: {missing}." if missing else ""
        click.echo(f"The result is incomplete: {summary.done} of {summary.jobs} jobs are done.{lacking}")
    summary.raise_for_failures()
