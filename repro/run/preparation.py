"""The `data` stage: the work that is done once before any job starts, including all downloads."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_prep.errors import DataError, DownloadFailedError
from data_prep.fetch.cache import cache_folder
from data_prep.fetch.sources import missing_on_request
from data_prep.hashing import sha256_of
from data_prep.prepare import prepare
from data_prep.prepared import RECORD, PreparedDataset, load_prepared
from data_prep.spec import DatasetSpec
from repro.copying import copy_baseline
from repro.errors import PoolExhaustedError, SettingsError
from repro.jobs import draw_pool
from repro.metrics import check_metric, make_metric, metric_source
from repro.metrics.g_score import require_english
from repro.metrics.metric import main_texts
from repro.metrics.top_score import require_top_score
from repro.models.checkpoints import BERTSCORE_MODEL, Checkpoint, fetch_checkpoint
from repro.models.engines import resolve_engine
from repro.models.learner import EngineName, Precision
from repro.store.as_made import is_verbatim, settled_splitting, task_for_metric
from repro.store.checksums import pin
from repro.store.layout import Layout
from repro.store.provenance import MAIN_TEXT
from repro.store.records import Store
from repro.store.setup import metric_parts
from repro.store.shared import SharedWork
from repro.strategies import ORACLE
from repro.study import Study
from repro.text_audit import audit_text, refuse_unreadable, refuse_unwritable, report_audit

if TYPE_CHECKING:
    from repro.models.tokens import Codec

log = logging.getLogger(__name__)

OTHER_DOMAIN = {"gyafc_em": "gyafc_fr", "gyafc_fr": "gyafc_em"}


def fetch_model(study: Study) -> tuple[Checkpoint, EngineName]:
    """The files of the study's model, and the engine that will run it."""
    checkpoint = fetch_checkpoint(study.locate(study.model), study.revision)
    return checkpoint, resolve_engine(study.engine, checkpoint)


