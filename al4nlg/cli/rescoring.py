"""A finished run under another metric: `rescore`."""

from pathlib import Path

import click

from al4nlg.cli import options
from repro.metrics import METRICS
from repro.store.layout import Layout
from repro.store.rescoring import Rescoring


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
@click.option("--language", help="How words are split, such as de or zh.  [default: as in the study]")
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


COMMANDS = (rescore,)
