"""Generation, MC Dropout and training: the same calls on each engine."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import methodcaller
from statistics import median
from typing import Any

from data_prep.tasks import Prompt
from repro.bench.baselines import CTranslate2, PlainTransformers, Tuned, best_batch
from repro.bench.flops import Operations
from repro.bench.inputs import Inputs
from repro.bench.measuring import Cells, share_of_peak, timed
from repro.models.fast.learner import FastLearner
from repro.models.out_of_memory import MemoryExhaustedError

PASSES = 10
RUNS = 3
Scorer = Callable[[Sequence[Sequence[str]]], object]


@dataclass(frozen=True)
class RaceResult:
    work: str
    seconds: float  # the fast engine's
    operations: float
    baseline: Tuned
    ctranslate2: Tuned | None = None

    def cells(self, peak_flops: float) -> Cells:
        return {
            "work": self.work,
            "fast": f"{self.seconds:.2f} s",
            **self._against(self.baseline, "plain Transformers (batch)", "ratio"),
            **self._against(self.ctranslate2, "CTranslate2 (batch)", "its ratio"),
            **share_of_peak(self.operations, self.seconds, peak_flops),
        }

    def _against(self, baseline: Tuned | None, time: str, ratio: str) -> Cells:
        if baseline is None:
            return {time: "", ratio: ""}
        batch = f" ({baseline.batch_tokens})" if baseline.batch_tokens else ""
        return {time: f"{baseline.seconds:.2f} s{batch}", ratio: f"{baseline.seconds / self.seconds:.2f}x"}


@dataclass(frozen=True)
class Race:
    """The fast engine's time is the median of its runs. A baseline's is its best, over all batch sizes."""

    fast: FastLearner
    baseline: PlainTransformers
    ctranslate2: CTranslate2 | None
    operations: Operations
    best_batches: dict[str, int] = field(default_factory=dict)  # the baseline's, by row

    def generation(self, length: str, inputs: Inputs) -> RaceResult:
        prompts, generate = inputs.prompts, methodcaller("generate", inputs.prompts)
        seconds, outputs, baseline = self._race(length, prompts, generate)
        other = self._tune(length, self.ctranslate2, prompts, generate) if self.ctranslate2 else None
        operations = self.operations.generation(prompts, [output.text for output in outputs])
        work = f"greedy generation, {len(prompts)} {length} prompts"
        return RaceResult(work, seconds, operations, baseline, other)

    def mc_dropout(self, inputs: Inputs, our_scorer: Scorer, their_scorer: Scorer) -> RaceResult:
        def score(engine: Any) -> list[str]:
            samples = engine.dropout_samples(inputs.prompts, PASSES, seed=0)
            (our_scorer if engine is self.fast else their_scorer)(samples)
            return [text for texts in samples for text in texts]

        self.baseline.batch_tokens = self.best_batches.get("short", self.baseline.batch_tokens)
        repeated = [prompt for prompt in inputs.prompts for _ in range(PASSES)]
        seconds, texts, baseline = self._race("mc-dropout", repeated, score)
        work = f"MC Dropout scoring, {len(inputs.prompts)} short prompts x {PASSES}"
        return RaceResult(work, seconds, self.operations.generation(repeated, texts), baseline)

    def training(self, inputs: Inputs) -> RaceResult:
        """Whole fits, which begin by restoring the base weights, divided by their steps."""
        training = self.fast.settings.training
        steps = training.epochs * math.ceil(len(inputs.prompts) / training.batch_size)

        def step_seconds(engine: FastLearner | PlainTransformers) -> float:
            label = f"training, {type(engine).__name__}"
            seconds, _ = timed(lambda: engine.fit(inputs.prompts, inputs.targets, seed=0), label)
            engine.fit([], [], seed=0)
            return seconds / steps

        ours, theirs = zip(
            *((step_seconds(self.fast), step_seconds(self.baseline)) for _ in range(RUNS)), strict=True
        )
        operations = training.epochs * self.operations.epoch(inputs.prompts, inputs.targets) / steps
        return RaceResult(
            f"training step, short, mean of {steps}", median(ours), operations, Tuned(min(theirs))
        )

    def _race(
        self, row: str, prompts: Sequence[Prompt], work: Callable[[Any], Any]
    ) -> tuple[float, Any, Tuned]:
        """The engines take turns, so that other load on the machine slows both."""
        ours: list[tuple[float, Any]] = []

        def our_turn() -> None:
            if len(ours) < RUNS:
                ours.append(timed(lambda: work(self.fast), f"{row}, fast"))

        baseline = self._tune(row, self.baseline, prompts, work, our_turn)
        self.best_batches[row] = self.baseline.batch_tokens
        times, results = zip(*ours, strict=True)
        return median(times), results[0], baseline

    def _tune(
        self,
        row: str,
        engine: PlainTransformers | CTranslate2,
        prompts: Sequence[Prompt],
        work: Callable[[Any], object],
        before_each: Callable[[], None] = lambda: None,
    ) -> Tuned:
        def seconds_at(batch_tokens: int) -> float:
            before_each()
            engine.batch_tokens = batch_tokens
            label = f"{row}, {type(engine).__name__} at {batch_tokens} tokens"
            try:
                return timed(lambda: work(engine), label)[0]
            except MemoryExhaustedError:
                return math.inf

        lengths = [len(ids) for ids in self.fast.codec.encode_prompts(prompts)]
        tuned = best_batch(seconds_at, engine.batch_tokens, min(lengths), len(lengths) * max(lengths))
        engine.batch_tokens = tuned.batch_tokens or engine.batch_tokens
        return tuned
