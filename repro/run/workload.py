"""How long a job takes, from what its steps cost for one example."""

from dataclasses import dataclass

from data_prep.prepared import TRAIN, read_dataset_record
from repro.store.layout import Layout
from repro.strategies import reads_of
from repro.strategies.work import RoundSize
from repro.study import Study

CHARACTERS_PER_TOKEN = 4
_ANALYSIS_READS = ("generate", "embed")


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
        """[rounds]. A strategy's first selection may reuse the work in `shared_seconds`."""
        study, rates, variant = self.study, self.rates, self.study.variant(strategy)
        settings = dict(study) | variant.parameters
        seconds, labeled = [], 0
        for index, n in enumerate(study.schedule):
            reads = dict(reads_of(variant.name)) if index >= study.warm_start else {}
            if index == study.warm_start and study.analysis_batch:
                reads = {signal: count for signal, count in reads.items() if signal not in _ANALYSIS_READS}
            size = RoundSize(self.pool, self.pool - labeled, n, settings)
            selection = sum(getattr(rates, signal) * count(size) for signal, count in reads.items())
            labeled += n
            seconds.append(selection + rates.train * study.epochs * labeled + self._test_seconds())
        return [rates.start + seconds[0], *seconds[1:]]

    def shared_seconds(self) -> float:
        """The zero-shot test, and the outputs and embeddings of each pool for the first batch's analysis."""
        pools = self.study.repetitions * self.pool if self.study.analysis_batch else 0
        return self._test_seconds() + sum(getattr(self.rates, signal) for signal in _ANALYSIS_READS) * pools

    def _test_seconds(self) -> float:
        return self.rates.generate * self.test * self.study.num_beams


def nominal_workload(study: Study, layout: Layout, dataset: str) -> Workload:
    """Costs in tokens, not seconds: enough to order jobs, and to extrapolate from finished rounds."""
    record = read_dataset_record(layout.data(dataset))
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
