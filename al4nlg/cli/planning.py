"""How long a study takes on this machine, and what fits into the time that there is: `plan`."""

import math
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click
from click.core import ParameterSource
from tqdm import tqdm

from al4nlg.cli import options
from repro import jobs as grid
from repro.errors import SettingsError
from repro.jobs import Job, Part, datasets_of
from repro.run.budget import Portion, portions
from repro.run.hardware import Hardware
from repro.run.measurement import Estimate, estimate
from repro.run.preparation import Preparation
from repro.run.workload import Workload, download_bytes, output_bytes
from repro.settings import MIN_REPETITIONS
from repro.store.layout import Layout
from repro.store.records import Store
from repro.study import Study

HOUR = 3600
WAYS = {(True, True): "either way", (True, False): "only for", (False, True): "only against"}


@click.command()
@options.launch
@click.option(
    "--hours",
    type=click.FloatRange(0, math.inf, min_open=True),
    help="Print the command for the most useful part that fits into this time.",
)
def plan(
    study: Study, out: Path, raw: Path | None, hardware: Hardware, part: Part, hours: float | None
) -> None:
    """List the jobs, and estimate hours and disk from a short measurement on this machine."""
    layout, jobs, last_round = Layout(out), part.of(study), part.last_round(study)
    preparation = Preparation(study, layout, raw, hardware.local_device())
    try:
        hardware.check_fit(study, preparation.device)
    except SettingsError as error:
        if hours:
            raise
        _list_jobs(study, dict.fromkeys(jobs, ""), last_round)
        click.echo(f"Nothing was measured: {error}")
        return
    layout.check_writable()
    if hours:
        jobs = _with_their_corpus(jobs, preparation)
    measured = estimate(study, jobs, hardware, lambda _: preparation)
    if hours:
        portion = _most_useful(preparation.store, jobs, last_round, measured, hours)
        _say_portion(study, portion, measured)
        jobs, last_round = portion.jobs, portion.last_round
    else:
        workload = Workload(jobs, measured.costs, last_round)
        _list_jobs(
            study, {job: tqdm.format_interval(workload.job_seconds_left(job)) for job in jobs}, last_round
        )
        say_hours(workload, measured)
    size = tqdm.format_sizeof(output_bytes(study, layout, jobs, measured.model_width, last_round), "B")
    downloads = tqdm.format_sizeof(download_bytes(datasets_of(study, jobs), layout, raw), "B")
    click.echo(f"Estimated disk: {size} in {out}, and {downloads} of corpora to download")
    if rough := ", ".join(measured.on_stand_ins):
        click.echo(f"Measured on stand-in text, so rough until `make data` has run: {rough}")


COMMANDS = (plan,)


def say_hours(workload: Workload, measured: Estimate) -> None:
    alone, together = (tqdm.format_interval(workload.seconds_left(n)) for n in (1, measured.workers))
    click.echo(f"Estimated time: {alone} on one worker ({measured.hardware}), without preparing the data")
    if measured.workers > 1:
        click.echo(f"With {measured.workers} workers: {together}")


def _list_jobs(study: Study, times: Mapping[Job, str], last_round: int) -> None:
    width = max(len(str(job)) for job in times)
    for index, job in enumerate(grid.plan(study)):
        if job in times:
            click.echo(f"{index:>4}  {job!s:<{width}}  {times[job]:>9}".rstrip())
    click.echo(f"{len(times)} jobs, {len(times) * last_round:,} rounds")


def _with_their_corpus(jobs: Sequence[Job], preparation: Preparation) -> list[Job]:
    """A run would pass over the others, so they must get no time and decide no claim."""
    specs = datasets_of(preparation.study, jobs)
    advice = {spec.name: how for spec in specs if (how := preparation.how_to_request(spec))}
    if len(advice) == len(specs):
        raise SettingsError("\n".join(advice.values()))
    if advice:
        click.echo(f"Left out, because the corpus must be requested first: {', '.join(advice)}")
    return [job for job in jobs if job.dataset not in advice]