def codec_of(
    store: Store,
    spec: DatasetSpec,
    data: PreparedDataset,
    checkpoint: Checkpoint,
    device: str,
    precision: Precision,
) -> "Codec":
    """Its `settings` follow all of the dataset's references, so that every round is decoded alike."""
    from repro.models.tokens import Codec

    verbatim = is_verbatim(store, spec)
    codec = Codec(
        checkpoint, store.study.engine_settings(device, precision, spec.resolved_task, verbatim=verbatim)
    )
    references = [text for example in (*data.train, *data.test) for text in example.references]
    codec.follow(references, keep_limit=spec.max_new_tokens is not None)
    return codec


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

    def examples(self, spec: DatasetSpec) -> PreparedDataset:
        from repro.models.bertscore import BertScorer

        folder, score = self.layout.data(spec.name), BertScorer(self.device).score_clusters
        if spec.runs_filter and self.device == "cpu" and not self.layout.is_prepared(spec.name):
            log.warning("%s is filtered on the CPU, where a whole corpus takes many hours", spec.title)
        with self.layout.lock(f"data {spec.name}"):
            recorded = self.store.data_hashes(spec.name)
            record = prepare(
                spec,
                folder,
                test_size=self.study.test_size,
                raw=self.raw,
                score_clusters=score,
                replace=recorded is None,
                recorded=recorded,
            )
            data = load_prepared(folder)
        hashes = record.file_hashes | {RECORD: sha256_of(folder / RECORD)}
        pin(self.layout, {folder / name: digest for name, digest in hashes.items()})
        return data

    def check_top_score(self, spec: DatasetSpec, data: PreparedDataset) -> None:
        """A built-in dataset keeps its own metric, and a folder with records the one that made them."""
        task, is_new = spec.resolved_task, self.store.recorded_facts(spec.name) is None
        if is_new and not (spec.corpus and task.metric == spec.corpus.task.metric):
            splitting = settled_splitting(self.store, spec, data.test)
            require_top_score(spec.title, task.metric, data.test, splitting, task, self.study.folder)

    def _ready(self, spec: DatasetSpec, prepared: Prepared) -> None:
        study, data = self.study, self.examples(spec)
        if shortage := study.pool_shortage(len(data.train)):
            raise PoolExhaustedError(f"{spec.title} has too few examples: {shortage}")
        if len(data.train) < study.pool_size:
            log.info(
                "%s has only %d examples for the pool, so every repetition uses all of them",
                spec.title,
                len(data.train),
            )
        has_oracle = any(study.variant(label).name == ORACLE for label in study.strategies)
        per_example = has_oracle or study.analysis_batch > 0
        shown = task_for_metric(self.store, spec)
        check_metric(spec.resolved_task.metric, study.folder, data.test, per_example=per_example, task=shown)
        if not self.is_toy:
            self.check_top_score(spec, data)
        splitting = settled_splitting(self.store, spec, data.test)
        notes = self._audit(spec, data, prepared.checkpoint)
        if spec.resolved_task.metric == "g_score":
            from repro.models.formality import read_classifier_record

            require_english(data.test, splitting)
            fetch_checkpoint(BERTSCORE_MODEL)
            prepared.classifiers[spec.name] = self._classifier(spec, data)
            notes["formality_classifier"] = read_classifier_record(prepared.classifiers[spec.name])
        notes["baselines"] = self._baselines(spec, data, splitting, prepared.classifiers.get(spec.name))
        prepared.notes[spec.name] = notes

    def _baselines(
        self, spec: DatasetSpec, data: PreparedDataset, splitting: str, classifier: Path | None
    ) -> dict[str, Any]:
        task, folder, shown = spec.resolved_task, self.study.folder, task_for_metric(self.store, spec)

        def score() -> dict[str, Any]:
            metric = make_metric(
                task.metric, self.device, classifier, splitting=splitting, folder=folder, task=shown
            )
            return asdict(copy_baseline(metric, data.test, task))

        work = SharedWork(self.layout.shared(spec.name), data.record.sha256)
        key = [task.metric, metric_source(task.metric, folder), splitting, classifier and classifier.name]
        if task.extra_fields:  # these decide which column is copied, and which one the metric reads
            key += [task.template, MAIN_TEXT if shown else None]
        key += list((metric_parts(task.metric, folder) or {}).values())[1:]  # the files that it imports
        if classifier:
            from repro.models.formality import read_classifier_record

            key.append(read_classifier_record(classifier)["weights"])
        try:
            return {"copy": work.json("copy-baseline", key, score)}
        except SettingsError as error:  # a user's metric may rightly fail on inputs, if it parses the outputs
            log.warning("%s has no copy baseline: %s", spec.title, error)
            return {}

    def _audit(self, spec: DatasetSpec, data: PreparedDataset, checkpoint: Checkpoint) -> dict[str, Any]:
        study, task = self.study, spec.resolved_task
        pools = (draw_pool(study, spec.name, n + 1, data.train) for n in range(study.repetitions))
        pooled = list(dict.fromkeys(example for pool in pools for example in pool))
        used, codec = [*data.test, *pooled], codec_of(self.store, spec, data, checkpoint, "cpu", "fp32")
        if self.store.recorded_facts(spec.name) is None:
            codec.check_chat_template()
        refuse_unreadable(spec.title, used, task, codec)
        refuse_unwritable(spec.title, pooled, codec)
        work = SharedWork(
            self.layout.shared(spec.name), {"revision": checkpoint.revision, **data.record.sha256}
        )
        settings, key = codec.settings, [task, study.max_input_tokens, [each.id for each in used]]
        key += ["verbatim"] * settings.verbatim
        counts = work.json("text", key, lambda: audit_text(used, task, codec))
        report_audit(spec.title, counts, study.max_input_tokens)
        decoding = {"max_new_tokens": settings.max_new_tokens, "clean_up_spaces": settings.clean_up_spaces}
        return {"text": counts} | ({"decoding": decoding} if settings.verbatim else {})

    def _classifier(self, spec: DatasetSpec, own: PreparedDataset) -> Path:
        """A GYAFC domain is judged by the other's classifier (appendix A.6), a user's dataset by its own."""
        from repro.models.formality import train_classifier

        data = own
        if spec.corpus and (other := OTHER_DOMAIN.get(spec.name)):
            listed = (candidate for candidate in self.study.datasets if candidate.name == other)
            data = self.examples(next(listed, spec.model_copy(update={"name": other})))
            if not {example.input for example in own.test}.difference(
                e.input for e in (*data.train, *data.test)
            ):
                raise DataError(
                    f"{spec.title} is judged by a classifier of {other}: list that with its own `files`"
                )
        shown = task_for_metric(self.store, spec)
        return train_classifier(
            self.study.locate(self.study.formality_model),
            informal=main_texts(data.train, shown),
            formal=[example.references[0] for example in data.train],
            held_out_informal=main_texts(data.test, shown),
            held_out_formal=[example.references[0] for example in data.test],
            cache=cache_folder() / "classifiers",
            device=self.device,
        )
