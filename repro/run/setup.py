"""A study with its device, precision and model revision filled in, and the settings that bind its records."""

from dataclasses import dataclass, field
from pathlib import Path

from data_prep.examples import read_examples
from data_prep.hashing import sha256_of
from data_prep.prepared import TEST, TRAIN, DatasetRecord, read_dataset_record
from repro.jobs import Job, plan
from repro.metrics import metric_source
from repro.metrics.words import splitting_of
from repro.models.checkpoints import Checkpoint
from repro.models.learner import EngineName, Precision
from repro.store.binding import UNKNOWN, Settings, check_settings, without_defaults
from repro.store.layout import Layout
from repro.store.records import Store
from repro.strategies import settings_of
from repro.study import TRAINING_KEYS, Study


@dataclass(frozen=True)
class Setup:
    """All that a worker needs. Each kind of record is bound to just the settings that can change it."""

    study: Study
    layout: Layout
    checkpoint: Checkpoint
    engine: EngineName
    device: str
    precision: Precision
    strategy_sources: dict[str, str] = field(default_factory=dict)  # a hash of each user's strategy
    classifiers: dict[str, Path] = field(default_factory=dict)  # for each dataset that G-Score judges
    metric_sources: dict[str, str | None] = field(init=False, default_factory=dict)  # by dataset
    _splittings: dict[tuple[str, str], str] = field(init=False, default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        for spec in self.study.datasets:
            self.metric_sources[spec.name] = metric_source(spec.resolved_task.metric, self.study.folder)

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
            language = self.study.dataset(dataset).resolved_task.language
            self._splittings[key] = splitting_of(read_examples(path), language)
        return self._splittings.get(key)

    def base_settings(self, dataset: str, data: DatasetRecord | None) -> Settings:
        task = self.study.dataset(dataset).resolved_task
        classifier = self.classifiers.get(dataset)
        return without_defaults(
            {
                # A folder is known by its content, so it may move.
                "model": "a local folder" if self.checkpoint.is_local else self.checkpoint.name,
                "revision": self.checkpoint.revision,
                "engine": self.engine,
                "precision": self.precision,
                "max_input_tokens": self.study.max_input_tokens,
                "max_new_tokens": task.max_new_tokens,
                "num_beams": self.study.num_beams,
                "clean_up_spaces": task.clean_up_spaces,
                "prompt": task.template,
                "metric": task.metric,
                "the metric's code": self.metric_sources[dataset],
                "the word splitting": self.splitting(dataset) or UNKNOWN,
                **({"the classifier made from formality_model": classifier.name} if classifier else {}),
                "test_size": self.study.test_size,
                # The user may have deleted the data and kept the records.
                **({"test data": data.sha256[TEST], "training data": data.sha256[TRAIN]} if data else {}),
            }
        )

    def round_settings(self, job: Job, data: DatasetRecord | None, number: int) -> Settings:
        return self._selection_settings(job, data) | self._training_settings(job, number)

    def first_batch_settings(self, job: Job, data: DatasetRecord | None) -> Settings:
        study, settings = self.study, self._selection_settings(job, data)
        settings["analysis_batch"] = study.analysis_size(data.train) if data else UNKNOWN
        settings["outlier_neighbors"] = study.outlier_neighbors
        if study.warm_start:
            settings |= self._training_settings(job, study.warm_start) | {"warm_start": study.warm_start}
        return settings

    def check_records(self) -> None:
        """Raise an error that names the setting if any record of this study was made with another value."""
        for job in plan(self.study):
            self.check_job(job)

    def check_job(self, job: Job) -> None:
        layout, data = self.layout, read_dataset_record(self.layout.data(job.dataset))
        base = self.base_settings(job.dataset, data)
        check_settings(layout.zero_shot(job.dataset), base, layout.records(job.dataset))
        strategy, selection = layout.trajectory(job).parent, self._selection_settings(job, data)
        for number in range(1, len(self.study.schedule) + 1):
            path, expected = layout.round(job, number), selection | self._training_settings(job, number)
            check_settings(path, expected, strategy / "*" / path.name if number > 1 else strategy)
        if self.study.analysis_batch:
            path = layout.first_batch(job)
            check_settings(path, self.first_batch_settings(job, data), strategy / "*" / path.name)

    def _selection_settings(self, job: Job, data: DatasetRecord | None) -> Settings:
        variant = self.study.variant(job.strategy)
        keys = {"seed", "pool_size"} | (settings_of(variant.name) - variant.parameters.keys())
        settings = self.base_settings(job.dataset, data) | self.study.model_dump(include=keys)
        if source := self.strategy_sources.get(job.strategy):
            settings[f"the code of {variant.name}"] = source
        meaning = variant.name if variant.name != job.strategy else None
        return settings | without_defaults({"the strategy": meaning, "parameters": variant.parameters})

    def _training_settings(self, job: Job, number: int) -> Settings:
        """A round knows the schedule only up to itself, so rounds can be added later."""
        study = self.study
        warm_start = 0 if study.variant(job.strategy).name == "random" else min(study.warm_start, number)
        rounds = {"schedule": list(study.schedule[:number]), "warm_start": warm_start}
        return study.model_dump(include=set(TRAINING_KEYS)) | without_defaults(rounds)
