"""A job as rows of the tables, whether they come from its records or from tables, and which rows count.

A job may have been computed more than once. The longest computation counts, whole. A round of another one is
a reproduction, unless it is the very same round, copied.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from data_prep.hashing import short_hash
from repro.errors import ResultsError
from repro.jobs import Job
from repro.metrics.metric import Score
from repro.store.layout import Layout
from repro.store.provenance import RecordedStudy
from repro.store.records import FirstBatchRecord, Records, RoundRecord, Trajectory, read_record
from repro.store.tidy import (
    BATCHES,
    JOB,
    ORIGIN,
    REPRODUCTIONS,
    ROUNDS,
    SCORES,
    SELECTIONS,
    Cells,
    TidyTable,
    score_cells,
)

EITHER = " or "  # older tables tell only which machines the whole folder was run on
DECIMALS = 6  # of the tables
_SECONDS = {phase: f"{phase}_seconds" for phase in ("select", "train", "test")}


def jobs_of(study: RecordedStudy) -> list[Job]:
    """In the order of the tables."""
    datasets, repetitions = (dataset.name for dataset in study.datasets), study.settings.repetitions
    return [
        Job(*key) for key in sorted(product(datasets, study.settings.strategies, range(1, repetitions + 1)))
    ]


def what_counts(records: Records, job: Job) -> tuple[Trajectory, list[Cells]]:
    """The job's trajectory in a folder's records, which may be empty, and its reproductions."""
    merged, others = from_rows(records, job)
    candidates = [each for each in (from_records(records, job), merged) if each]
    counted = max(candidates, key=lambda each: each.extent, default=Trajectory(rounds=[]))
    return counted, reproductions(counted, others + [row for each in candidates for row in each.trained])


def from_records(records: Records, job: Job) -> Trajectory | None:
    trained, batch = records.rounds(job), records.first_batch(job)
    if not (trained or batch):
        return None
    zero_shot = read_record(records.layout.zero_shot_of(job), RoundRecord) if trained else None
    rounds = [zero_shot, *trained] if zero_shot else trained
    return Trajectory(
        rounds=list(map(round_cells, rounds)),
        picks=[record.picks for record in trained],
        batch=_batch_cells(batch) if batch else None,
        libraries=all_versions(record.libraries for record in rounds),
    )


def from_rows(records: Records, job: Job) -> tuple[Trajectory | None, list[Cells]]:
    """The trajectory and the reproductions that a merge has brought, as far as the study has their rounds."""
    rows, last = records.rows(job), len(records.study.schedule)
    if rows is None:
        return None, []
    if trajectory := rows.trajectory:
        trajectory.rounds = [row for row in trajectory.rounds if row["round"] <= last]
        trajectory.picks = trajectory.picks[:last]
        trajectory.batch = trajectory.batch if records.study.analysis_batch else None
    return trajectory, [row for row in rows.reproductions if row["round"] <= last]


def from_tables(layout: Layout, study: RecordedStudy) -> dict[Job, Trajectory]:
    """Those that have a trained round."""
    details, batches, selections = (by_job(table, layout, study) for table in (ROUNDS, BATCHES, SELECTIONS))
    unknown: Cells = dict.fromkeys(ORIGIN, "") | {"hardware": EITHER.join(study.hardware)}
    unknown |= {"labeled_words": None, "early_loss": None}
    trajectories = {}
    for job, scores in by_job(SCORES, layout, study).items():
        numbers = list(range(scores[0]["round"] > 0, max(scores[-1]["round"], 1) + 1))
        if any([row["round"] for row in rows] != numbers for rows in (scores, details[job])):
            raise ResultsError(f"{SCORES.path(layout)} or {ROUNDS.file} lacks a round of {job}")
        picks = defaultdict(list)
        for row in selections[job]:
            picks[row["round"]].append(row["id"])
        trajectories[job] = Trajectory(
            rounds=[unknown | score | detail for score, detail in zip(scores, details[job], strict=True)],
            picks=[picks[number] for number in numbers if number],
            batch=next(iter(batches[job]), None),
            libraries=study.libraries,
        )
    return trajectories


def is_same_round(first: Cells, second: Cells) -> bool:
    """Whether they stem from one computation. Two may well get the same score, but not in the same time."""
    fingerprints = {first["fingerprint"], second["fingerprint"]} - {""}  # older tables have none
    cells = ("round", "score", *_SECONDS.values())
    return len(fingerprints) < 2 and all(first[cell] == second[cell] for cell in cells)


def reproductions(counted: Trajectory, others: Iterable[Cells]) -> list[Cells]:
    """Those of these rounds that were computed anew, each once."""
    known: dict[int, list[Cells]] = {row["round"]: [row] for row in counted.trained}
    found = []
    for row in others:
        if row["round"] in known and not any(is_same_round(row, each) for each in known[row["round"]]):
            known[row["round"]].append(row)
            found.append({column: row[column] for column in REPRODUCTIONS.columns if column not in JOB})
    return found


def round_cells(record: RoundRecord) -> Cells:
    """Rounded as the tables are, so that they equal the cells that are read from there."""
    return {
        "round": record.round,
        "labeled": record.labeled,
        "labeled_words": record.labeled_words,
        "outputs_at_limit": record.outputs_at_limit,
        **{column: round(record.seconds.get(phase, 0.0), 2) for phase, column in _SECONDS.items()},
        **score_cells(
            record.settings["metric"], Score(round(record.score, DECIMALS), record.parts, record.signature)
        ),
        "early_loss": record.early_loss and round(record.early_loss, DECIMALS),
        "by": record.by,
        "hardware": f"{record.hardware}, batches of {record.batch_tokens} tokens",
        "commit": record.commit,
        "fingerprint": short_hash(repr(record.seconds))[:8],
    }


def all_versions(libraries: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """By library, in the form `1.0, 1.1` that these may have already."""
    found = defaultdict(set)
    for each in libraries:
        for name, versions in each.items():
            found[name].update(versions.split(", "))
    return {name: ", ".join(sorted(found[name])) for name in sorted(found)}


def _batch_cells(batch: FirstBatchRecord) -> Cells:
    cells = batch.model_dump(include=BATCHES.columns.keys() - JOB.keys())
    return {column: None if value is None else round(value, DECIMALS) for column, value in cells.items()}


def by_job(table: TidyTable, layout: Layout, study: RecordedStudy) -> dict[Job, list[Cells]]:
    """In the order of the table's key. A job without rows has an empty list."""
    planned = {(job.dataset.strip(), job.strategy.strip(), job.repetition): job for job in jobs_of(study)}
    rows: Sequence[tuple[str, Cells]] = (
        list(table.read(layout).items()) if table.path(layout).exists() else []
    )
    found = defaultdict(list)
    for place, row in sorted(rows, key=lambda item: [item[1][column] for column in table.key]):
        key = tuple(row.pop(column) for column in JOB)
        if key not in planned:
            raise ResultsError(f"{place}: {Job(*key)} is not a job of {layout.study}")
        found[planned[key]].append(row)
    return found
