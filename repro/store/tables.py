"""From round records to the tidy tables under `results/`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, astuple
from itertools import groupby
from pathlib import Path

from data_prep.atomic import write_text
from repro.jobs import plan
from repro.metrics.metric import Score
from repro.metrics.words import count_words
from repro.store.checksums import discard_figures, forget_data_except, pin_files
from repro.store.layout import Layout
from repro.store.provenance import RecordedStudy
from repro.store.records import Notes, RoundRecord, read_notes
from repro.store.samples import samples_json
from repro.store.setup import Setup
from repro.store.shared import look_up
from repro.store.tidy import BASELINES, BATCHES, ROUNDS, SCORES, SELECTIONS, Cells, score_cells


def write_tables(setup: Setup) -> None:
    """Tabulate whatever the folder holds of the study, whoever computed it."""
    layout = setup.layout
    with layout.lock("tables"):
        setup.check_records()
        publish(layout, _tables(setup) | {layout.samples: samples_json(setup.store)})
        forget_data_except(layout, [layout.data(spec.name) for spec in setup.study.datasets])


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


def _tables(setup: Setup) -> dict[Path, str]:
    layout, store = setup.layout, setup.store
    records: list[RoundRecord] = []
    rounds: list[Cells] = []
    selections: list[Cells] = []
    batches: list[Cells] = []
    baselines: list[Cells] = []
    for dataset, jobs in groupby(sorted(plan(setup.study), key=astuple), lambda job: job.dataset):
        metric, zero_shot = setup.study.dataset(dataset).resolved_task.metric, store.zero_shot(dataset)
        runs = {job: store.rounds(job) for job in jobs}
        words = _words_of_older_picks(setup, dataset, runs.values())
        for job, trained in runs.items():
            labeled: list[str] = []
            for record in [zero_shot, *trained] if zero_shot and trained else trained:
                records.append(record)
                labeled += record.picks
                key = asdict(job) | {"round": record.round}
                rounds.append(key | _round_cells(record, metric, labeled, words))
                selections += [key | {"rank": rank, "id": pick} for rank, pick in enumerate(record.picks, 1)]
            if batch := store.first_batch(job):
                batches.append(asdict(job) | batch.model_dump())
        if zero_shot:  # otherwise the notes may stem from other settings, since no record has checked them
            for name, score in (read_notes(layout, dataset) or Notes()).baselines.items():
                baselines.append({"dataset": dataset, "baseline": name} | score_cells(metric, score))
    tables = (
        (SCORES, rounds),
        (ROUNDS, rounds),
        (SELECTIONS, selections),
        (BATCHES, batches),
        (BASELINES, baselines),
    )
    texts = {table.path(layout): table.as_csv(rows) for table, rows in tables}
    return texts | {layout.study: _with_machines(setup.describe(), records).as_json()}


def _round_cells(record: RoundRecord, metric: str, labeled: Sequence[str], words: Mapping[str, int]) -> Cells:
    cost = record.labeled_words
    if cost is None and all(picked in words for picked in labeled):
        cost = sum(words[picked] for picked in labeled)
    return {
        "labeled": record.labeled,
        "labeled_words": cost,
        "outputs_at_limit": record.outputs_at_limit,
        **{f"{phase}_seconds": record.seconds.get(phase, 0) for phase in ("select", "train", "test")},
        **score_cells(metric, Score(record.score, record.parts, record.signature)),
    }


def _words_of_older_picks(setup: Setup, dataset: str, runs: Iterable[list[RoundRecord]]) -> dict[str, int]:
    """The length of each picked target, for the records that did not count them."""
    older = [rounds[: record.round] for rounds in runs for record in rounds if record.labeled_words is None]
    ids = {picked for rounds in older for record in rounds for picked in record.picks}
    if not (splitting := setup.splitting(dataset)):
        return {}
    return look_up(
        setup.layout, dataset, ids, f"words-{splitting}", lambda e: count_words(e.references[0], splitting)
    )


def _with_machines(study: RecordedStudy, records: Sequence[RoundRecord]) -> RecordedStudy:
    """Versions and hardware come from the records, so they are those of the machines that did the work."""
    versions = sorted({library for record in records for library in record.libraries.items()})
    libraries = {name: ", ".join(v for n, v in versions if n == name) for name, _ in versions}
    hardware = sorted({f"{record.hardware}, batches of {record.batch_tokens} tokens" for record in records})
    return study.model_copy(update={"libraries": libraries, "hardware": hardware})
