"""One recorded round again: fine-tune on its recorded picks with its seed, and score the test set."""

from collections.abc import Collection, Sequence
from operator import itemgetter
from pathlib import Path

from repro.errors import SettingsError
from repro.jobs import Job
from repro.models.devices import describe_device
from repro.models.learner import EarlyLoss
from repro.run.hardware import precision_on
from repro.run.preparation import Preparation
from repro.run.trajectory import WorkerCache, make_experiment
from repro.store.identity import differences
from repro.store.layout import Layout
from repro.store.provenance import RecordedStudy, read_study
from repro.store.row_numbers import ids_by_row_number, is_row_number
from repro.store.setup import Setup
from repro.store.tidy import JOB, SELECTIONS
from repro.study import Study


def rerun_round(
    study: Study, layout: Layout, raw: Path | None, device: str, record: Layout, job: Job, number: int
) -> tuple[float, EarlyLoss]:
    """Its score and its loss. The data is prepared in `layout`. No round is written there."""
    recorded, picks = read_study(record), _read_picks(record, job, number)
    study = _by_the_rules_of(recorded, study)
    ready = Preparation(study, layout, raw, device).run([study.dataset(job.dataset)])
    if ready.unavailable:
        raise SettingsError(f"{job.dataset} is not here: choose a round of another dataset with --dataset")
    precision = precision_on(device, study)
    setup = Setup(study, layout, ready.checkpoint, ready.engine, device, precision, {}, ready.classifiers)
    if found := differences(recorded, setup.describe(), [job.dataset]):
        raise SettingsError(f"{record.out} is not a run of the study {study.name!r}: {'; '.join(found)}")
    experiment = make_experiment(setup, job, WorkerCache())
    ids = ids_by_row_number(layout, job.dataset) if any(map(is_row_number, picks)) else {}
    picks = [ids.get(picked, picked) for picked in picks]
    position_of = {example.id: position for position, example in enumerate(experiment.pool)}
    _check_picks(picks, position_of.keys(), sum(recorded.settings.schedule[:number]), record)
    experiment.fit([position_of[picked] for picked in picks], number)
    loss = EarlyLoss(experiment.learner.early_loss(), ready.engine, precision, describe_device(device))
    return experiment.evaluate()[1].value, loss


def _by_the_rules_of(recorded: RecordedStudy, study: Study) -> Study:
    """What the study leaves to a default is as it was when the record was made."""
    earlier = {dataset.name: dataset.keys_to_repeat for dataset in recorded.datasets}
    datasets = []
    for spec in study.datasets:
        keys = earlier.get(spec.name, {}).items()
        datasets.append(spec.model_copy(update={key: then for key, then in keys if not getattr(spec, key)}))
    return study.model_copy(update={"datasets": tuple(datasets)})


def _read_picks(record: Layout, job: Job, number: int) -> list[str]:
    """The ids that a job had labeled by the end of a round, in the order in which it picked them."""
    own = (row for row in SELECTIONS.read(record).values() if Job(*(row[key] for key in JOB)) == job)
    return [row["id"] for row in sorted(own, key=itemgetter("round", "rank")) if row["round"] <= number]


def _check_picks(picks: Sequence[str], pool: Collection[str], labeled: int, record: Layout) -> None:
    if len(picks) != labeled or len({picked for picked in picks if picked in pool}) != labeled:
        raise SettingsError(
            f"the picks in {SELECTIONS.path(record)} are not {labeled} distinct ones from this pool"
        )
