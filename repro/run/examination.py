"""A prepared dataset before its jobs: whether the pool, metric and model suit it, and what copying scores."""

import logging
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_prep.prepared import PreparedDataset
from data_prep.spec import DatasetSpec
from data_prep.tasks import Task
from repro.copying import copy_baseline
from repro.errors import PoolExhaustedError, SettingsError
from repro.jobs import draw_pool
from repro.metrics import check_metric, make_metric, metric_source
from repro.metrics.metric import Metric
from repro.metrics.top_score import require_top_score
from repro.models.checkpoints import Checkpoint
from repro.models.learner import Precision
from repro.store.as_made import is_verbatim, settled_splitting, task_for_metric
from repro.store.provenance import MAIN_TEXT
from repro.store.records import Store
from repro.store.setup import metric_parts
from repro.store.shared import SharedWork
from repro.strategies import ORACLE
from repro.text_audit import audit_text, refuse_unreadable, refuse_unwritable, report_audit

if TYPE_CHECKING:
    from repro.models.tokens import Codec

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Examination:
    """Jobs take their codec and metric from here too, so that they run with what was checked."""

    store: Store
    spec: DatasetSpec
    data: PreparedDataset

    @cached_property
    def splitting(self) -> str:
        return settled_splitting(self.store, self.spec, self.data.test)

    def codec(self, checkpoint: Checkpoint, device: str, precision: Precision) -> "Codec":
        """Its `settings` follow all of the dataset's references, so that every round is decoded alike."""
        from repro.models.tokens import Codec

        task, verbatim = self.spec.resolved_task, is_verbatim(self.store, self.spec)
        codec = Codec(
            checkpoint, self.store.study.engine_settings(device, precision, task, verbatim=verbatim)
        )
        references = [text for example in (*self.data.train, *self.data.test) for text in example.references]
        codec.follow(references, keep_limit=self.spec.max_new_tokens is not None)
        return codec

    def metric(self, device: str, classifier: Path | None) -> Metric:
        name, folder = self.spec.resolved_task.metric, self.store.study.folder
        return make_metric(
            name, device, classifier, splitting=self.splitting, folder=folder, task=self._task_for_metric
        )

    def check_pool(self) -> None:
        study, title, size = self.store.study, self.spec.title, len(self.data.train)
        if shortage := study.pool_shortage(size):
            raise PoolExhaustedError(f"{title} has too few examples: {shortage}")
        if size < study.pool_size:
            log.info(
                "%s has only %d examples for the pool, so every repetition uses all of them", title, size
            )

    def check_metric(self) -> None:
        study, name = self.store.study, self.spec.resolved_task.metric
        has_oracle = any(study.variant(label).name == ORACLE for label in study.strategies)
        per_example = has_oracle or study.analysis_batch > 0
        check_metric(name, study.folder, self.data.test, per_example=per_example, task=self._task_for_metric)

    def check_top_score(self) -> None:
        """A built-in dataset keeps its own metric, and a folder with records the one that made them."""
        spec, task, folder = self.spec, self.spec.resolved_task, self.store.study.folder
        if self._is_new and not (spec.corpus and task.metric == spec.corpus.task.metric):
            require_top_score(spec.title, task.metric, self.data.test, self.splitting, task, folder)

    def audit(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """Refuse text that the model cannot read or write, and return the notes on the rest."""
        study, spec, data, task = self.store.study, self.spec, self.data, self.spec.resolved_task
        pools = (draw_pool(study, spec.name, n + 1, data.train) for n in range(study.repetitions))
        pooled = list(dict.fromkeys(example for pool in pools for example in pool))
        used, codec = [*data.test, *pooled], self.codec(checkpoint, "cpu", "fp32")
        if self._is_new:
            codec.check_chat_template()
        refuse_unreadable(spec.title, used, task, codec)
        refuse_unwritable(spec.title, pooled, codec)
        settings, key = codec.settings, [task, study.max_input_tokens, [each.id for each in used]]
        key += ["verbatim"] * settings.verbatim
        work = self._shared_work(revision=checkpoint.revision)
        counts = work.json("text", key, lambda: audit_text(used, task, codec))
        report_audit(spec.title, counts, study.max_input_tokens)
        decoding = {"max_new_tokens": settings.max_new_tokens, "clean_up_spaces": settings.clean_up_spaces}
        return {"text": counts} | ({"decoding": decoding} if settings.verbatim else {})

    def baselines(self, device: str, classifier: Path | None) -> dict[str, Any]:
        task = self.spec.resolved_task

        def score() -> dict[str, Any]:
            return asdict(copy_baseline(self.metric(device, classifier), self.data.test, task))

        try:
            return {"copy": self._shared_work().json("copy-baseline", self._scoring_key(classifier), score)}
        except SettingsError as error:  # a user's metric may rightly fail on inputs, if it parses the outputs
            log.warning("%s has no copy baseline: %s", self.spec.title, error)
            return {}

    def _scoring_key(self, classifier: Path | None) -> list[object]:
        task, folder = self.spec.resolved_task, self.store.study.folder
        key: list[object] = [task.metric, metric_source(task.metric, folder), self.splitting]
        key.append(classifier and classifier.name)
        if task.extra_fields:  # these decide which column is copied, and which one the metric reads
            key += [task.template, MAIN_TEXT if self._task_for_metric else None]
        key += list((metric_parts(task.metric, folder) or {}).values())[1:]  # the files that it imports
        if classifier:
            from repro.models.formality import read_classifier_record

            key.append(read_classifier_record(classifier)["weights"])
        return key

    def _shared_work(self, **settings: object) -> SharedWork:
        return SharedWork(self.store.layout.shared(self.spec.name), settings | self.data.record.sha256)

    @cached_property
    def _is_new(self) -> bool:
        return self.store.recorded_facts(self.spec.name) is None

    @cached_property
    def _task_for_metric(self) -> Task | None:
        return task_for_metric(self.store, self.spec)
