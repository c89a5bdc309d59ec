"""The model of a labeling session."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from al4nlg.labeling.defaults import model_for, training_for
from data_prep.examples import Example
from data_prep.hashing import text_sha256
from data_prep.tasks import Prompt, Task
from repro.loop import Seeds, fine_tune
from repro.models.checkpoints import Checkpoint, fetch_checkpoint
from repro.models.deferred import DeferredLearner
from repro.models.engines import load_learner, resolve_engine
from repro.models.learner import EngineSettings, Learner, ReusableLearner
from repro.store.provenance import LAST_PAPER_RECIPE
from repro.study import Study
from repro.text_audit import audit_text, refuse_unreadable, refuse_unwritable, report_audit

if TYPE_CHECKING:
    from repro.models.tokens import Codec

log = logging.getLogger(__name__)

_AUDITED_ROWS = 2_000  # of a larger pool, so that it is not tokenized a second time


class NotedOutput(NamedTuple):
    text: str
    note: str  # why the text may be incomplete, or empty


class SessionModel(DeferredLearner):
    """It knows the task and the labels so far, and checks before its use that it can read and write them.

    With `keep_limit`, the task's output limit holds however long the labels are.
    """

    def __init__(
        self,
        study: Study,
        task: Task,
        labeled: Callable[[], Sequence[Example]],
        device: str | None,
        *,
        keep_limit: bool,
        progress: bool,
    ) -> None:
        super().__init__(lambda: self._engine)
        self.study, self.task, self.seeds = study, task, Seeds(study.seed, "", 1)
        self._labeled, self._requested_device = labeled, device
        self.keep_limit, self._progress = keep_limit, progress
        self._codec: tuple[list[str], Codec] | None = None  # with the labels that it follows
        self._unaudited: tuple[str, Sequence[Example]] | None = None
        self._audited: set[tuple[str, int]] = set()

    @cached_property
    def name(self) -> str:
        """Known only once it is needed, because finding the device imports PyTorch."""
        return model_for(self.study, self._device)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return fetch_checkpoint(self.study.locate(self.name), self.study.revision)

    @property
    def codec(self) -> "Codec":
        """Its settings follow all labels so far, also while the model is trained on a part of them."""
        labels = [example.references[0] for example in self._labeled()]
        if self._codec is None or self._codec[0] != labels:
            self._codec = labels, self._codec_for(labels)
        return self._codec[1]

    def audit(self, title: str, examples: Sequence[Example]) -> None:
        """Before the model's next use, check that it can read these examples, and count what it misses."""
        self._unaudited = (
            (title, examples) if examples and (title, len(examples)) not in self._audited else None
        )

    def check_readable(self, title: str, examples: Sequence[Example]) -> None:
        refuse_unreadable(title, examples, self.task, self.codec)

    def train(self, examples: Sequence[Example]) -> None:
        fine_tune(self, self.task, examples, self.seeds.of("training", len(examples)))

    def outputs_key(self, prompts: Sequence[Prompt]) -> str:
        """A hash of all that decides the outputs for these prompts. All labels decide the vocabulary."""
        settings = replace(self.codec.settings, batch_tokens=None, show_progress=False)
        characters = sorted({character for row in self._labeled() for character in row.references[0]})
        model = self.checkpoint.revision, self.study.engine, asdict(settings), characters
        return text_sha256(ascii((model, self.lesson, prompts)))

    def outputs(self, examples: Sequence[Example]) -> list[NotedOutput]:
        prompts = [*map(self.task.prompt, examples)]
        outputs, codec, noted = self.generate(prompts), self.codec, []
        bodies = codec.prompt_losses([replace(prompt, before="", after="") for prompt in prompts])
        for output, whole, body in zip(outputs, codec.prompt_losses(prompts), bodies, strict=True):
            reasons = {
                f"The output was cut at {codec.settings.max_new_tokens} tokens.": output.hit_limit,
                f"The input was shortened to {codec.max_input_tokens} tokens.": whole.shortened,
                "The input has characters that the model cannot read.": body.unknown,
            }
            noted.append(NotedOutput(output.text, " ".join(why for why, holds in reasons.items() if holds)))
        return noted

    def fitted(self) -> Learner:
        settings = self.codec.settings
        if self._unaudited:
            self._audit(*self._unaudited)
            self._unaudited = None
        if self._engine.settings != settings:
            self._engine.configure(settings)
            self._learned = None
        if self.lesson.prompts and not self.is_fitted:
            log.info("Fine-tuning %s on %d labels.", self.name, len(self.lesson.prompts))
        return super().fitted()

    @cached_property
    def _engine(self) -> ReusableLearner:
        engine = resolve_engine(self.study.engine, self.checkpoint)
        return load_learner(engine, self.checkpoint, self.codec.settings)

    @cached_property
    def _device(self) -> str:
        from repro.models.devices import resolve_device

        return resolve_device(self._requested_device)

    @cached_property
    def _settings(self) -> EngineSettings:
        from repro.models.devices import resolve_precision

        study, device = self.study, self._device
        settings = study.engine_settings(device, resolve_precision(study.precision, device), self.task)
        return replace(settings, training=training_for(study, self.checkpoint), show_progress=self._progress)

    def _codec_for(self, labels: list[str]) -> "Codec":
        from repro.models.tokens import Codec

        # A model that an earlier release saved reads text as it did then, until it is trained again.
        verbatim = self.task.table_version > LAST_PAPER_RECIPE or bool(labels)
        codec = Codec(self.checkpoint, replace(self._settings, verbatim=verbatim))
        codec.follow(labels, keep_limit=self.keep_limit)
        refuse_unreadable("The labeled rows", self._labeled(), self.task, codec)
        refuse_unwritable("The labeled rows", self._labeled(), codec)
        return codec

    def _audit(self, title: str, examples: Sequence[Example]) -> None:
        self.check_readable(title, examples)
        sample = examples[:: 1 + len(examples) // _AUDITED_ROWS]
        counts = audit_text(sample, self.task, self.codec)
        report_audit(
            title + " (a sample)" * (len(sample) < len(examples)), counts, self.codec.max_input_tokens
        )
        self._audited.add((title, len(examples)))
