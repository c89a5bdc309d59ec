"""From a run's tables to figures: `figures` and `compare`."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from al4nlg.cli import options
from repro.errors import StudyError
from repro.store import checksums
from repro.store.layout import Layout
from repro.store.tables import update_tables
from repro.store.tidy import SCORES


def _one_source(context: click.Context, option: click.Parameter, sources: Sequence[Path]) -> Path | None:
    if len(sources) > 1:
        command = shlex.join(["al4nlg", "compare", *map(str, sources), "--out", "out/compared"])
        raise click.BadParameter(f"it takes one run. To draw several together, use: {command}")
    return sources[0] if sources else None


@click.command()
@click.argument("out", type=options.UserPath())
@click.argument("names", nargs=-1)
@click.option(
    "--from",
    "source",
    type=options.FOLDER,
    multiple=True,
    callback=_one_source,
    help="Take the tables from this recorded run instead.",
)
def figures(out: Path, names: Sequence[str], source: Path | None) -> None:
    """Draw NAMES, by default all, from the tables of OUT.

    The names are verdicts, fig1 to fig7, words, table1, table2, claims, baselines, costs, chance
    and report.
    """
    from paper_figures.results import read_results

    layout, source_layout = Layout(out), Layout(source or out)
    if not (scores := SCORES.path(source_layout)).is_file():
        raise StudyError(
            f"{scores} does not exist. Run the study first, or name one that has run: "
            "after `make demo`, `make figures STUDY=demo`."
        )
    if source and SCORES.path(layout).exists() and not out.samefile(source):
        raise StudyError(f"{out} has results of its own, so draw those of {source} into another folder")
    layout.check_writable()
    update_tables(source_layout)
    with layout.lock("tables"):
        click.echo(read_results(source or out).caption(f"Drawing from {source or out}."))
        draw_and_pin(out, names, source)


@click.command()
@click.argument("folders", metavar="OUT OUT...", nargs=-1, required=True, type=options.FOLDER)
@click.option("--out", required=True, type=options.UserPath(), help="The folder to write into.")
def compare(folders: Sequence[Path], out: Path) -> None:
    """Draw several studies, such as two models or learning rates, in one figure and one table."""
    from paper_figures.compare import compare as compare_studies

    for folder in folders:
        update_tables(Layout(folder))
    click.echo("\n".join(map(str, compare_studies(folders, out))))


COMMANDS = (figures, compare)


def draw_and_pin(out: Path, names: Sequence[str], source: Path | None = None) -> None:
    from paper_figures.draw import draw

    written = draw(out, names, source)
    checksums.pin_files(Layout(out), written)
    everything = f"The figures are in {out / 'figures'}, and the report is {out / 'report.html'}"
    click.echo("\n".join(map(str, written)) if names else everything)
