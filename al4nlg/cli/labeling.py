"""`al4nlg select`, `evaluate`, `train` and `predict`."""

import shlex
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import click

from al4nlg.cli import options
from al4nlg.labeling.batch_files import LABEL_STUDIO
from al4nlg.labeling.defaults import SMALL, T5_TRAINING
from al4nlg.labeling.folders import PAGE
from al4nlg.labeling.keys import UNUSABLE
from al4nlg.labeling.project import is_project, next_sheet
from al4nlg.labeling.saved import RECIPE
from al4nlg.labeling.session import POINTS, Session
from al4nlg.labeling.verdict import BATCH, TEST_ROWS
from data_prep.tasks import TASKS
from paper_figures.names import counted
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
        takes_files = any(isinstance(each, click.Argument) and each.required for each in self.params)
        if takes_files and args and args[0].startswith("-"):  # the pool is still to come
            return super().parse_args(ctx, args)
        spread: list[str] = []
        for word in args:
            follows_a_sheet = spread[-2:-1] == ["--labeled"] and not word.startswith("-")
            spread += ["--labeled", word] if follows_a_sheet else [word]
        return super().parse_args(ctx, spread)


def _all_of(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _by_architecture(key: str) -> str:
    return f"[default: {getattr(T5_TRAINING, key)} for a T5, else {getattr(Training, key)}]"


def _columns(_: click.Context, __: click.Parameter, renamings: Sequence[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for renaming in renamings:
        ours, equals, yours = renaming.partition("=")
        if not equals:
            raise click.BadParameter(f"{renaming!r} is not of the form OURS=YOURS")
        columns.setdefault(ours.strip(), []).append(yours)
    return columns


folder = click.argument("folder", type=options.FOLDER, required=False)
labeled = click.option(
    "--labeled", type=FILE_OR_FOLDER, multiple=True,
    help="Sheets that you filled in, exports of Label Studio, or a folder of them. A project reads its own.",
)  # fmt: skip
pool = click.option(
    "--pool", type=options.FILE, multiple=True,
    help="The original rows, in place of a project's. They restore text that a spreadsheet damaged.",
)  # fmt: skip
kept_apart = click.option(
    "--test", "kept_apart", type=options.FILE,
    help="The test rows that you give `evaluate`. No row that overlaps them is offered or trained on.",
)  # fmt: skip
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
        "--model", help=f"A Hugging Face model or a folder.  [default: {SMALL}, or a larger one on a GPU]"
    ),
    click.option("--epochs", type=options.COUNT, help=_by_architecture("epochs")),
    click.option("--learning-rate", type=float, help=_by_architecture("learning_rate")),
    click.option(
        "--average-weights/--no-average-weights",
        default=None,
        help=f"End with the average of the epochs' weights.  {_by_architecture('average_weights')}",
    ),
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
@click.argument("file", type=FILE_OR_FOLDER, nargs=-1, required=True, metavar="POOL... | FOLDER")
@click.option("--n", type=click.IntRange(min=0), default=BATCH, show_default=True, help="Rows to pick.")
@click.option(
    "--output",
    type=PATH,
    help="A .xlsx, .csv, .tsv or .jsonl sheet, or .json for Label Studio.  [default: the project's next]",
)
@labeled
@pool
@kept_apart
@click.option(
    "--strategy", default="random", show_default=True, help=f"{', '.join(SELECTABLE)}, or file.py:function."
)
@click.option(
    "--holdout", type=click.IntRange(min=0), default=0, help="Also draw so many rows for `evaluate`."
)
@click.option("--drafts", is_flag=True, help="Add the current model's output for each picked row.")
@click.option("--drafts-from", type=options.FILE, help="Take the drafts from this table's column `output`.")
@task_options
@training_options
@click.option("--save-model", type=PATH, help="Also do what `train` does, into this folder.")
@click.option("--mc-candidates", type=options.COUNT, help="Let mc_dropout score only so many random rows.")
@language
@running_options
def select(
    file: Sequence[Path],
    pool: Sequence[Path],
    n: int,
    output: Path | None,
    strategy: str,
    holdout: int,
    drafts: bool,
    drafts_from: Path | None,
    save_model: Path | None,
    **given: Any,
) -> None:
    """Write the next rows to label.

    The first sheet makes its folder a project. From then on, name that FOLDER in place of the POOL, which
    may be several files.
    """
    folders, pool = [*filter(Path.is_dir, file)], [*(path for path in file if not path.is_dir()), *pool]
    if len(folders) > 1:
        raise click.UsageError("Name one project's folder.")
    project = next(iter(folders), None) or _project_among([output.parent] if output else [], given)
    if not (output := output or (project and next_sheet(project))):
        raise click.UsageError("Name the first sheet, as in --output labels/1.xlsx.")
    output = next_sheet(output) if is_project(output) else output
    session = _session(project, pool, [output, *filter(None, [drafts_from])], given)
    batch = session.select(
        n, strategy, holdout=holdout, drafts=drafts, drafts_from=drafts_from, output=output,
        save_model=save_model,
    )  # fmt: skip
    if not batch:
        click.echo("There is no row to label, so no sheet was written.")
        return
    held_out = f", {holdout} of them held out for testing" * bool(holdout)
    click.echo(f"Wrote {counted(len(batch), 'row')} to {output}{held_out}.")
    home = session.project or output.parent
    where = shlex.quote(str(home))
    if output.suffix.lower() == LABEL_STUDIO:
        click.echo(
            f"In Label Studio, paste {output.with_suffix('.xml')} as the labeling config "
            f"and import {output}. Then put its JSON or CSV export into the folder `{where}`."
        )
    else:
        back = f" Then move it into the folder `{where}`." * (home.resolve() != output.parent.resolve())
        click.echo(f"Type each label, or the word `{UNUSABLE}`, into `target`, and save the sheet.{back}")
    if session.held_out and home.resolve() != Path.cwd().resolve():  # which seldom holds only sheets
        click.echo(f"After that, `al4nlg evaluate {where}` says what to do next.")
    elif (
        not (session.labeled or session.held_out)
        and (spare := min(len(session.unlabeled) - n, TEST_ROWS)) > 0
    ):
        again = f"al4nlg select {where} --n 0" if project else "this again with"
        click.echo(f"To measure the model later, run {again} --holdout {spare}, which adds test rows.")


@click.command(cls=ManySheets)
@folder
@labeled
@click.option("--test", type=options.FILE, help="Labeled test rows.  [default: the held-out rows]")
@click.option(
    "--out", type=PATH, help="A folder for the page, the curve and the outputs.  [default: FOLDER/evaluation]"
)
@click.option(
    "--metric", multiple=True,
    help=f"{', '.join(METRICS)}, or file.py:function. Repeat it for more.  [default: by task and labels]",
)  # fmt: skip
@click.option(
    "--outputs", type=FILE_OR_FOLDER, multiple=True,
    help="Also score a table's column `output`, or a saved model. Repeat it for more.",
)  # fmt: skip
@click.option(
    "--points", type=click.IntRange(min=2), default=POINTS, show_default=True, help="Models to train."
)
@pool
@task_options
@training_options
@language
@running_options
def evaluate(
    folder: Path | None,
    pool: Sequence[Path],
    test: Path | None,
    out: Path | None,
    metric: Sequence[str],
    outputs: Sequence[Path],
    points: int,
    **given: Any,
) -> None:
    """Draw the learning curve, show the outputs, and say what to do next.

    FOLDER is a project, or a model from `train` that is scored on the rows of --test.
    """
    if folder and (folder / RECIPE).is_file():
        if given.pop("labeled") or pool or given.pop("model") or not test:
            raise click.UsageError(
                "Score a saved model on --test alone, or pass it as --outputs of a project."
            )
        session = Session.load(folder, **_given(given))
    else:
        folder = folder or _project_among(given["labeled"], given)
        session = _session(folder, pool, outputs, given)
    out = out or (session.project or Path()) / "evaluation"
    evaluation = session.evaluate(test, out=out, points=points, metric=metric, outputs=outputs)
    click.echo(f"Open {out / PAGE} to read the outputs.\n", err=True)
    click.echo(evaluation)


@click.command(cls=ManySheets)
@folder
@labeled
@click.option(
    "--output", type=PATH, help="A new or empty folder for the model.  [default: FOLDER/model-LABELS]"
)
@pool
@kept_apart
@task_options
@training_options
@running_options
def train(folder: Path | None, pool: Sequence[Path], output: Path | None, **given: Any) -> None:
    """Fine-tune a model on the labels of the project FOLDER or of --labeled, and save it for `predict`."""
    session = _session(folder or _project_among(given["labeled"], given), pool, [], given)
    output = output or (session.project or Path()) / f"model-{len(session.labeled)}"
    session.save(output)
    click.echo(
        f"Saved the model. Use it with `al4nlg predict {shlex.quote(str(output))} FILE --output FILE`."
    )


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


def _project_among(folders: Sequence[Path], given: dict[str, Any]) -> Path | None:
    """A command that names its task stands on its own."""
    return None if given["task"] or given["prompt"] else next(filter(is_project, folders), None)


def _session(
    project: Path | None, pool: Sequence[Path], leave_out: Sequence[Path], given: dict[str, Any]
) -> Session:
    """`leave_out` are the command's other files, which may lie among the labels."""
    settings = _given(given | {"pool": pool or None})
    test = settings.pop("kept_apart", None)
    if project:
        session = Session.open(project, leave_out=leave_out, **settings)
    else:
        labels = settings.pop("labeled")
        if not (labels or pool):
            raise click.UsageError("Name a project's folder, or pass --labeled.")
        session = Session(**settings)
        session.label(labels, leave_out=leave_out)
    if test:
        session.keep_apart(test)
    click.echo(session.summary, err=True)
    return session


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


COMMANDS = (select, evaluate, train, predict)
