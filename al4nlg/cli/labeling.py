"""`al4nlg select`, `evaluate`, `train` and `predict`."""

from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import click

from al4nlg.cli import options
from al4nlg.labeling.batch_files import LABEL_STUDIO
from al4nlg.labeling.keys import UNUSABLE
from al4nlg.labeling.session import DEFAULT_MODEL, Session
from data_prep.tasks import TASKS
from repro.metrics import METRICS
from repro.models.learner import EngineSettings, Training
from repro.strategies import BUILT_IN, ORACLE

Decorator = Callable[[Any], Any]
SELECTABLE = [name for name in BUILT_IN if name != ORACLE]
PATH = options.UserPath()
FILE_OR_FOLDER = options.UserPath(exists=True)


class ManySheets(click.Command):
    """Lets one --labeled take several files, as a shell gives them for `--labeled round*.xlsx`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_files = any(isinstance(parameter, click.Argument) for parameter in self.params)
        if takes_files and args and args[0].startswith("-"):  # the pool is still to come
            return super().parse_args(ctx, args)
        spread: list[str] = []
        for word in args:
            follows_a_sheet = spread[-2:-1] == ["--labeled"] and not word.startswith("-")
            spread += ["--labeled", word] if follows_a_sheet else [word]
        return super().parse_args(ctx, spread)


def _all_of(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _columns(_: click.Context, __: click.Parameter, renamings: Sequence[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for renaming in renamings:
        ours, equals, yours = renaming.partition("=")
        if not equals:
            raise click.BadParameter(f"{renaming!r} is not of the form OURS=YOURS")
        columns.setdefault(ours.strip(), []).append(yours)
    return columns


def _labeled(*, required: bool) -> Decorator:
    text = "Sheets that you filled in, exports of Label Studio, or a folder of them."
    return click.option("--labeled", type=FILE_OR_FOLDER, multiple=True, required=required, help=text)


pool = click.option(
    "--pool", type=options.FILE, multiple=True, help="Restores text that a spreadsheet damaged."
)
task_options = _all_of(
    click.option("--task", help=f"{', '.join(TASKS)}, or any name with --prompt."),
    click.option("--prompt", help='Your own prompt, with columns in braces: "Correct this: {input}".'),
    click.option(
        "--column", "columns", multiple=True, metavar="OURS=YOURS", callback=_columns,
        help='Your name for a column: "input=Ticket text".',
    ),
)  # fmt: skip
training_options = _all_of(
    click.option(
        "--model", default=DEFAULT_MODEL, show_default=True, help="A Hugging Face model or a folder."
    ),
    click.option("--epochs", type=options.COUNT, help=f"[default: {Training.epochs}]"),
    click.option("--learning-rate", type=float, help=f"[default: {Training.learning_rate}]"),
    click.option("--batch-size", type=options.COUNT, help=f"In training.  [default: {Training.batch_size}]"),
    click.option("--seed", type=int, help="[default: 0]"),
)
running_options = _all_of(
    click.option(
        "--max-input-tokens", type=options.COUNT, help=f"[default: {EngineSettings.max_input_tokens}]"
    ),
    click.option(
        "--max-new-tokens", type=options.COUNT, help="The output limit.  [default: from the labels]"
    ),
    click.option("--batch-tokens", type=options.COUNT, help="Lower it if the GPU runs out of memory."),
    options.engine,
    options.device,
)
language = click.option("--language", help="A code such as de. It decides how metrics split words.")


@click.command(cls=ManySheets)
@click.argument("file", type=options.FILE, nargs=-1, required=True)
@click.option("--n", type=click.IntRange(min=0), required=True, help="How many rows to pick.")
@click.option(
    "--output",
    type=PATH,
    required=True,
    help="A .xlsx, .csv, .tsv or .jsonl sheet, or .json for Label Studio.",
)
@_labeled(required=False)
@click.option(
    "--strategy", default="random", show_default=True, help=f"{', '.join(SELECTABLE)}, or file.py:function."
)
@click.option(
    "--holdout", type=click.IntRange(min=0), default=0, help="Also draw so many rows for `evaluate`."
)
@click.option("--drafts", is_flag=True, help="Add the current model's output for each picked row.")
@task_options
@training_options
@click.option("--save-model", type=PATH, help="Also do what `train` does, into this folder.")
@click.option("--mc-candidates", type=options.COUNT, help="Let mc_dropout score only so many random rows.")
@language
@running_options
def select(
    file: Sequence[Path],
    n: int,
    output: Path,
    labeled: Sequence[Path],
    strategy: str,
    holdout: int,
    drafts: bool,
    save_model: Path | None,
    **given: Any,
) -> None:
    """Write the next rows of FILE to label. Several files make one pool."""
    session = Session(file, **_given(given))
    session.label(labeled, leave_out=[output])
    click.echo(session.summary, err=True)
    batch = session.select(n, strategy, holdout=holdout, drafts=drafts, output=output, save_model=save_model)
    if not batch:
        click.echo("There is no row to label, so no sheet was written.")
        return
    held_out = f", {holdout} of them held out for testing" * bool(holdout)
    click.echo(f"Wrote {len(batch)} rows to {output}{held_out}.")
    if output.suffix.lower() == LABEL_STUDIO:
        click.echo(
            f"In Label Studio, paste {output.with_suffix('.xml')} as the labeling config "
            f"and import {output}. Then pass its JSON or CSV export back with --labeled."
        )
    else:
        click.echo(
            f"Type each label, or the word `{UNUSABLE}`, into `target`. Then pass it back with --labeled."
        )
    if not (session.labeled or session.held_out) and (spare := min(len(session.unlabeled) - n, 50)):
        click.echo(
            f"To measure the model later, run this again with --holdout {spare}, which adds test rows."
        )


@click.command(cls=ManySheets)
@_labeled(required=True)
@click.option("--test", type=options.FILE, help="Labeled test rows.  [default: the held-out rows]")
@click.option("--out", type=PATH, required=True, help="A folder for curve.csv and curve.png.")
@click.option("--metric", help=f"{', '.join(METRICS)}, or file.py:function.  [default: the task's]")
@click.option(
    "--points", type=click.IntRange(min=2), default=4, show_default=True, help="How many models to train."
)
@pool
@task_options
@training_options
@language
@running_options
def evaluate(pool: Sequence[Path], test: Path | None, out: Path, points: int, **given: Any) -> None:
    """Draw the learning curve, and say whether more labels would help."""
    session = Session(pool or None, **_given(given))
    click.echo(session.summary, err=True)
    click.echo(session.evaluate(test, out=out, points=points))


@click.command(cls=ManySheets)
@_labeled(required=True)
@click.option("--output", type=PATH, required=True, help="A new or empty folder for the model.")
@pool
@task_options
@training_options
@running_options
def train(pool: Sequence[Path], output: Path, **given: Any) -> None:
    """Fine-tune a model on your labels, and save it for `predict`."""
    session = Session(pool or None, **_given(given))
    click.echo(session.summary, err=True)
    session.save(output)
    click.echo(f"Saved the model in {output}. `al4nlg predict` needs only that folder and a file.")


@click.command()
@click.argument("model_dir")
@click.argument("file", type=options.FILE, nargs=-1, required=True)
@click.option(
    "--output", type=PATH, required=True, help="A .csv, .tsv, .xlsx, .jsonl, .json or .parquet file."
)
@task_options
@running_options
def predict(model_dir: str, file: Sequence[Path], output: Path, **given: Any) -> None:
    """Write the rows of FILE with the model's output for each.

    MODEL_DIR is a folder from `train`. It holds the prompt, the columns and the limits.
    """
    count = Session.load(model_dir, **_given(given)).predict_file(file, output)
    click.echo(f"Wrote {count:,} rows to {output}, with the model's text in the column `output`.")


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


COMMANDS = (select, evaluate, train, predict)
