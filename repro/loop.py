"""Pool-based active learning in batch mode (section 4.1)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import isfinite
from time import perf_counter

from data_prep.examples import Example
from data_prep.tasks import Prompt, Task
from repro.errors import ModelError
from repro.metrics.metric import Metric, Score
from repro.models.learner import Learner, Output
from repro.seeds import Seeds
from repro.strategies.state import PoolState, Strategy, StrategySettings, choose


@dataclass(frozen=True)
class Round:
    number: int  # 0 is the untouched model
    outputs: list[Output]  # on the test set
    score: Score
    seconds: dict[str, float]
    picks: list[str] = field(default_factory=list)  # ids, best first
    selection_scores: list[float | None] = field(default_factory=list)
    seeds: dict[str, int] = field(default_factory=dict)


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

    def rounds(
        self, strategy: Strategy, schedule: Sequence[int], done: Sequence[Sequence[str]] = ()
    ) -> Iterator[Round]:
        """Yield each round after those in `done`, which holds the ids picked in each."""
        position_of = {example.id: position for position, example in enumerate(self.pool)}
        labeled = [position_of[picked] for batch in done for picked in batch]
        self.fit(labeled, len(done))  # no weights are stored: the last round's seed brings its model back
        for number, n in list(enumerate(schedule, 1))[len(done) :]:
            started = perf_counter()
            picks, selection_scores = choose(strategy, self.state(labeled, number), n)
            labeled += picks
            selected = perf_counter()
            self.fit(labeled, number)
            trained = perf_counter()
            outputs, score = self.evaluate()
            seconds = {
                "select": selected - started,
                "train": trained - selected,
                "test": perf_counter() - trained,
            }
            seeds = {
                "selection": self.seeds.of("selection", number),
                "training": self.seeds.of("training", number),
            }
            yield Round(
                number, outputs, score, seconds, [self.pool[p].id for p in picks], selection_scores, seeds
            )

    def zero_shot(self) -> Round:
        self.fit([], 0)
        started = perf_counter()
        outputs, score = self.evaluate()
        return Round(0, outputs, score, {"test": perf_counter() - started})

    def state(self, labeled: Sequence[int], number: int) -> PoolState:
        seed = self.seeds.of("selection", number)
        return PoolState(self.learner, self.prompts(self.pool), tuple(labeled), seed, self.settings)

    def fit(self, labeled: Sequence[int], number: int) -> None:
        """Fine-tune the base model afresh on all labels so far."""
        examples = [self.pool[position] for position in labeled]
        targets = [example.references[0] for example in examples]
        self.learner.fit(self.prompts(examples), targets, self.seeds.of("training", number))

    def evaluate(self) -> tuple[list[Output], Score]:
        outputs = self.learner.generate(self.prompts(self.test))
        score = self.metric.corpus([output.text for output in outputs], self.test)
        if not isfinite(score.value):
            raise ModelError(f"the score is {score.value}, which is no result ({score.signature})")
        return outputs, score

    def prompts(self, examples: Sequence[Example]) -> tuple[Prompt, ...]:
        return tuple(self.task.prompt(example) for example in examples)
