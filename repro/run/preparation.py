"""The `data` stage: the work that is done once before any job starts, including all downloads."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from data_prep.corpora import CORPORA
from data_prep.errors import DataError, DownloadFailedError
from data_prep.fetch.sources import missing_on_request, needs_download, wrong_download
from data_prep.hashing import sha256_of
from data_prep.prepare import prepare
from data_prep.prepared import RECORD, PreparedDataset, load_prepared
from data_prep.spec import DatasetSpec
from repro.metrics.g_score import require_english
from repro.metrics.metric import main_texts
from repro.models.checkpoints import BERTSCORE_MODEL, Checkpoint, fetch_checkpoint
from repro.models.engines import resolve_engine
from repro.models.learner import EngineName
from repro.run.examination import Examination
from repro.run.start import check_start, checked_start, read_start, start_from_own_ids
from repro.store.as_made import task_for_metric
from repro.store.checksums import pin
from repro.store.layout import Layout
from repro.store.records import Store
from repro.study import Study

log = logging.getLogger(__name__)

OTHER_DOMAIN = {"gyafc_em": "gyafc_fr", "gyafc_fr": "gyafc_em"}


def fetch_model(study: Study) -> tuple[Checkpoint, EngineName]:
    """The files of the study's model, and the engine that will run it."""
    checkpoint = fetch_checkpoint(study.locate(study.model), study.revision)
    return checkpoint, resolve_engine(study.engine, checkpoint)


def must_filter(layout: Layout, spec: DatasetSpec) -> bool:
    return spec.runs_filter and not (layout.is_prepared(spec.name) or layout.start(spec.name).is_dir())


@dataclass(frozen=True)
class Prepared:
    checkpoint: Checkpoint
    engine: EngineName
    unavailable: list[str]  # datasets that are given out on request and are not here
    failed_downloads: list[str] = field(default_factory=list)  # what to do about each
    classifiers: dict[str, Path] = field(default_factory=dict)
    notes: dict[str, dict[str, Any]] = field(default_factory=dict)  # for each dataset that is ready


@dataclass(frozen=True)
class Preparation:
    """A study with the folders and the device that it has on this machine."""

    study: Study
    layout: Layout
    raw: Path | None
    device: str
    is_toy: bool = False  # a rehearsal's few test rows cannot show whether the metric suits the dataset

    @property
    def store(self) -> Store:
        return Store(self.layout, self.study)

    def run(self, specs: Sequence[DatasetSpec]) -> Prepared:
        """A corpus that cannot be downloaded or was not supplied is skipped. Any other fault is raised."""
        from repro.models.devices import release_memory

        for spec in specs:
            spec.check_files()
        self.layout.check_writable()
        unavailable = {spec.name: advice for spec in specs if (advice := self.how_to_request(spec))}
        for advice in unavailable.values():
            log.warning("%s Until then it is marked as not run.", advice)
        start_from_own_ids(self.store)
        for spec in specs:
            if spec.name not in unavailable:
                check_start(self.store, spec)
        prepared = Prepared(*fetch_model(self.study), [*unavailable])
        for spec in specs:
            try:
                if spec.name not in unavailable:
                    self._ready(spec, prepared)
            except DownloadFailedError as error:
                if len(specs) == 1:
                    raise
                log.warning("%s", error)
                prepared.failed_downloads.append(str(error))
        release_memory()  # the workers need what the filter and the classifiers have used
        return prepared

    def how_to_request(self, spec: DatasetSpec) -> str | None:
        return None if self.layout.is_prepared(spec.name) else missing_on_request(spec, self.raw)

    def examples_at_hand(self, spec: DatasetSpec) -> PreparedDataset | None:
        """None if a corpus would first have to be downloaded, filtered or requested, or a download fails."""
        if not self.layout.is_prepared(spec.name):
            if fault := wrong_download(spec, self.raw):
                log.warning("%s", fault)
                return None
            is_missing = needs_download(spec, self.raw) or self.how_to_request(spec)
            if spec.corpus and (must_filter(self.layout, spec) or is_missing):
                return None
        try:
            return self.examples(spec)
        except DownloadFailedError as error:
            log.warning("%s", error)
            return None

    def examples(self, spec: DatasetSpec) -> PreparedDataset:
        from repro.models.bertscore import BertScorer

        folder, score = self.layout.data(spec.name), BertScorer(self.device).score_clusters
        if must_filter(self.layout, spec) and self.device == "cpu":
            log.warning("%s is filtered on the CPU, where a whole corpus takes many hours", spec.title)
        with self.layout.lock(f"data {spec.name}"):
            recorded, start = self.store.data_hashes(spec.name), checked_start(self.store, spec)
            record = prepare(
                spec,
                folder,
                test_size=self.study.test_size,
                raw=self.raw,
                score_clusters=score,
                replace=recorded is None,
                recorded=recorded,
                precedent=start.precedent(self.layout, spec.name) if start else None,
            )
            data = load_prepared(folder)
        if spec.corpus is None and not (recorded or start) and record.version < spec.version:
            log.info(
                "%s goes on by the earlier rules that prepared it. For today's, delete %s first.",
                *(spec.title, folder),
            )
        hashes = record.file_hashes | {RECORD: sha256_of(folder / RECORD)}
        pin(self.layout, {folder / name: digest for name, digest in hashes.items()})
        return data

    def _ready(self, spec: DatasetSpec, prepared: Prepared) -> None:
        dataset = Examination(self.store, spec, data := self.examples(spec))
        dataset.check_pool()
        dataset.check_metric()
        if not self.is_toy:
            dataset.check_top_score()
        notes = dataset.audit(prepared.checkpoint)
        if spec.resolved_task.metric == "g_score":
            from repro.models.formality import read_classifier_record

            require_english(data.test, dataset.splitting)
            fetch_checkpoint(BERTSCORE_MODEL)
            prepared.classifiers[spec.name] = self._classifier(spec, data)
            notes["formality_classifier"] = read_classifier_record(prepared.classifiers[spec.name])
        notes["baselines"] = dataset.baselines(self.device, prepared.classifiers.get(spec.name))
        prepared.notes[spec.name] = notes

    def _classifier(self, spec: DatasetSpec, own: PreparedDataset) -> Path:
        """A GYAFC domain is judged by the other's classifier (appendix A.6), a user's dataset by its own."""
        from repro.models.formality import classifier_cache, train_classifier

        data = own
        if spec.corpus and (other := OTHER_DOMAIN.get(spec.name)):
            listed = (candidate for candidate in self.study.datasets if candidate.name == other)
            alike = spec.model_copy(update={"name": other, "title": CORPORA[other].title})
            data = self.examples(next(listed, alike))
            if not {example.input for example in own.test}.difference(
                e.input for e in (*data.train, *data.test)
            ):
                raise DataError(
                    f"{spec.title} is judged by a classifier of {other}: list that with its own `files`"
                )
        shown, start = task_for_metric(self.store, spec), read_start(self.layout, spec.name)
        return train_classifier(
            self.study.locate(self.study.formality_model),
            informal=main_texts(data.train, shown),
            formal=[example.references[0] for example in data.train],
            held_out_informal=main_texts(data.test, shown),
            held_out_formal=[example.references[0] for example in data.test],
            cache=classifier_cache(),
            device=self.device,
            required_key=start.classifier_key if start else None,
        )
