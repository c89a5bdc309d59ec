"""Trying each thing that a study's jobs will ask of the device, once and briefly. This runs on a worker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from data_prep.tasks import Prompt, Task
from repro.errors import StudyError
from repro.jobs import Job, datasets_of
from repro.models.checkpoints import Checkpoint
from repro.models.engines import load_learner
from repro.models.learner import EngineName, ReusableLearner
from repro.models.out_of_memory import memory_needed_for
from repro.run.hardware import precision_on
from repro.run.measurement import one_epoch, seconds_of
from repro.run.memory import available_memory, peak_memory
from repro.strategies import reads_of
from repro.strategies.work import Signal
from repro.study import Study

Verdict = Literal["ok", "note", "FAIL"]
Scorer = Literal["BERTScore", "classifier"]

DECODED_TOKENS = 4
_INFORMAL, _FORMAL = "thx, see ya", "Thank you, and I look forward to our meeting."


@dataclass(frozen=True)
class Check:
    topic: str
    verdict: Verdict
    text: str  # for a failure, it says what to do


@dataclass
class Trial:
    """A wrong driver, a missing kernel or too little memory shows here at once, and not hours into a run."""

    study: Study
    jobs: Sequence[Job]
    scorers: Mapping[Scorer, str]  # those that are needed, with their models
    checkpoint: Checkpoint
    engine: EngineName
    device: str
    neighbors: int  # the workers that share this machine's main memory

    def run(self) -> list[Check]:
        """It ends at the first failure, because a GPU repeats an error for whatever follows."""
        checks, topic = [], "training"
        try:
            with memory_needed_for("trying the study", quote=True):
                checks.append(Check(topic, *self._train()))
                self._learner.configure(replace(self._learner.settings, max_new_tokens=DECODED_TOKENS))
                for topic, step in self._steps():
                    checks.append(Check(topic, "ok", f"ran in {seconds_of(step):.1f} s"))
        except (StudyError, RuntimeError) as error:  # PyTorch reports a kernel's failure as the latter
            checks.append(Check(topic, "FAIL", str(error)))
        return checks

    def _train(self) -> tuple[Verdict, str]:
        """One step in which every input and target is as long as allowed."""
        study, device, budget = self.study, self.device, available_memory() / self.neighbors
        learner, target = self._learner, "the " * self._task.max_new_tokens
        loaded = peak_memory(device).main
        # Linux kills a process that outgrows main memory, so there the step grows only while that is safe.
        count = 1 if device == "cpu" else study.batch_size
        while True:
            seconds = seconds_of(learner.fit, [self._longest] * count, [target] * count, 0)
            peak = peak_memory(device)
            if count == study.batch_size or loaded + 2 * (peak.main - loaded) > budget:
                break
            count = min(study.batch_size, 2 * count)
        text = (
            f"a {learner.settings.precision} step on {count} x {study.max_input_tokens} tokens took "
            f"{seconds:.1f} s and {peak}"
        )
        if count == study.batch_size:
            return "ok", text
        advice = "If your inputs are that long, lower batch_size or max_input_tokens, or use fewer --workers."
        return "note", f"{text}. A batch of {study.batch_size} may not fit. {advice}"

    def _steps(self) -> Iterator[tuple[str, Callable[[], object]]]:
        from repro.models.bertscore import BertScorer
        from repro.models.fast.learner import FastLearner
        from repro.models.formality import try_classifier

        study, learner, reads = self.study, self._learner, self._reads()
        prompts = [self._longest, short := Prompt("", "the", "")]  # so that one is padded
        if "generate" in reads:
            yield "decoding", lambda: learner.generate(prompts)
        if study.num_beams > 1:
            yield "beams", lambda: learner.beam_search(prompts, study.num_beams)
        if "embed" in reads:
            yield "embeddings", lambda: learner.embed(prompts)
        if "entropy" in reads:
            yield "entropies", lambda: learner.entropies(prompts)
        if "sample" in reads:
            yield "dropout", lambda: learner.dropout_samples(prompts, 2, seed=0)
        if reads - {"embed"} and isinstance(learner, FastLearner):
            yield "refilling", lambda: learner.try_refilling(short)
        if "BERTScore" in self.scorers:
            yield "BERTScore", lambda: BertScorer(self.device).best_f1([_INFORMAL], [[_FORMAL]])
        if base := self.scorers.get("classifier"):
            yield "classifier", lambda: try_classifier(base, _INFORMAL, _FORMAL, self.device)

    def _reads(self) -> set[Signal]:
        """What the strategies, the first batch's analysis and the test ask of the model."""
        study = self.study
        reads = {read for job in self.jobs for read in reads_of(study.variant(job.strategy).name)}
        if study.analysis_batch:
            reads.add("embed")
        if study.analysis_batch or study.num_beams == 1:
            reads.add("generate")
        return reads

    @cached_property
    def _learner(self) -> ReusableLearner:
        settings = self.study.engine_settings(self.device, precision_on(self.device, self.study), self._task)
        return load_learner(self.engine, self.checkpoint, one_epoch(settings))

    @property
    def _task(self) -> Task:
        tasks = (spec.resolved_task for spec in datasets_of(self.study, self.jobs))
        return max(tasks, key=lambda task: task.max_new_tokens)

    @property
    def _longest(self) -> Prompt:
        return Prompt("", "the " * self.study.max_input_tokens, "")
