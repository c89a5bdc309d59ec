"""A few picks and outputs for `samples.html`. They quote the datasets, so they stay out of `results/`."""

import json
from collections.abc import Mapping
from typing import Any

from data_prep.corpora import CORPORA
from data_prep.examples import Example, read_examples
from data_prep.prepared import TEST, TRAIN
from repro.errors import ResultsError
from repro.jobs import Job
from repro.store.layout import Layout
from repro.store.provenance import RecordedDataset
from repro.store.records import Records, RoundRecord, read_outputs
from repro.store.shared import look_up

FORMAT = 1
EXAMPLES = 2
CHARACTERS = 500
AT_THE_LIMIT = " [cut at the output limit]"


def sample_of(store: Records, dataset: RecordedDataset) -> dict[str, Any] | None:
    corpus = None if dataset.may_be_a_table else CORPORA.get(dataset.name)
    on_request = corpus and any(release.address is None for release in corpus.releases)
    at_hand = all((store.layout.data(dataset.name) / name).is_file() for name in (TRAIN, TEST))
    return _first_repetition(store, dataset.name) if at_hand and not on_request else None


def samples_json(samples: Mapping[str, dict[str, Any] | None]) -> str:
    datasets = {dataset: sample for dataset, sample in samples.items() if sample}
    return json.dumps({"format": FORMAT, "datasets": datasets}, indent=2) + "\n"


def read_samples(layout: Layout) -> dict[str, Any]:
    """By dataset. An export has none."""
    try:
        content = json.loads(layout.samples.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise ResultsError(f"{layout.samples} is damaged ({error}); `al4nlg run` writes it again") from error
    if content["format"] > FORMAT:
        raise ResultsError(f"{layout.samples} comes from a later al4nlg: upgrade to read it")
    return dict(content["datasets"])


def _first_repetition(store: Records, dataset: str) -> dict[str, Any] | None:
    for repetition in range(1, store.study.repetitions + 1):
        jobs = [Job(dataset, strategy, repetition) for strategy in store.study.strategies]
        if runs := {job: rounds for job in jobs if (rounds := store.rounds(job))}:
            picks, tests = _picks(store, dataset, runs), _tests(store, dataset, runs)
            return {"repetition": repetition, "picks": picks, "tests": tests}
    return None


def _picks(store: Records, dataset: str, runs: dict[Job, list[RoundRecord]]) -> list[dict[str, Any]]:
    """From each strategy's first round after the warm start."""
    first = store.study.warm_start
    picks = [
        (job.strategy, picked)
        for job, rounds in runs.items()
        for record in rounds[first : first + 1]
        for picked in record.picks[:EXAMPLES]
    ]
    quotes = look_up(store.layout, dataset, {picked for _, picked in picks}, "quoted-columns", _quote)
    return [{"strategy": strategy, **quotes[picked]} for strategy, picked in picks if picked in quotes]


def _tests(store: Records, dataset: str, runs: dict[Job, list[RoundRecord]]) -> list[dict[str, Any]]:
    """The test set's first examples, with the zero-shot output and that of each strategy's last round."""
    layout = store.layout
    models = (
        [("", 0, read_outputs(layout.zero_shot(dataset), AT_THE_LIMIT))] if store.zero_shot(dataset) else []
    )
    for job, (*_, last) in runs.items():
        models.append((job.strategy, last.labeled, read_outputs(layout.round(job, last.round), AT_THE_LIMIT)))
    tests = []
    for example in read_examples(layout.data(dataset) / TEST)[:EXAMPLES]:
        outputs = [
            {"strategy": strategy, "labeled": labeled, "text": _cut(texts[example.id])}
            for strategy, labeled, texts in models
            if example.id in texts
        ]
        tests.append({**_quote(example), "outputs": outputs})
    return tests


def _quote(example: Example) -> dict[str, str]:
    named = [*example.extras, *([] if example.answer is None else [("Answer", example.answer)])]
    text = _cut(example.input) + "".join(f"\n{name}: {_cut(cell)}" for name, cell in named)
    return {"id": example.id, "input": text, "reference": _cut(example.references[0])}


def _cut(text: str) -> str:
    return text if len(text) <= CHARACTERS else f"{text[:CHARACTERS]}…"
