"""Checking results and passing them on: `verify`, `spot-check`, `export` and `merge`."""

import math
import random
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from al4nlg.cli import options
from repro.errors import SettingsError
from repro.jobs import Job, Part
from repro.run.hardware import Hardware
from repro.store import checksums
from repro.store.export import export as export_folder
from repro.store.layout import Layout
from repro.store.local_paths import PublicNames
from repro.store.merging import merge as merge_folders
from repro.store.provenance import read_study
from repro.store.tables import update_tables
from repro.study import Study

if TYPE_CHECKING:
    from paper_figures.reruns import Comparison


@click.command()
@click.argument("out", type=options.UserPath())
@click.option("--against", type=options.FOLDER, help="Also compare the scores with this recorded run's.")
@click.option(
    "--optional",
    metavar="FOLDER",
    multiple=True,
    help="Files in this folder of OUT may be absent, and its images drawn by other library versions.",
)
def verify(out: Path, against: Path | None, optional: Sequence[str]) -> None:
    """Check the files in OUT against its checksums.txt."""
    for folder in filter(None, (out, against)):
        update_tables(Layout(folder))
    verify_hashes(out, optional)
    if against:
        _verify_rerun(out, against)


@click.command()
@options.study
@options.start
@click.option("--against", type=options.FOLDER, help="The recorded run.  [default: the output folder]")
@click.option("--round", "number", type=options.COUNT, help="Only this round, from 1.")
@options.part
@options.raw
@options.device
@click.option("--threads", type=options.COUNT, help="CPU threads. Scores can depend on their number.")
def spot_check(
    study: Study,
    out: Path,
    against: Path | None,
    number: int | None,
    part: Part,
    raw: Path | None,
    device: str | None,
    threads: int | None,
) -> None:
    """Fine-tune one recorded round again from its recorded picks, and compare its score and loss.

    The round is drawn at random from those that the options leave, and if possible from those that neither
    the untouched model nor a copy of the input would pass.
    """
    from paper_figures.reruns import accept_loss, accept_round, compare_round, recorded_losses
    from paper_figures.results import read_results
    from repro.models.devices import resolve_device, using_threads
    from repro.run.spot_check import rerun_round

    folder, public = against or out, PublicNames.of(study)
    jobs = {replace(job, strategy=public(job.strategy)) for job in part.of(study)}
    update_tables(Layout(folder))
    record = read_results(folder)
    rows = record.scores[["dataset", "strategy", "repetition", "round"]].itertuples(index=False)
    rounds = [(Job(*run), n) for *run, n in rows if n and number in (None, n) and Job(*run) in jobs]
    if not rounds:
        raise SettingsError(f"{folder} has no such round")
    losses = recorded_losses(record)
    random.Random().shuffle(rounds)
    rounds.sort(key=lambda each: (*astuple(each[0]), each[1]) not in losses)
    clear = (
        (job, n) for job, n in rounds if compare_round(record, astuple(job), n, math.nan).detects_training
    )
    job, number = next(clear, rounds[0])
    click.echo(f"Checking {job}, round {number}, of {folder}")
    labels = {record.public(label): label for label in read_study(Layout(folder)).settings.strategies}
    stored = replace(job, strategy=labels.get(job.strategy, job.strategy))
    with using_threads(Hardware(threads=threads).threads_for(1)):
        score, loss = rerun_round(
            study, Layout(out), raw, resolve_device(device), Layout(folder), stored, number
        )
    comparison = compare_round(record, astuple(job), number, score)
    click.echo(_table([comparison]))
    click.echo(accept_loss(losses.get((*astuple(job), number)), loss))
    accept_round(comparison)


@click.command()
@click.argument("out", type=options.FOLDER)
@click.argument("target", type=options.UserPath(file_okay=False))
@click.option(
    "--with-records", is_flag=True, help="Add the records without outputs, so that a run can go on."
)
def export(out: Path, target: Path, with_records: bool) -> None:
    """Copy the tables and settings of OUT to the new folder TARGET.

    The copy quotes no dataset, and has no local paths and none of your tables' ids.
    """
    click.echo(
        f"{export_folder(Layout(out), Layout(target), with_records=with_records)} files are in {target}"
    )


@click.command()
@click.argument("folders", metavar="DIR DIR...", nargs=-1, required=True, type=options.FOLDER)
@click.option("--out", required=True, type=options.UserPath(file_okay=False), help="A new folder.")
def merge(folders: Sequence[Path], out: Path) -> None:
    """Join output folders and exports of one study, and leave them as they are.

    Each job comes whole from the folder that has most of its rounds. The report names each folder by its
    last name.
    """
    from paper_figures.contributions import reproductions
    from paper_figures.results import read_results

    for name, jobs in merge_folders(folders, out).items():
        click.echo(f"Jobs from {name}: {jobs}")
    results = read_results(out)
    for line in filter(None, (*reproductions(results), results.shortfall)):
        click.echo(line)
    click.echo(f"The tables are in {Layout(out).results}, and `al4nlg figures` draws them.")


COMMANDS = (verify, spot_check, export, merge)


def verify_hashes(out: Path, optional: Sequence[str] = ()) -> None:
    found = checksums.verify(Layout(out), optional)
    whole = "" if found.absent or found.other_images else "all "
    absent = f"; {found.absent} more are not drawn or downloaded" if found.absent else ""
    click.echo(f"Verified: {whole}{found.matching} files match {Layout(out).checksums}{absent}")
    if found.other_images:
        click.echo(
            f"Only image bytes differ, in {found.other_images} files that other library versions drew. "
            "Their numbers match: the CSVs are the portable check."
        )


def _verify_rerun(out: Path, against: Path) -> None:
    from paper_figures.reruns import accept_rerun, compare_runs, require_same_experiment
    from paper_figures.results import read_results

    rerun, record = read_results(out), read_results(against)
    require_same_experiment(rerun, record)
    if comparisons := compare_runs(rerun, record):
        click.echo(_table(comparisons))
    click.echo(accept_rerun(out, against, comparisons))


def _table(comparisons: Sequence["Comparison"]) -> str:
    rows: list[tuple[str, ...]] = [("", "zero-shot", "copy", "recorded", "rerun", "tolerance", "")]
    for each in comparisons:
        numbers = (each.untrained, each.copy, each.recorded, each.rerun, each.tolerance)
        cells = ("-" if math.isnan(number) else f"{number:.3f}" for number in numbers)
        rows.append((f"{each.dataset} / {each.strategy}, {each.measure}", *cells, _verdict(each)))
    width = max(len(row[0]) for row in rows)
    lines = (f"{name:<{width}}{''.join(f'{n:>11}' for n in numbers)}  {end}" for name, *numbers, end in rows)
    return "\n".join(line.rstrip() for line in lines)


def _verdict(comparison: "Comparison") -> str:
    if comparison.is_wrong:
        return "NOT TRAINED" if comparison.is_untrained else "TOO FAR"
    if comparison.is_equal:
        return "equal"
    return "no spread to judge by" if math.isnan(comparison.tolerance) else "within the tolerance"
