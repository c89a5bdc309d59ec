"""A study with its device, precision and model revision filled in, in its output folder."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path

from data_prep.examples import read_examples
from data_prep.hashing import sha256_of
from data_prep.prepared import TEST, read_dataset_record
from data_prep.spec import DatasetSpec
from repro.commit import commit
from repro.errors import ResultsError, SettingsError
from repro.jobs import Job
from repro.metrics import METRICS, check_metric, metric_source
from repro.metrics.words import splitting_for
from repro.models.checkpoints import Checkpoint
from repro.models.learner import EngineName, Precision
from repro.store.as_made import is_verbatim, settled_splitting, task_for_metric
from repro.store.identity import RecordFacts
from repro.store.layout import Layout
from repro.store.provenance import (
    INPUT_COLUMN,
    MAIN_TEXT,
    RecordedDataset,
    RecordedSettings,
    RecordedStudy,
    read_study,
)
from repro.store.records import Notes, Store, read_notes
from repro.study import Study
from repro.user_code import METRIC, Parts, source_parts

_OVERRIDES = {"prompt", "metric", "max_new_tokens", "max_pairs", "language", "clean_up_spaces", "verbatim"}


def check_code(study: Study) -> None:
    """Refuse what cannot be loaded or called, and an unknown language. This calls the users' metrics."""
    for spec in study.datasets:
        check_metric(spec.resolved_task.metric, study.folder)
        splitting_for(spec.language)
    strategy_sources(study)


def strategy_sources(study: Study) -> dict[str, str]:
    """A hash of each user's strategy, by its label. One that cannot be loaded is refused."""
    variants = {label: study.variant(label) for label in study.strategies}
    for variant in variants.values():
        variant.load(study.folder)
    return {label: digest for label, variant in variants.items() if (digest := variant.digest(study.folder))}


def metric_parts(metric: str, folder: Path) -> Parts | None:
    return None if metric in METRICS else source_parts(metric, folder, METRIC)


def _strategy_parts(study: Study, label: str) -> Parts:
    return study.variant(label).parts(
        study.folder, study.model_dump(include={*asdict(study.strategy_settings)})
    )


