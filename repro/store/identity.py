"""Is this the same experiment? Resuming, `merge`, `verify --against`, `spot-check` and `compare` ask here.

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
from repro.store.local_paths import PublicNames, without_paths
from repro.store.provenance import INPUT_COLUMN, RecordedDataset, RecordedStudy, read_study
from repro.store.records import DATA_FACTS, TEST_DATA, Record, RowsRecord, read_record
from repro.strategies import BUILT_IN, settings_of
from repro.user_code.parts import BYTECODE

METRIC_CODE, METRIC_INPUT, SPLITTING = "the metric's code", "the metric's input", "the word splitting"
STRATEGY_CODE = "the code of "
CLASSIFIER_WEIGHTS = "the hash of the formality classifier's weights"
IN_FULL = " with all that it uses"  # where both sides know code in full, its older and narrower hash is moot
_LATER_FACTS = (IN_FULL, CLASSIFIER_WEIGHTS)

# What a record that lacks one of these was made with. If it lacks a key of the study, that had its default.
_UNLESS_STORED: Mapping[str, Any] = {
    "clean_up_spaces": True,
    "verbatim": False,
    METRIC_CODE: None,
    METRIC_INPUT: INPUT_COLUMN,
    SPLITTING: ENGLISH,
    "the strategy": None,
    "parameters": {},
}


class Fact(NamedTuple):
    key: str
    of: str = ""  # a dataset's name or a strategy's label, unless it holds for the whole study

    @property
    def in_full(self) -> "Fact":
        return Fact(self.key + IN_FULL, self.of)

    @property
    def is_code(self) -> bool:
        return self.key.startswith((STRATEGY_CODE, METRIC_CODE))

    @property
    def may_differ_in_a_rerun(self) -> bool:
        """A rerun trains its own classifier, which differs from the record's as its other models do."""
        return self.key in (*keys_marked(Binds.ROUNDING), CLASSIFIER_WEIGHTS)

    def __str__(self) -> str:
        key = self.key.removesuffix(IN_FULL)
        if not self.of:
            return key
        if key.startswith("the "):
            return f"{key} ({self.of})"
        return f"{self.of}'s {key}"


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
    own = dataset.model_dump(include={"prompt", "metric", "max_new_tokens", "clean_up_spaces", "verbatim"})
    own[METRIC_CODE] = dataset.metric_code
    if dataset.metric_code and dataset.metric_parts:
        own[METRIC_CODE + IN_FULL] = dataset.metric_parts
    own[METRIC_INPUT] = dataset.metric_input
    if dataset.splitting:
        own[SPLITTING] = dataset.splitting
    if dataset.metric == "g_score" and (key := dataset.formality_classifier.get("key")):
        own["the classifier made from formality_model"] = f"formality-{key}"
        if weights := dataset.formality_classifier.get("weights"):
            own[CLASSIFIER_WEIGHTS] = weights
    if dataset.record:
        own |= {key: dataset.record.sha256.get(file) for file, key in DATA_FACTS.items()}
    return own


def _of_strategy(study: RecordedStudy, label: str) -> dict[str, Any]:
    variant = study.settings.variant(label)
    own = {"the strategy": variant.name if variant.name != label else None, "parameters": variant.parameters}
    if label in study.strategy_code:
        own[STRATEGY_CODE + variant.name] = study.strategy_code[label]
    if label in study.strategy_parts:
        own[STRATEGY_CODE + variant.name + IN_FULL] = study.strategy_parts[label]
    return own


def changed_facts(then: Mapping[Fact, Any], now: Mapping[Fact, Any]) -> list[Fact]:
    """Of those that both know."""
    known = then.keys() & now.keys()
    return [fact for fact in now if fact in known and fact.in_full not in known and then[fact] != now[fact]]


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
        strategy = layout.strategy(self.dataset, self.label)
        self._check(layout.zero_shot(self.dataset), self.of_rounds[0], layout.records(self.dataset))
        for number, expected in enumerate(self.of_rounds[1:], 1):
            path = layout.round(job, number)
            self._check(path, expected, strategy / "*" / path.name if number > 1 else strategy)
        if self.study.settings.analysis_batch:
            path = layout.first_batch(job)
            self._check(path, self.of_first_batch, strategy / "*" / path.name)
        if rows := read_record(path := layout.rows(job), RowsRecord):
            schedule = rows.settings["schedule"][: len(self.study.settings.schedule)]
            self._compare(rows.settings | {"schedule": schedule}, self.of_rounds[len(schedule)], path)
            if rows.batch_settings and self.study.settings.analysis_batch:
                self._compare(rows.batch_settings, self.of_first_batch, path)

    def _facts(self, labels: Sequence[str], rounds: int, *, analysis: bool) -> dict[str, Any]:
        datasets = [dataset for dataset in self.study.datasets if dataset.name == self.dataset]
        found = facts(self.study, datasets, labels, rounds, analysis=analysis)
        return {fact.key: value for fact, value in found.items()}

    def _check(self, path: Path, expected: Mapping[str, Any], affected: Path) -> None:
        if record := read_record(path, Record):
            self._compare(record.settings, expected, affected)

    def _compare(self, stored: Mapping[str, Any], expected: Mapping[str, Any], affected: Path) -> None:
        """`affected` names the records that the user would have to delete."""
        defaults = {key: default_of(key) for key in expected if key in StudySettings.model_fields}
        then, now = (
            {Fact(key): value for key, value in self._public(each).items()}
            for each in ({**defaults, **_UNLESS_STORED, **stored}, dict(expected))
        )
        # A record goes on without the facts that its release did not know. It must have every other one.
        then |= {fact: None for fact in now if fact not in then and not fact.key.endswith(_LATER_FACTS)}
        if not (changed := changed_facts(then, now)):
            return
        shown = ["{} was {} and is now {}".format(fact, *_show(then[fact], now[fact])) for fact in changed]
        undo = "Undo the change"
        if changed == [Fact(CLASSIFIER_WEIGHTS)]:
            undo = (
                "The classifier has been trained again: copy classifiers/ from the earlier cache to this one"
            )
        raise SettingsError(
            f"the records in {affected} were made with other settings: {'; '.join(shown)}. "
            f"{undo}, choose another output folder, or delete those records."
        )

    @cached_property
    def _public(self) -> PublicNames:
        return PublicNames.of(self.study.settings, self.study.datasets)


