"""The benchmark's command line."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from data_prep.errors import DataError
from repro.bench import DEFAULT_MODEL, ROWS, SHAPES, TEXT_ROWS, Plan
from repro.errors import StudyError


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(ROWS))
@click.option(
    "--raw",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder that has MSCOCO and MLQA.  [default: download them]",
)
@click.option("--model", default=DEFAULT_MODEL, show_default=True, help="A T5 model's name or folder.")
@click.option("--random-weights", is_flag=True, help="Made-up weights and inputs, which need no network.")
@click.option("--shape", type=click.Choice(list(SHAPES)), help="Of the random weights.  [default: large]")
@click.option("--device", help="cpu, cuda or cuda:N.  [default: a GPU if there is one]")
@click.option("--precision", type=click.Choice(["fp32", "bf16"]), help="[default: bf16 on GPUs that have it]")
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    help="Multiply each row's work.  [default: 1 on a CPU, 8 on a GPU]",
)
def bench(random_weights: bool, shape: str | None, **options: Any) -> None:
    """Time the fast engine against plain Transformers at its best batch size.

    Name the rows that you want. The default leaves out long, selection and large-pool, and the comparison
    with CTranslate2, which runs when you name short or long. The Markdown report goes to stdout.
    """
    from repro.bench.run import run_benchmark

    if shape and not random_weights:
        raise click.UsageError("--shape goes with --random-weights")
    plan = Plan(shape=(shape or "large") if random_weights else None, **options)
    if random_weights and (plan.raw or plan.model != DEFAULT_MODEL or plan.wanted & TEXT_ROWS):
        raise click.UsageError(
            "--random-weights uses no real text, so it cannot go with --raw, --model, mc-selection or study"
        )
    try:
        with TemporaryDirectory(prefix="al4nlg-bench-") as scratch:
            for line in run_benchmark(plan, Path(scratch)):
                click.echo(line)
    except (DataError, StudyError) as error:
        raise click.ClickException(str(error)) from error
