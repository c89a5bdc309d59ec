"""What a study takes: the time of its rounds, and the disk space of its data and records."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from data_prep.fetch.sources import needs_download
from data_prep.prepared import TRAIN, read_dataset_record
from data_prep.spec import DatasetSpec
from repro.jobs import Job
from repro.store.layout import Layout
from repro.store.records import RoundRecord, Store
from repro.strategies import reads_of
from repro.strategies.work import RoundSize
from repro.study import Study

CHARACTERS_PER_TOKEN = 4
_ANALYSIS_READS = ("generate", "embed")

MB = 1e6
FIGURE_BYTES = 1.2 * MB
RECORD_BYTES = 2000  # a round's record and its rows in the tables, without the outputs
OUTPUT_BYTES_PER_TOKEN = 1.2  # of the limit: outputs use about a quarter of it


@dataclass(frozen=True)
class Rates:
    """What each step costs for one example. `train` is one epoch, and `sample` all of MC Dropout's passes."""

    train: float
    generate: float
    entropy: float
    sample: float
    embed: float


@dataclass(frozen=True)
class DatasetCosts:
    """What a study's rounds cost on one dataset, in the unit of the rates."""

    study: Study
    pool: int
    test: int
    rates: Rates

    @cached_property
    def by_strategy(self) -> dict[str, list[float]]:
        return {label: self.rounds(label) for label in self.study.strategies}

    def rounds(self, strategy: str) -> list[float]:
        """[rounds]. A strategy's first selection may reuse the shared work."""
        study, rates, variant = self.study, self.rates, self.study.variant(strategy)
        settings = dict(study) | variant.parameters
        costs, labeled = [], 0
        for index, n in enumerate(study.schedule):
            reads = dict(reads_of(variant.name)) if index >= study.warm_start else {}
            if index == study.warm_start and study.analysis_batch:
                reads = {signal: count for signal, count in reads.items() if signal not in _ANALYSIS_READS}
            size = RoundSize(self.pool, self.pool - labeled, n, settings)
            selection = sum(getattr(rates, signal) * count(size) for signal, count in reads.items())
            labeled += n
            costs.append(selection + rates.train * study.epochs * labeled + self._test())
        return costs

    def shared(self, repetitions: int) -> float:
        """The zero-shot test, and the outputs and embeddings of each pool for the first batch's analysis."""
        pools = repetitions * self.pool if self.study.analysis_batch else 0
        return self._test() + sum(getattr(self.rates, signal) for signal in _ANALYSIS_READS) * pools

    def _test(self) -> float:
        return self.rates.generate * self.test * self.study.num_beams


class Workload:
    """Some jobs, and how long the rest of them will take, as far as `last_round`.

    Measured costs are seconds as they stand. Nominal ones only compare rounds with each other, and become
    seconds at the pace of the finished rounds.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        costs: Mapping[str, DatasetCosts],
        last_round: int | None = None,
        done: Mapping[Job, int] | None = None,
    ) -> None:
        """The rounds that are `done` say nothing about the pace, since another machine may have run them."""
        self._costs = {job: costs[job.dataset].by_strategy[job.strategy] for job in jobs}
        self._last_round = last_round
        self.rounds_done = {job: done[job] if done else 0 for job in jobs}
        pools = {(job.dataset, job.repetition) for job in jobs}
        pools -= {(job.dataset, job.repetition) for job in jobs if self.rounds_done[job]}
        untouched = Counter(dataset for dataset, _ in pools)
        self._shared = {name: costs[name].shared(n) for name, n in untouched.items()}  # until it has a round
        self._paces: dict[tuple[str, ...], _Pace] = defaultdict(_Pace)

    def finish(self, job: Job, record: RoundRecord) -> None:
        """Count the job's next round as done."""
        for kind in _kinds(job):
            self._paces[kind].seconds += sum(record.seconds.values())
            self._paces[kind].cost += self._costs[job][record.round - 1]
        self.rounds_done[job] = record.round
        self._shared.pop(job.dataset, None)

    def seconds_spent(self) -> float:
        """On the finished rounds, by all workers together."""
        return self._paces[()].seconds

    def cost_left(self) -> float:
        return sum(map(self._cost_left, self._costs))

    def job_seconds_left(self, job: Job) -> float:
        return self._cost_left(job) * self._pace(_kinds(job))

    def seconds_left(self, workers: float) -> float:
        """No number of workers ends sooner than the longest job."""
        jobs = [self.job_seconds_left(job) for job in self._costs]
        shared = sum(self._shared.values()) * self._pace([()])
        return max([(sum(jobs) + shared) / workers, *jobs])

    def _cost_left(self, job: Job) -> float:
        return sum(self._costs[job][self.rounds_done[job] : self._last_round])

    def _pace(self, kinds: Sequence[tuple[str, ...]]) -> float:
        paces = (self._paces[kind] for kind in kinds)
        return next((pace.seconds / pace.cost for pace in paces if pace.cost), 1.0)


@dataclass
class _Pace:
    """The finished rounds of one kind: what they took, and what they were expected to cost."""

    seconds: float = 0.0
    cost: float = 0.0


def _kinds(job: Job) -> list[tuple[str, ...]]:
    """The rounds whose pace says something about this job, from the most alike to all."""
    return [(job.dataset, job.strategy), (job.dataset,), ()]


def recorded_workload(store: Store, jobs: Sequence[Job], last_round: int | None = None) -> Workload:
    """The jobs as far as the folder has them. Its times mean nothing until a round is finished."""
    datasets = {job.dataset for job in jobs}
    costs = {name: nominal_costs(store.study, store.layout, name) for name in datasets}
    workload = Workload(jobs, costs, last_round)
    for job in jobs:
        for record in store.rounds(job):
            workload.finish(job, record)
        if store.is_done_elsewhere(job, last_round):
            workload.rounds_done[job] = last_round or len(store.study.schedule)
    return workload


def nominal_costs(study: Study, layout: Layout, dataset: str) -> DatasetCosts:
    """In tokens, for which no model is loaded."""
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
    return DatasetCosts(study, pool, test, rates)


def output_bytes(
    study: Study,
    layout: Layout,
    jobs: Sequence[Job],
    model_width: int | None = None,
    last_round: int | None = None,
) -> float:
    """The size of the output folder once `jobs` are done. An unknown model is taken for FLAN-T5 Large."""
    total = FIGURE_BYTES
    for dataset in {job.dataset for job in jobs}:
        own = [job for job in jobs if job.dataset == dataset]
        sizes = nominal_costs(study, layout, dataset)
        text = OUTPUT_BYTES_PER_TOKEN * study.dataset(dataset).resolved_task.max_new_tokens
        corpus = study.dataset(dataset).corpus
        total += folder_bytes(layout.data(dataset)) or (MB * corpus.prepared_mb if corpus else 0)
        total += (len(own) * len(study.schedule[:last_round]) + 1) * (RECORD_BYTES + sizes.test * (text + 30))
        shared_per_example = 4 * (model_width or 1024) + text * (
            1 + study.mc_passes * ("mc_dropout" in study.strategies)
        )
        total += len({job.repetition for job in own}) * sizes.pool * shared_per_example
    return total


def download_bytes(specs: Sequence[DatasetSpec], layout: Layout, raw: Path | None) -> float:
    """The corpora that are still to be fetched. The size of a user's file at an address is not known."""
    missing = [spec for spec in specs if not layout.data(spec.name).is_dir() and needs_download(spec, raw)]
    return MB * sum(spec.corpus.download_mb for spec in missing if spec.corpus)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("[!.]*") if path.is_file())