def with_strategy_code(layout: Layout) -> RecordedStudy:
    """The folder's study. An older `study.json` lacks the hashes of users' strategies, which records have."""
    study = read_study(layout)
    code = dict(study.strategy_code)
    for label in set(study.settings.strategies) - code.keys():
        key = STRATEGY_CODE + study.settings.variant(label).name
        folders = (layout.strategy(dataset.name, label) for dataset in study.datasets)
        records = (
            read_record(path, Record) for folder in folders for path in folder.glob("*/round-01.jsonl")
        )
        if (record := next(filter(None, records), None)) and key in record.settings:
            code[label] = record.settings[key]
    return study.model_copy(update={"strategy_code": code}) if code else study


def differences(record: RecordedStudy, rerun: RecordedStudy, datasets: Collection[str]) -> list[str]:
    """What keeps `rerun` from being the recorded experiment, in the strategies and rounds that both have."""
    studies = (record, rerun) = (without_paths(record), without_paths(rerun))
    labels = [label for label in record.settings.strategies if label in rerun.settings.strategies]
    rounds = min(len(each.settings.schedule) for each in studies)
    analysis = all(each.settings.analysis_batch for each in studies)
    then, now = (
        facts(each, [d for d in each.datasets if d.name in datasets], labels, rounds, analysis=analysis)
        for each in studies
    )
    changed = [fact for fact in changed_facts(then, now) if not fact.may_differ_in_a_rerun]
    found = ["{} is {}, and {} in the record".format(fact, *_show(now[fact], then[fact])) for fact in changed]
    pythons = {each.libraries["python"].rpartition(".")[0] for each in studies if "python" in each.libraries}
    if len(pythons) > 1 and any(_depends_on_python(fact, then[fact]) for fact in changed):
        found.append("this hash of the same code can differ between versions of Python, so use the record's")
    by_default = {fact.of for fact in changed if fact.key in ("verbatim", SPLITTING, METRIC_INPUT)}
    for dataset in record.datasets:
        if dataset.name in by_default and (keys := dataset.keys_to_repeat):
            lines = " and ".join(f"`{key} = {json.dumps(value)}`" for key, value in keys.items())
            found.append(f"to repeat {dataset.name} by the record's rules, give it {lines} in a new folder")
    return found + unknown_data(datasets, then, now)


@dataclass(frozen=True)
class Share:
    """What one folder has run of a study. Whatever else its study names binds nothing."""

    study: RecordedStudy  # without paths
    datasets: Collection[str]
    labels: Sequence[str]

    def facts(self, rounds: int) -> dict[Fact, Any]:
        settings, analysis = self.study.settings, bool(self.study.settings.analysis_batch)
        datasets = [dataset for dataset in self.study.datasets if dataset.name in self.datasets]
        # A folder has one value of these for all jobs, even for those that do not depend on it.
        whole = {Fact("warm_start"): settings.warm_start, Fact("the analysis of first batches"): analysis}
        return facts(self.study, datasets, self.labels, rounds, analysis=analysis) | whole


def obstacles(first: Share, second: Share) -> list[str]:
    """What keeps two shares out of one folder. As in resuming, that includes what may differ in a rerun."""
    shares = (first, second)
    rounds = min(len(each.study.settings.schedule) for each in shares)
    one, other = (each.facts(rounds) for each in shares)
    changed = changed_facts(one, other)
    found = [
        "{} is {} in the first and {} in the second".format(f, *_show(one[f], other[f])) for f in changed
    ]
    for label in (label for label in first.labels if label in second.labels):
        if any(lacks_code(each.study, label) for each in shares):
            found.append(f"one holds no hash of the code of {label}: name the folder that has its records")
    if changed and all(fact.may_differ_in_a_rerun for fact in changed):
        found.append("one folder cannot hold both, but `al4nlg verify --against` compares them")
    return found


def lacks_code(study: RecordedStudy, label: str) -> bool:
    """An older export has no hash of a user's strategy."""
    return study.settings.variant(label).name not in BUILT_IN and label not in study.strategy_code


def unknown_data(datasets: Collection[str], *known: Mapping[Fact, Any]) -> list[str]:
    return [
        f"{name}'s data had been deleted when tables were written: `al4nlg run` restores it"
        for name in datasets
        if not all(Fact(key, name) in each for key in (TEST_DATA, SPLITTING) for each in known)
    ]


def _depends_on_python(fact: Fact, value: Any) -> bool:
    return fact.is_code and (not fact.key.endswith(IN_FULL) or BYTECODE in value)


def _show(*values: object) -> list[str]:
    """Of two tables, only the entries that differ."""
    first, second = values
    if isinstance(first, dict) and isinstance(second, dict):
        same = {key for key in first.keys() & second.keys() if first[key] == second[key]}
        values = tuple({key: each[key] for key in each if key not in same} for each in (first, second))
    return [json.dumps(value, ensure_ascii=False) for value in values]