def _most_useful(
    store: Store, jobs: Sequence[Job], last_round: int, measured: Estimate, hours: float
) -> Portion:
    # The rounds of a warm start compare nothing.
    rounds = range(min(store.study.warm_start + 1, last_round), last_round + 1)
    recorded = {job: len(store.rounds(job)) for job in jobs}
    done = {n: recorded | {job: n for job in jobs if store.is_done_elsewhere(job, n)} for n in rounds}

    def seconds_for(some: Sequence[Job], last: int) -> float:
        return Workload(some, measured.costs, last, done[last]).seconds_left(measured.workers)

    least = math.inf
    for portion in portions(jobs, rounds, seconds_for):
        if portion.seconds > hours * HOUR:
            least = min(least, portion.seconds)
        elif any(done[portion.last_round][job] < portion.last_round for job in portion.jobs):
            return portion
    if least == math.inf:
        raise SettingsError(f"nothing is left to run in {store.layout.out}")
    shortest = tqdm.format_interval(least)
    raise SettingsError(f"nothing fits into {hours:g} hours: the smallest part takes an estimated {shortest}")


def _say_portion(study: Study, portion: Portion, measured: Estimate) -> None:
    from paper_figures.names import counted

    datasets = [spec.name for spec in datasets_of(study, portion.jobs)]
    repetitions = sorted({job.repetition for job in portion.jobs})
    click.echo(
        "The most useful part that fits has "
        f"{portion.last_round} of {counted(len(study.schedule), 'round')}, "
        f"{len(datasets)} of {counted(len(study.datasets), 'dataset')} "
        f"and {len(repetitions)} of {counted(study.repetitions, 'repetition')}:"
    )
    narrowed: dict[str, Sequence[object]] = {
        "dataset": datasets if len(datasets) < len(study.datasets) else [],
        "repetition": repetitions if len(repetitions) < study.repetitions else [],
        "rounds": [portion.last_round] if portion.last_round < len(study.schedule) else [],
        "hours": [],
    }
    click.echo(f"\n    {shlex.join(_reproduce_command(narrowed))}\n")
    click.echo("\n".join(_what_it_decides(study, portion)))
    click.echo(
        f"Estimated time: {tqdm.format_interval(portion.seconds)} with {counted(measured.workers, 'worker')} "
        f"({measured.hardware}), without preparing the data"
    )


def _reproduce_command(replaced: Mapping[str, Sequence[object]]) -> Iterator[str]:
    """With the options that this command was given, apart from those that are replaced."""
    context = click.get_current_context()
    # Make runs the program from an environment that the user's shell has not activated.
    yield from ("al4nlg" if shutil.which("al4nlg") else sys.argv[0], "reproduce", context.params["source"])
    for option in (each for each in context.command.params if isinstance(each, click.Option)):
        name = str(option.name)
        values = context.params[name] if option.multiple else [context.params[name]]
        was_given = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        for value in replaced.get(name, values if was_given else []):
            yield from (option.opts[0], str(value))


def _what_it_decides(study: Study, portion: Portion) -> Iterator[str]:
    from paper_figures.claims import CLAIMS

    if len({job.repetition for job in portion.jobs}) < MIN_REPETITIONS:
        yield f"It decides nothing by itself, because a verdict takes {MIN_REPETITIONS} repetitions."
        return
    lines = []
    for number, claim in enumerate(CLAIMS, 1):
        reach = claim.needs.reach(study, portion.jobs, portion.last_round)
        if way := WAYS.get((reach.support, reach.refute)):
            lines.append(f"{number:>4}  {way:<12}  {claim.text}")
    if lines:
        yield from ("If the scores are clear enough, it can decide these of the paper's claims:", *lines)
    else:
        yield "It can decide none of the paper's claims."
