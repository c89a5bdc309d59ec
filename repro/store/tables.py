"""From round records to the tidy tables under `results/`. It takes a `study.json`, and no model."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from data_prep.atomic import write_text
from repro.errors import ResultsError
from repro.jobs import Job
from repro.metrics.words import count_words
from repro.settings import MIN_REPETITIONS
from repro.store.checksums import are_as_pinned, discard_figures, forget_data_except, pin_files
from repro.store.identity import RecordFacts, with_strategy_code
from repro.store.layout import Layout
from repro.store.provenance import RecordedDataset, RecordedStudy, read_study
from repro.store.records import Notes, Records, Trajectory, read_notes
from repro.store.samples import sample_of, samples_json
from repro.store.shared import look_up
from repro.store.tidy import (
    BASELINES,
    BATCHES,
    JOB,
    REPRODUCTIONS,
    ROUNDS,
    SCORES,
    SELECTIONS,
    TABLES,
    Cells,
    score_cells,
)
from repro.store.trajectories import DECIMALS, EITHER, all_versions, jobs_of, what_counts

log = logging.getLogger(__name__)

_Measured = dict[tuple[object, ...], float]  # a number of each round, and of each job's first batch


def publish(layout: Layout, texts: Mapping[Path, str]) -> None:
    """Write and pin the files. If any of them changes, the figures of the earlier ones are discarded."""
    changed = [
        path for path, text in texts.items() if not path.is_file() or path.read_bytes() != text.encode()
    ]
    if changed:
        discard_figures(layout)
    for path in changed:
        write_text(path, texts[path])
    pin_files(layout, texts)


@dataclass(frozen=True)
class _JobLines:
    state: object  # of the files and facts that they were made from
    lines: dict[str, str]  # by the table's file
    hardware: set[str]
    libraries: dict[str, str]


@dataclass
class Tables:
    """Writes a folder's tables, whoever computed its records. Only jobs that have changed are read again."""

    layout: Layout
    _jobs: dict[Job, _JobLines] = field(init=False, default_factory=dict)
    _samples: dict[str, dict[str, Any] | None] = field(init=False, default_factory=dict)

    def write(self, study: RecordedStudy) -> None:
        with self.layout.lock("tables"):
            publish(self.layout, self.texts(study))
            forget_data_except(self.layout, [self.layout.data(dataset.name) for dataset in study.datasets])

    def texts(self, study: RecordedStudy) -> dict[Path, str]:
        layout, jobs = self.layout, jobs_of(study)
        for dataset in study.datasets:
            self._read(study, dataset, [job for job in jobs if job.dataset == dataset.name])
        own = [self._jobs[job] for job in jobs]
        machines = {  # those that did the work
            "libraries": all_versions(each.libraries for each in own),
            "hardware": sorted({machine for each in own for machine in each.hardware}),
        }
        texts = {
            layout.study: self._with_first_plan(study, jobs).model_copy(update=machines).as_json(),
            layout.samples: samples_json({each.name: self._samples[each.name] for each in study.datasets}),
            BASELINES.path(layout): BASELINES.as_csv(self._baselines(study)),
        }
        for table in (SCORES, ROUNDS, SELECTIONS, BATCHES, REPRODUCTIONS):
            lines = "".join(each.lines[table.file] for each in own)
            if lines or table is not REPRODUCTIONS or table.path(layout).exists():
                texts[table.path(layout)] = table.as_csv([]) + lines
        return texts

    def _with_first_plan(self, study: RecordedStudy, jobs: Sequence[Job]) -> RecordedStudy:
        """A number of repetitions that was chosen after a verdict could be seen may depend on that verdict.

        A run writes the tables before its first job, so the records here are those that could be seen.
        """
        try:
            earlier = read_study(self.layout)
        except ResultsError:
            return study
        if earlier.first_plan == study.settings.repetitions or not self._could_be_judged(earlier, jobs):
            return study
        study = study.after_plans([earlier.first_plan])
        if study.planned_repetitions and not earlier.planned_repetitions:
            log.warning(
                "repetitions was %d when a verdict could be seen, and is now %d. "
                "So the intervals are anytime-valid from here on, and wider.",
                *(study.planned_repetitions, study.settings.repetitions),
            )
        return study

    def _could_be_judged(self, earlier: RecordedStudy, jobs: Sequence[Job]) -> bool:
        """Strategies and datasets may have left the study, or come back to it, in the same edit."""
        layout, last = self.layout, earlier.settings.repetitions
        if earlier.planned_repetitions:
            return layout.has_jobs
        then = {*jobs_of(earlier), *(job for job in jobs if job.repetition <= last)}
        begun = (job for job in then if layout.round(job, 1).exists() or layout.rows(job).exists())
        repetitions = Counter((job.dataset, job.strategy) for job in begun)
        judged = Counter(dataset for (dataset, _), count in repetitions.items() if count >= MIN_REPETITIONS)
        return max(judged.values(), default=0) > 1

    def _read(self, study: RecordedStudy, dataset: RecordedDataset, jobs: Sequence[Job]) -> None:
        layout, records = self.layout, Records(self.layout, study.settings)
        shared = (dataset, _state(layout.records(dataset.name)))
        states = {job: (shared, _state(layout.trajectory(job))) for job in jobs}
        changed = [job for job in jobs if job not in self._jobs or self._jobs[job].state != states[job]]
        if not changed:
            return
        for label, alike in groupby(changed, lambda job: job.strategy):
            facts = RecordFacts(study, dataset.name, label)
            for job in alike:
                facts.check(layout, job.repetition)
        found = {job: what_counts(records, job) for job in changed}
        _count_older_words(layout, dataset, [counted for counted, _ in found.values()])
        for job, (counted, others) in found.items():
            hardware = {machine for row in counted.rounds for machine in row["hardware"].split(EITHER)}
            lines = _lines(job, dataset.metric, counted, others)
            self._jobs[job] = _JobLines(states[job], lines, hardware, counted.libraries)
        self._samples[dataset.name] = sample_of(records, dataset)

    def _baselines(self, study: RecordedStudy) -> list[Cells]:
        """Without a score the notes may stem from other settings, since no record has checked them."""
        records = Records(self.layout, study.settings)
        scored = {job.dataset for job, each in self._jobs.items() if each.lines[SCORES.file]}
        return [
            {"dataset": dataset.name, "baseline": name} | score_cells(dataset.metric, score)
            for dataset in sorted(study.datasets, key=lambda each: each.name)
            if dataset.name in scored or records.zero_shot(dataset.name)
            for name, score in (read_notes(self.layout, dataset.name) or Notes()).baselines.items()
        ]


