"""The model of a labeling session."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from data_prep.examples import Example
from data_prep.tasks import Task
from repro.loop import Seeds, fine_tune
from repro.models.checkpoints import Checkpoint, fetch_checkpoint
from repro.models.deferred import DeferredLearner
from repro.models.engines import load_learner, resolve_engine
from repro.models.learner import Learner
from repro.study import Study
from repro.text_audit import audit_text, refuse_unreadable, report_audit

log = logging.getLogger(__name__)

_AUDITED_ROWS = 2_000  # of a larger pool, so that it is not tokenized a second time


class SessionModel(DeferredLearner):
    """It knows the task, and checks before its first use that it can read the user's text."""

    def __init__(self, study: Study, task: Task, device: str | None, *, progress: bool) -> None:
        super().__init__(self._load)
        self.study, self.task, self._device, self._progress = study, task, device, progress
        self.seeds = Seeds(study.seed, "", 1)
        self._checkpoint: Checkpoint | None = None
        self._unaudited: tuple[str, Sequence[Example]] | None = None
        self._audited: set[tuple[str, int]] = set()

    @property
    def checkpoint(self) -> Checkpoint:
        if self._checkpoint is None:
            self._checkpoint = fetch_checkpoint(self.study.locate(self.study.model), self.study.revision)
        return self._checkpoint

    def audit(self, title: str, examples: Sequence[Example]) -> None:
        """Before the model's next use, check that it can read these examples."""
        self._unaudited = (
            (title, examples) if examples and (title, len(examples)) not in self._audited else None
        )

    def train(self, examples: Sequence[Example]) -> None:
        fine_tune(self, self.task, examples, self.seeds.of("training", len(examples)))

    def outputs(self, examples: Sequence[Example]) -> list[str]:
        return [output.text for output in self.generate([*map(self.task.prompt, examples)])]

    def fitted(self) -> Learner:
        if self._unaudited:
            self._audit(*self._unaudited)
            self._unaudited = None
        if self.lesson.prompts and not self.is_fitted:
            log.info("Fine-tuning %s on %d labels.", self.study.model, len(self.lesson.prompts))
        return super().fitted()

    def _audit(self, title: str, examples: Sequence[Example]) -> None:
        refuse_unreadable(title, examples, self.task, self.checkpoint)
        sample, limit = examples[:: 1 + len(examples) // _AUDITED_ROWS], self.study.max_input_tokens
        counts = audit_text(sample, self.task, self.checkpoint, limit)
        counts.pop("references_beyond_rouge", None)
        report_audit(title + " (a sample)" * (len(sample) < len(examples)), counts, limit)
        self._audited.add((title, len(examples)))

    def _load(self) -> Learner:
        from repro.models.devices import resolve_device, resolve_precision

        study, task, device = self.study, self.task, resolve_device(self._device)
        precision = resolve_precision(study.precision, device)
        settings = study.engine_settings(device, precision, task.max_new_tokens, task.clean_up_spaces)
        settings = replace(settings, show_progress=self._progress)
        return load_learner(resolve_engine(study.engine, self.checkpoint), self.checkpoint, settings)
