"""Several output folders and exports of one study, as one output folder. They are only read.

Each job comes whole from one of them: the one with the most rounds, then with the most records, then the one
named first. What lacks records is kept as rows beside the records, from where every later table has it.
"""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

from data_prep.atomic import creating_folder
from data_prep.hashing import sha256_of
from data_prep.prepared import RECORD, read_dataset_record
from repro.errors import SettingsError, StudyError
from repro.jobs import Job
from repro.settings import MIN_REPETITIONS, Binds, keys_marked
from repro.store.checksums import pin_files, verify_results
from repro.store.identity import Fact, RecordFacts, Share, obstacles, unknown_data, with_strategy_code
from repro.store.layout import Layout
from repro.store.local_paths import PublicNames, without_paths
from repro.store.provenance import RecordedDataset, RecordedStudy
from repro.store.records import (
    FirstBatchRecord,
    Notes,
    Records,
    RoundRecord,
    RowsRecord,
    Trajectory,
    copy_record,
    read_notes,
    read_record,
    write_notes,
    write_record,
)
from repro.store.row_numbers import ids_by_row_number, renamed_records
from repro.store.tables import Tables
from repro.store.tidy import BASELINES, REPRODUCTIONS, Cells, score_in
from repro.store.trajectories import (
    by_job,
    from_records,
    from_rows,
    from_tables,
    is_same_round,
    jobs_of,
    reproductions,
    round_cells,
)


def merge(folders: Sequence[Path], out: Path) -> dict[str, int]:
    """Return how many jobs came from each folder, by the name that it has in the tables."""
    if out.exists() and any(out.iterdir()):
        raise StudyError(f"{out} is not empty: choose a new folder. To add to it, name it among the others.")
    if around := [folder for folder in folders if out.resolve().is_relative_to(folder.resolve())]:
        raise StudyError(f"{out} lies in {around[0]}, which is to stay as it is: choose another folder")
    sources = [_Source(Layout(folder), name) for folder, name in zip(folders, _names(folders), strict=True)]
    for first, second in combinations(sources, 2):
        if found := obstacles(first.share, second.share):
            pair = f"{first.layout.out} and {second.layout.out}"
            raise SettingsError(f"{pair} are not the same experiment: {'; '.join(found)}")
    study, taken = _joint_study(sources), dict.fromkeys((source.name for source in sources), 0)
    with creating_folder(out) as folder:
        target = Layout(folder)
        for dataset in study.datasets:
            _copy_data(dataset, sources, target)
            writer = _DatasetWriter(target, dataset, [s for s in sources if dataset.name in s.share.datasets])
            for name in writer.write([job for job in jobs_of(study) if job.dataset == dataset.name]):
                taken[name] += 1
        Tables(target).write(study)
    return taken


def _names(folders: Sequence[Path]) -> list[str]:
    """Only the last name, since the rest of a path may tell a user's."""
    seen, names = Counter[str](), []
    for folder in folders:
        name = Path(os.path.abspath(folder)).name  # noqa: PTH100  # keeps a link's name
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


@dataclass(frozen=True)
class _Offer:
    """What one folder has of a job."""

    source: "_Source"
    job: Job  # under the label that it has there
    trajectory: Trajectory
    recorded: tuple[int, bool]  # the extent of its records
    rounds: list[Cells]  # of every computation that the folder knows of