@dataclass(frozen=True)
class Setup:
    """All that a worker needs."""

    study: Study
    layout: Layout
    checkpoint: Checkpoint
    engine: EngineName
    device: str
    precision: Precision
    strategy_sources: dict[str, str] = field(default_factory=dict)  # a hash of each user's strategy
    classifiers: dict[str, Path] = field(default_factory=dict)  # for each dataset that G-Score judges
    last_round: int | None = None  # where this run stops, if before the schedule does
    commit: str = field(default_factory=commit)
    metric_sources: dict[str, str | None] = field(init=False, default_factory=dict)  # by dataset
    _metric_parts: dict[str, Parts | None] = field(init=False, default_factory=dict)
    _strategy_parts: dict[str, Parts] = field(init=False, default_factory=dict)
    _splittings: dict[tuple[str, str], str] = field(init=False, default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        for spec in self.study.datasets:
            self.metric_sources[spec.name] = metric_source(spec.resolved_task.metric, self.study.folder)
            self._metric_parts[spec.name] = metric_parts(spec.resolved_task.metric, self.study.folder)
        for label in self.strategy_sources:
            self._strategy_parts[label] = _strategy_parts(self.study, label)

    @property
    def store(self) -> Store:
        return Store(self.layout, self.study)

    def splitting(self, dataset: str) -> str | None:
        """How the dataset's text is split into words. None if its test set is not here to tell."""
        folder = self.layout.data(dataset)
        if (data := read_dataset_record(folder)) is None:
            return None
        key, path = (dataset, data.sha256[TEST]), folder / TEST
        if key not in self._splittings and path.is_file() and sha256_of(path) == data.sha256[TEST]:
            spec = self.study.dataset(dataset)
            self._splittings[key] = settled_splitting(self.store, spec, read_examples(path))
        return self._splittings.get(key)

    def describe(self) -> RecordedStudy:
        """The experiment as it stands now, with the data that the folder holds."""
        study, datasets = self.study, [self._describe_dataset(spec) for spec in self.study.datasets]
        resolved = {
            "engine": self.engine,
            "precision": self.precision,
            "analysis_batch": max(dataset.analysis_batch or 0 for dataset in datasets),
        }
        return RecordedStudy(
            format=1,
            settings=RecordedSettings.model_validate(study.model_dump(exclude={"datasets"}) | resolved),
            model_revisions={study.model: self.checkpoint.revision},
            strategy_code=self.strategy_sources,
            strategy_parts=self._strategy_parts,
            datasets=datasets,
        )

    def check_records(self) -> None:
        """Raise an error that names the setting if any record of this study was made with another value."""
        study = self.describe()
        for spec, label in product(self.study.datasets, self.study.strategies):
            expected = RecordFacts(study, spec.name, label)
            for repetition in range(1, self.study.repetitions + 1):
                expected.check(self.layout, repetition)

    def facts_of(self, job: Job) -> RecordFacts:
        return RecordFacts(self.describe(), job.dataset, job.strategy)

    def check_job(self, job: Job) -> None:
        self.facts_of(job).check(self.layout, job.repetition)

    def check_code_is_unchanged(self, job: Job) -> None:
        """Each job reads the user's files anew, but stores the hashes that the run began with."""
        study, variant = self.study, self.study.variant(job.strategy)
        metric = study.dataset(job.dataset).resolved_task.metric
        if metric_parts(metric, study.folder) != self._metric_parts[job.dataset]:
            raise SettingsError(f"the code of the metric {metric} has changed since this run began")
        parts = None if variant.function else self._strategy_parts.get(job.strategy)
        if parts and parts != _strategy_parts(study, job.strategy):
            raise SettingsError(f"the code of {variant.name} has changed since this run began")

    def _describe_dataset(self, spec: DatasetSpec) -> RecordedDataset:
        task, record = spec.resolved_task, read_dataset_record(self.layout.data(spec.name))
        splitting = self.splitting(spec.name)
        if record is None and (earlier := self._described_earlier(spec.name)):
            record, splitting = earlier.record, earlier.splitting
        notes, verbatim = read_notes(self.layout, spec.name) or Notes(), is_verbatim(self.store, spec)
        limit = task.max_new_tokens
        if spec.name in self.classifiers:  # the notes may still be those of an earlier run
            from repro.models.formality import read_classifier_record

            notes.formality_classifier = read_classifier_record(self.classifiers[spec.name])
        return RecordedDataset(
            name=spec.name,
            title=spec.title,
            task=task.name,
            metric=task.metric,
            metric_title=spec.metric_title,
            licence=spec.licence,
            metric_code=self.metric_sources[spec.name],
            metric_parts=self._metric_parts[spec.name],
            metric_input=MAIN_TEXT if task_for_metric(self.store, spec) else INPUT_COLUMN,
            prompt=task.template,
            max_new_tokens=f"{limit} or more" if verbatim and spec.max_new_tokens is None else limit,
            language=task.language,
            splitting=splitting,
            clean_up_spaces=task.clean_up_spaces,
            verbatim=verbatim,
            analysis_batch=self.study.analysis_size(record.train if record else self.study.pool_size),
            overrides=list(spec.model_dump(include=_OVERRIDES, exclude_defaults=True)),
            record=record,
            **notes.model_dump(exclude={"baselines"}, exclude_unset=True),
        )

    def _described_earlier(self, dataset: str) -> RecordedDataset | None:
        """An export or a merge brings results without their data, which only `study.json` describes."""
        if hashes := self.store.data_hashes(dataset):
            with suppress(ResultsError):  # a run writes that file anew
                for each in read_study(self.layout).datasets:
                    if each.name == dataset and each.record and each.record.sha256 == hashes:
                        return each
        return None
