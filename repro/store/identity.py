"""Is this the same experiment? Resuming, `verify --against`, `spot-check` and `compare` all ask here.

An experiment is its facts: the settings, data and code that can change a result. Each record stores those
that made it, and those of a whole folder follow from its `study.json`.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from repro.errors import SettingsError
from repro.jobs import Job
from repro.metrics.words import ENGLISH
from repro.models.checkpoints import LOCAL
from repro.settings import Binds, StudySettings, default_of, keys_marked
from repro.store.layout import Layout
from repro.store.provenance import RecordedDataset, RecordedStudy
from repro.store.records import DATA_FACTS, TEST_DATA, Record, read_record
from repro.strategies import settings_of

METRIC_CODE, SPLITTING = "the metric's code", "the word splitting"

# What a record that lacks one of these was made with. If it lacks a key of the study, that had its default.
_UNLESS_STORED: Mapping[str, Any] = {
    "clean_up_spaces": True,
    METRIC_CODE: None,
    SPLITTING: ENGLISH,
    "the strategy": None,
    "parameters": {},
}


class Fact(NamedTuple):
    key: str
    of: str = ""  # a dataset's name or a strategy's label, unless it holds for the whole study

    def __str__(self) -> str:
        if not self.of:
            return self.key
        if self.key.startswith("the "):
            return f"{self.key} ({self.of})"
        return f"{self.of}'s {self.key}"


def facts(
    study: RecordedStudy,
    datasets: Sequence[RecordedDataset],
    labels: Sequence[str],
    rounds: int,
    *,
    analysis: bool,
) -> dict[Fact, Any]:
    """All that these strategies' first `rounds` depend on, and with `analysis` their first batches.

    With no strategy, that is the zero-shot round. A fact that nobody can know, such as the hash of data that
    the user has deleted, is left out.
    """
    settings, variants = study.settings, [study.settings.variant(label) for label in labels]
    keys = keys_marked(Binds.EVERYTHING, Binds.ROUNDING)
    keys += keys_marked(Binds.SELECTION) if labels else []
    keys += keys_marked(Binds.TRAINING) if rounds else []
    keys += keys_marked(Binds.ANALYSIS) if analysis else []
    keys += {key for each in variants for key in settings_of(each.name) - each.parameters.keys()}
    values = settings.model_dump(mode="json", include=set(keys)) | {"revision": study.revision}
    if (study.revision or "").startswith(LOCAL):
        values["model"] = "a local folder"  # it is known by its content, so it may move
    if rounds:  # a round knows the schedule only up to itself, so rounds can be added later
        values["schedule"] = list(settings.schedule[:rounds])
    if labels and not analysis:
        only_random = all(each.name == "random" for each in variants)
        values["warm_start"] = 0 if only_random else min(settings.warm_start, rounds)

    found = {Fact(key): value for key, value in values.items()}
    for dataset in datasets:
        own = _of_dataset(dataset)
        if analysis and dataset.record:
            own["analysis_batch"] = study.analysis_size(dataset)
        found |= {Fact(key, dataset.name): value for key, value in own.items()}
    for label in labels:
        found |= {Fact(key, label): value for key, value in _of_strategy(study, label).items()}
    return found


def _of_dataset(dataset: RecordedDataset) -> dict[str, Any]:
    own = dataset.model_dump(include={"prompt", "metric", "max_new_tokens", "clean_up_spaces"})
    own[METRIC_CODE] = dataset.metric_code
    if dataset.splitting:
        own[SPLITTING] = dataset.splitting
    if dataset.metric == "g_score" and (key := dataset.formality_classifier.get("key")):
        own["the classifier made from formality_model"] = f"formality-{key}"
    if dataset.record:
        own |= {key: dataset.record.sha256.get(file) for file, key in DATA_FACTS.items()}
    return own


def _of_strategy(study: RecordedStudy, label: str) -> dict[str, Any]:
    variant = study.settings.variant(label)
    own = {"the strategy": variant.name if variant.name != label else None, "parameters": variant.parameters}
    if label in study.strategy_code:
        own[f"the code of {variant.name}"] = study.strategy_code[label]
    return own


@dataclass(frozen=True)
class RecordFacts:
    """What the records of one strategy on one dataset store. There, no fact needs to say whose it is."""

    study: RecordedStudy
    dataset: str
    label: str

    @cached_property
    def of_rounds(self) -> list[dict[str, Any]]:
        """From the zero-shot round on."""
        numbers = range(len(self.study.settings.schedule) + 1)
        return [self._facts([self.label] if number else [], number, analysis=False) for number in numbers]

    @cached_property
    def of_first_batch(self) -> dict[str, Any]:
        return self._facts([self.label], self.study.settings.warm_start, analysis=True)

    def check(self, layout: Layout, repetition: int) -> None:
        """Refuse any record of this repetition that was made with other facts."""
        job = Job(self.dataset, self.label, repetition)
        strategy = layout.trajectory(job).parent
        _check(layout.zero_shot(self.dataset), self.of_rounds[0], layout.records(self.dataset))
        for number, expected in enumerate(self.of_rounds[1:], 1):
            path = layout.round(job, number)
            _check(path, expected, strategy / "*" / path.name if number > 1 else strategy)
        if self.study.settings.analysis_batch:
            path = layout.first_batch(job)
            _check(path, self.of_first_batch, strategy / "*" / path.name)

    def _facts(self, labels: Sequence[str], rounds: int, *, analysis: bool) -> dict[str, Any]:
        datasets = [dataset for dataset in self.study.datasets if dataset.name == self.dataset]
        found = facts(self.study, datasets, labels, rounds, analysis=analysis)
        return {fact.key: value for fact, value in found.items()}


def _check(path: Path, expected: Mapping[str, Any], affected: Path) -> None:
    """`affected` names the records that the user would have to delete."""
    record = read_record(path, Record)
    if record is None:
        return
    defaults = {key: default_of(key) for key in expected if key in StudySettings.model_fields}
    then = {**defaults, **_UNLESS_STORED, **record.settings}
    changed = [key for key, value in expected.items() if then.get(key) != value]
    if not changed:
        return
    shown = [f"{key} was {_show(then.get(key))} and is now {_show(expected[key])}" for key in changed]
    undo = "Undo the change"
    if changed == [SPLITTING]:  # perhaps not the user's doing, if the record did not store one
        undo = f"To keep the old splitting, give the dataset `language = {_show(then[SPLITTING])}`. Otherwise"
    raise SettingsError(
        f"the records in {affected} were made with other settings: {'; '.join(shown)}. "
        f"{undo}, choose another output folder, or delete those records."
    )


def differences(record: RecordedStudy, rerun: RecordedStudy, datasets: Collection[str]) -> list[str]:
    """What keeps `rerun` from being the recorded experiment, in the strategies and rounds that both have."""
    studies = (record, rerun)
    labels = [label for label in record.settings.strategies if label in rerun.settings.strategies]
    rounds = min(len(each.settings.schedule) for each in studies)
    analysis = all(each.settings.analysis_batch for each in studies)
    then, now = (
        facts(each, [d for d in each.datasets if d.name in datasets], labels, rounds, analysis=analysis)
        for each in studies
    )
    found = [
        f"{fact} is {_show(now[fact])}, and {_show(value)} in the record"
        for fact, value in then.items()
        if now.get(fact, value) != value and fact.key not in keys_marked(Binds.ROUNDING)
    ]
    for name in datasets:
        if not all(Fact(key, name) in each for key in (TEST_DATA, SPLITTING) for each in (then, now)):
            found.append(f"{name}'s data had been deleted when tables were written: `al4nlg run` restores it")
    return found


def _show(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