class _Source:
    def __init__(self, layout: Layout, name: str) -> None:
        self.layout, self.name = layout, name
        self.study = study = with_strategy_code(layout)
        if any(dataset.rescored_from for dataset in study.datasets):
            raise StudyError(f"{layout.out} was rescored: merge the runs themselves, and rescore the result")
        verify_results(layout)
        self.public = PublicNames.of(study.settings, study.datasets)
        self.offers = self._offers()
        if not self.offers:
            raise StudyError(f"{layout.out} has no finished round: run the study first, or leave it out")
        datasets = sorted({job.dataset for job in self.offers})
        labels = list(dict.fromkeys(job.strategy for job in self.offers))
        self.share = Share(without_paths(study), datasets, labels)
        if unknown := unknown_data(self.share.datasets, self.share.facts(rounds=0)):
            raise StudyError(f"{layout.out} cannot be merged: {'; '.join(unknown)}")

    def _offers(self) -> dict[Job, _Offer]:
        """By the job's name without paths. The records may be ahead of the tables, or behind them."""
        layout, study, offers = self.layout, self.study, {}
        records, tabulated = Records(layout, study.settings), from_tables(layout, study)
        reproduced = by_job(REPRODUCTIONS, layout, study)
        for job in jobs_of(study):
            recorded, (merged, others) = from_records(records, job), from_rows(records, job)
            if recorded or merged:
                RecordFacts(study, job.dataset, job.strategy).check(layout, job.repetition)
            if known := [each for each in (recorded, merged, tabulated.get(job)) if each]:
                offers[Job(job.dataset, self.public(job.strategy), job.repetition)] = _Offer(
                    source=self,
                    job=job,
                    trajectory=max(known, key=lambda each: each.extent),
                    recorded=recorded.extent if recorded else (0, False),
                    rounds=[row for each in known for row in each.rounds] + others + reproduced[job],
                )
        return offers


def _joint_study(sources: Sequence[_Source]) -> RecordedStudy:
    """It plans all that any of them plans. Each thing is described by the first folder that has run it."""
    shares = [source.share for source in sources]
    studies, first = [share.study for share in shares], shares[0].study
    plans = [study.settings for study in studies]
    settings: dict[str, Any] = {
        "strategies": tuple(dict.fromkeys(label for plan in plans for label in plan.strategies)),
        "schedule": max((plan.schedule for plan in plans), key=len),
        "repetitions": max(plan.repetitions for plan in plans),
        "analysis_batch": max(plan.analysis_batch for plan in plans),
        # The strictest rules, so that the order of the folders decides no verdict.
        "margin": min(plan.margin for plan in plans),
        "anytime_valid": any(plan.anytime_valid for plan in plans),
    }
    for key in keys_marked(Binds.ITS_STRATEGIES):
        using = (share.study.settings for share in shares if Fact(key) in share.facts(rounds=0))
        settings[key] = getattr(next(using, first.settings), key)

    def study_of(label: str) -> RecordedStudy:
        planning = (share for share in shares if label in share.study.settings.strategies)
        return max(planning, key=lambda share: label in share.labels).study

    def entry(name: str) -> RecordedDataset:
        found = ((share, each) for share in shares for each in share.study.datasets if each.name == name)
        share, dataset = max(found, key=lambda pair: (name in pair[0].datasets, bool(pair[1].record)))
        return dataset.model_copy(update={"analysis_batch": share.study.analysis_size(dataset)})

    own = {label: study_of(label) for label in settings["strategies"]}.items()
    settings["variants"] = {k: study.settings.variants[k] for k, study in own if k in study.settings.variants}
    names = dict.fromkeys(dataset.name for study in studies for dataset in study.datasets)
    joint = first.model_copy(
        update={
            "settings": first.settings.model_copy(update=settings),
            "strategy_code": {k: study.strategy_code[k] for k, study in own if k in study.strategy_code},
            "strategy_parts": {k: study.strategy_parts[k] for k, study in own if k in study.strategy_parts},
            "datasets": list(map(entry, names)),
        }
    )
    return joint.after_plans(study.first_plan for study in studies if study.first_plan >= MIN_REPETITIONS)


def _copy_data(dataset: RecordedDataset, sources: Sequence[_Source], target: Layout) -> None:
    """From the folder that has most of it, so that a run need not prepare the dataset again."""
    if dataset.record is None:
        return
    at_hand = []
    for source in sources:
        folder = source.layout.data(dataset.name)
        described = next((each.record for each in source.study.datasets if each.name == dataset.name), None)
        prepared = read_dataset_record(folder)
        if (record := prepared or described) and record.sha256 == dataset.record.sha256:
            hashes = {folder / name: digest for name, digest in record.file_hashes.items()}
            at_hand.append([path for path in hashes if path.is_file() and sha256_of(path) == hashes[path]])
            at_hand[-1] += [folder / RECORD] if prepared else []
    for path in max(at_hand, key=len, default=[]):
        target.data(dataset.name).mkdir(parents=True, exist_ok=True)
        pin_files(target, [shutil.copyfile(path, target.data(dataset.name) / path.name)])


