"""How long a job takes, from what its steps cost for one example."""

from dataclasses import dataclass

from data_prep.prepared import TRAIN, read_record
from repro.store.layout import Layout
from repro.study import Study

CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Rates:
    """Seconds for each example. `train` is for one epoch, and `sample` for all of MC Dropout's passes."""

    train: float
    generate: float
    entropy: float
    sample: float
    embed: float
    start: float = 0.0  # once for each job, to load its model


@dataclass(frozen=True)
class Workload:
    """One dataset's share of a study."""

    study: Study
    pool: int
    test: int
    rates: Rates

    def round_seconds(self, strategy: str) -> list[float]:
        """[rounds]. Round 1 selects with the base model, whose work may be in `shared_seconds`."""
        study, seconds, labeled = self.study, [], 0
        for n in study.schedule:
            selection = self._selection(strategy, self.pool - labeled)
            if not labeled:
                shared = study.analysis_batch and strategy in ("coreset", "idds", "oracle")
                selection = self.rates.start + (0 if shared else selection)
            labeled += n
            seconds.append(
                selection + self.rates.train * study.epochs * labeled + self.rates.generate * self.test
            )
        return seconds

    def shared_seconds(self) -> float:
        """The zero-shot test, and the base model's outputs and embeddings on each pool for the analysis."""
        pools = self.study.repetitions * self.pool if self.study.analysis_batch else 0
        return self.rates.generate * self.test + (self.rates.generate + self.rates.embed) * pools

    def _selection(self, strategy: str, unlabeled: int) -> float:
        rates = self.rates
        return {
            "random": 0.0,
            "mte": rates.entropy * unlabeled,
            "oracle": rates.generate * unlabeled,
            "mc_dropout": rates.sample * min(unlabeled, self.study.mc_candidates or unlabeled),
        }.get(strategy, rates.embed * self.pool)  # a user's strategy is taken to cost what Core-Set does


def nominal_workload(study: Study, layout: Layout, dataset: str) -> Workload:
    """Costs in tokens, not seconds: enough to order jobs, and to extrapolate from finished rounds."""
    record = read_record(layout.data(dataset))
    train = layout.data(dataset) / TRAIN
    output = study.dataset(dataset).resolved_task.max_new_tokens / 4
    prompt: float = study.max_input_tokens / 2
    if record and train.is_file():
        prompt = min(study.max_input_tokens, train.stat().st_size / record.train / CHARACTERS_PER_TOKEN)
    generate = prompt + 3 * output  # decoding a token is less efficient than encoding one
    rates = Rates(4 * (prompt + output), generate, generate, study.mc_passes * generate, prompt)
    pool, test = (
        (min(study.pool_size, record.train), record.test) if record else (study.pool_size, study.test_size)
    )
    return Workload(study, pool, test, rates)


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"
