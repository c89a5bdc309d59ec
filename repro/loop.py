"""Pool-based active learning in batch mode (section 4.1)."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from math import isfinite
from time import perf_counter
from typing import Any, Literal

from data_prep.examples import Example
from data_prep.tasks import Prompt, Task
from repro.errors import ModelError
from repro.metrics.metric import Metric, Score
from repro.models.learner import Learner, Output, Predictor
from repro.strategies.paper import random
from repro.strategies.state import PoolState, Strategy, StrategySettings, choose


@dataclass(frozen=True)
class Seeds:
    """Every random choice has a seed of its own, so a resumed run equals an uninterrupted one.

    They ignore the strategy, which pairs the comparisons with random.
    """

    study_seed: int
    dataset: str
    repetition: int

    def of(self, purpose: Literal["pool", "selection", "training"], round_number: int = 0) -> int:
        key = json.dumps([self.study_seed, self.dataset, self.repetition, round_number, purpose])
        return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4], "big")


@dataclass(frozen=True)
class Round:
    number: int  # 0 is the untouched model
    outputs: list[Output]  # on the test set
    score: Score
    seconds: dict[str, float]
    picks: list[str] = field(default_factory=list)  # ids, best first
    selection_scores: list[float | None] = field(default_factory=list)
    seeds: dict[str, int] = field(default_factory=dict)
    memory: dict[str, Any] = field(default_factory=dict)  # what the strategy keeps for the next round
    early_loss: float | None = None


@dataclass(frozen=True)
class Experiment:
    """What all the strategies of one repetition share."""

    learner: Learner
    metric: Metric
    task: Task
    pool: Sequence[Example]
    test: Sequence[Example]
    seeds: Seeds
    settings: StrategySettings = field(default_factory=StrategySettings)
    warm_start: int = 0  # the first rounds, in which every strategy takes random's batch
    num_beams: int = 1  # for the test outputs only

    def rounds(
        self,
        strategy: Strategy,
        schedule: Sequence[int],
        done: Sequence[Sequence[str]] = (),
        memory: Mapping[str, Any] | None = None,
    ) -> Iterator[Round]:
        """Yield the remaining rounds, given the picks of those that are `done` and the `memory` they left."""
        labeled = self.positions([picked for batch in done for picked in batch])
        self.fit(labeled, len(done))  # no weights are stored: the last round's seed brings its model back
        for number, n in list(enumerate(schedule, 1))[len(done) :]:
            started = perf_counter()
            state = self.state(labeled, number, memory)
            picks, selection_scores = choose(random if number <= self.warm_start else strategy, state, n)
            labeled, memory = labeled + picks, state.memory
            selected = perf_counter()
            self.fit(labeled, number)
            trained = perf_counter()
            outputs, score = self.evaluate()
            seconds = {
                "select": selected - started,
                "train": trained - selected,
                "test": perf_counter() - trained,
            }
            seeds = {"selection": state.seed, "training": self.seeds.of("training", number)}
            ids = [self.pool[position].id for position in picks]
            loss = self.learner.early_loss()
            yield Round(number, outputs, score, seconds, ids, selection_scores, seeds, state.memory, loss)

    def zero_shot(self) -> Round:
        self.fit([], 0)
        started = perf_counter()
        outputs, score = self.evaluate()
        return Round(0, outputs, score, {"test": perf_counter() - started})

    def state(
        self, labeled: Sequence[int], number: int, memory: Mapping[str, Any] | None = None
    ) -> PoolState:
        seed = self.seeds.of("selection", number)
        return pool_state(self.learner, self.task, self.pool, labeled, seed, self.settings, memory)

    def fit(self, labeled: Sequence[int], number: int) -> None:
        examples = [self.pool[position] for position in labeled]
        fine_tune(self.learner, self.task, examples, self.seeds.of("training", number))

    def evaluate(self) -> tuple[list[Output], Score]:
        learner, prompts, beams = self.learner, self.prompts(self.test), self.num_beams
        outputs = learner.beam_search(prompts, beams) if beams > 1 else learner.generate(prompts)
        score = self.metric.corpus([output.text for output in outputs], self.test)
        if not isfinite(score.value):
            raise ModelError(f"the score is {score.value}, which is no result ({score.signature})")
        return outputs, score

    def prompts(self, examples: Sequence[Example]) -> tuple[Prompt, ...]:
        return tuple(map(self.task.prompt, examples))

    def positions(self, ids: Sequence[str]) -> list[int]:
        position_of = {example.id: position for position, example in enumerate(self.pool)}
        return [position_of[picked] for picked in ids]


def fine_tune(learner: Learner, task: Task, examples: Sequence[Example], seed: int) -> None:
    """Fine-tune the base model afresh on all labels so far."""
    learner.fit(tuple(map(task.prompt, examples)), [example.references[0] for example in examples], seed)


def pool_state(
    learner: Predictor,
    task: Task,
    pool: Sequence[Example],
    labeled: Sequence[int],
    seed: int,
    settings: StrategySettings,
    memory: Mapping[str, Any] | None = None,
) -> PoolState:
    """What a strategy may see: every prompt, but only the targets at the `labeled` positions."""
    prompts = tuple(map(task.prompt, pool))
    targets = tuple(pool[position].references[0] for position in labeled)
    return PoolState(learner, prompts, tuple(labeled), seed, settings, targets, deepcopy(dict(memory or {})))