@dataclass(frozen=True)
class _DatasetWriter:
    target: Layout
    dataset: RecordedDataset
    sources: Sequence[_Source]  # those that have run it

    def write(self, jobs: Sequence[Job]) -> list[str]:
        """Return the name of the folder that each begun job came from."""
        if not self.sources:
            return []
        self._write_notes()
        offered = {job: [each.offers[job] for each in self.sources if job in each.offers] for job in jobs}
        return [self._write_job(job, offers) for job, offers in offered.items() if offers]

    def _write_notes(self) -> None:
        name, source = self.dataset.name, self.sources[0]
        if (notes := read_notes(source.layout, name)) is None:
            rows = BASELINES.read(source.layout).values() if BASELINES.path(source.layout).exists() else ()
            baselines = {row["baseline"]: score_in(row) for row in rows if row["dataset"] == name.strip()}
            described = self.dataset.model_dump(include={*Notes.model_fields}, exclude_unset=True)
            notes = Notes(**described, baselines=baselines)
        write_notes(self.target, name, source.public(notes.model_dump(mode="json", exclude_unset=True)))

    @cached_property
    def _ids(self) -> dict[str, str]:
        """An export has row numbers in their place. Without the data they stay, until a run prepares it."""
        return ids_by_row_number(self.target, self.dataset.name) if self.dataset.may_be_a_table else {}

    def _write_job(self, job: Job, offers: Sequence[_Offer]) -> str:
        taken = max(offers, key=lambda offer: (offer.trajectory.extent, offer.recorded))
        source, trajectory = taken.source, taken.trajectory
        self._copy_records(job, taken, offers)
        rounds = (row | {"by": _who_ran(row, offers)} for offer in offers for row in offer.rounds)
        others = reproductions(trajectory, rounds)
        lacks_records = trajectory.extent > taken.recorded
        if lacks_records or others:
            facts = RecordFacts(source.share.study, job.dataset, job.strategy)
            rows = [source.public(row) | {"by": _who_ran(row, offers)} for row in trajectory.rounds]
            kept = trajectory.renamed(self._ids).model_copy(update={"rounds": rows})
            record = RowsRecord(
                settings=facts.of_rounds[len(trajectory.trained)],
                batch_settings=facts.of_first_batch if lacks_records and trajectory.batch else {},
                trajectory=kept if lacks_records else None,
                reproductions=others,
            )
            write_record(self.target.rows(job), record)
        return source.name

    def _copy_records(self, job: Job, taken: _Offer, offers: Sequence[_Offer]) -> None:
        layout, (rounds, has_batch) = taken.source.layout, taken.recorded

        def copy(path: Path, target: Path, record: RoundRecord | FirstBatchRecord) -> None:
            changes = taken.source.public(record.model_dump(include={"settings", "signature"}))
            if isinstance(record, RoundRecord):
                changes["by"] = _who_ran(round_cells(record), offers)
            copy_record(path, target, record.model_copy(update=changes))

        for path, record in renamed_records(layout.trajectory(taken.job), self._ids):
            if isinstance(record, RowsRecord):
                continue
            is_planned = 0 < record.round <= rounds if isinstance(record, RoundRecord) else has_batch
            if is_planned:
                copy(path, self.target.trajectory(job) / path.name, record)
        if rounds and (zero_shot := read_record(path := layout.zero_shot_of(taken.job), RoundRecord)):
            shared = read_record(self.target.zero_shot(job.dataset), RoundRecord)
            if shared is None:
                copy(path, self.target.zero_shot(job.dataset), zero_shot)
            elif shared.seconds != zero_shot.seconds:
                copy(path, self.target.round(job, 0), zero_shot)


def _who_ran(row: Cells, offers: Sequence[_Offer]) -> str:
    """Whoever an earlier merge has named. Of a folder and a copy that went on from it, the shorter one."""
    copies = [
        (not each["by"], offer.trajectory.extent, each["by"] or offer.source.name)
        for offer in offers
        for each in offer.rounds
        if is_same_round(each, row)
    ]
    return str(min(copies, key=lambda copy: copy[:2])[2])