def update_tables(layout: Layout) -> None:
    """Write the tables again if the records are ahead of them, as after a run that was stopped in a job."""
    if not (layout.study.is_file() and (layout.out / "records").is_dir() and _is_behind(layout)):
        return
    if not os.access(layout.results, os.W_OK):
        raise ResultsError(f"{_older(layout)}, and cannot be written: work on a copy of {layout.out}")
    with layout.lock("tables"):
        study = with_strategy_code(layout)
        if not are_as_pinned(layout, [layout.study, *(table.path(layout) for table in TABLES)]):
            raise ResultsError(f"{_older(layout)}, and were edited: `al4nlg run` writes them anew")
        if _tabulated(layout).keys() - _recorded(layout, study).keys():
            raise ResultsError(
                f"{_older(layout)}, but have rounds that those lack. `al4nlg merge` keeps both in a new "
                "folder, and `al4nlg run` only what has records."
            )
        publish(layout, Tables(layout).texts(study))
    log.info("The tables in %s were older than the records, and have been written again.", layout.results)


def _older(layout: Layout) -> str:
    return f"the tables in {layout.results} are older than the records"


def _is_behind(layout: Layout) -> bool:
    """A score that was edited is no sign of age. That is for `verify` to find."""
    recorded, tabulated = _recorded(layout, with_strategy_code(layout)), _tabulated(layout)
    has_changed = any(recorded[key] != tabulated[key] for key in recorded.keys() & tabulated.keys())
    return bool(recorded.keys() - tabulated.keys()) or (
        has_changed and are_as_pinned(layout, [SCORES.path(layout), BATCHES.path(layout)])
    )


def _recorded(layout: Layout, study: RecordedStudy) -> _Measured:
    records, found = Records(layout, study.settings), _Measured()
    for job in jobs_of(study):
        counted, _ = what_counts(records, job)
        key = (job.dataset.strip(), job.strategy.strip(), job.repetition)
        found |= {(*key, row["round"]): row["score"] for row in counted.rounds}
        found |= {key: counted.batch["diversity"]} if counted.batch else {}
    return {key: round(number, DECIMALS) for key, number in found.items()}


def _tabulated(layout: Layout) -> _Measured:
    found = _Measured()
    for table, key, column in ((SCORES, (*JOB, "round"), "score"), (BATCHES, (*JOB,), "diversity")):
        rows = table.read(layout).values() if table.path(layout).exists() else ()
        found |= {itemgetter(*key)(row): row[column] for row in rows}
    return found


def _state(folder: Path) -> object:
    """It changes with every record that is written. No file is opened, which is slow on a shared disk."""
    try:
        return folder.stat().st_mtime_ns, set(folder.iterdir())
    except FileNotFoundError:
        return None


def _lines(job: Job, metric: str, counted: Trajectory, others: Sequence[Cells]) -> dict[str, str]:
    """`metric` is the study's name for it. An exported record has that without its path."""
    selections = [
        {"round": number, "rank": rank, "id": picked}
        for number, picks in enumerate(counted.picks, 1)
        for rank, picked in enumerate(picks, 1)
    ]
    tables = (
        (SCORES, counted.rounds),
        (ROUNDS, counted.rounds),
        (SELECTIONS, selections),
        (BATCHES, [counted.batch] if counted.batch else []),
        (REPRODUCTIONS, others),
    )
    key = asdict(job) | {"metric": metric}
    return {
        table.file: table.as_csv([row | key for row in rows]).partition("\n")[2] for table, rows in tables
    }


def _count_older_words(
    layout: Layout, dataset: RecordedDataset, trajectories: Collection[Trajectory]
) -> None:
    """Fill in the length of the picked targets, for the rounds that did not count them."""
    older = [
        (row, [picked for picks in each.picks[: row["round"]] for picked in picks])
        for each in trajectories
        for row in each.rounds
        if row["labeled_words"] is None
    ]
    ids, splitting, words = {picked for _, labeled in older for picked in labeled}, dataset.splitting, {}
    if splitting:
        words = look_up(
            layout, dataset.name, ids, f"words-{splitting}", lambda e: count_words(e.references[0], splitting)
        )
    for row, labeled in older:
        if len(labeled) == row["labeled"] and all(picked in words for picked in labeled):
            row["labeled_words"] = sum(words[picked] for picked in labeled)
