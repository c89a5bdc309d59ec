"""One job: a strategy's rounds on one repetition's pool, each recorded as it ends."""

import platform
from collections.abc import Callable
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

from data_prep.prepared import PreparedDataset, load_prepared, read_dataset_record
from repro.first_batch import analyze_first_batch, unlabeled_scores, warm_start_labels
from repro.jobs import Job, draw_pool
from repro.loop import Experiment, Round, Seeds
from repro.metrics.words import count_words
from repro.models.engines import LearnerCache
from repro.run.examination import Examination
from repro.store.records import FirstBatchRecord, RoundRecord, picks_digest, write_record
from repro.store.setup import Setup
from repro.store.shared import SharedLearner, SharedWork
from repro.strategies import ORACLE
from repro.strategies.paper import oracle_for
from repro.strategies.state import Strategy
from repro.strategies.variants import Variant
from repro.study import TRAINING_KEYS

LIBRARIES = ("al4nlg", "torch", "transformers", "tokenizers", "numpy", "sacrebleu", "rouge-score")


class WorkerCache:
    """What a worker keeps from one job to the next: the loaded model, and the last dataset's examples."""

    def __init__(self) -> None:
        self.learners = LearnerCache()
        self._data: PreparedDataset | None = None

    def data(self, folder: Path) -> PreparedDataset:
        if self._data is None or self._data.record != read_dataset_record(folder):
            self._data = load_prepared(folder)
        return self._data


def run_trajectory(
    setup: Setup, job: Job, on_round: Callable[[RoundRecord], None], cache: WorkerCache
) -> None:
    """Do whatever the job still lacks. The caller holds its lock."""
    try:
        trajectory = _Trajectory(setup, job, cache)
        trajectory.zero_shot()
        trajectory.first_batch()
        trajectory.rounds(on_round)
    except BaseException:
        cache.learners.clear()  # the model may be the cause, or be left half trained
        raise


def make_experiment(setup: Setup, job: Job, cache: WorkerCache) -> Experiment:
    study, spec = setup.study, setup.study.dataset(job.dataset)
    dataset = Examination(setup.store, spec, data := cache.data(setup.layout.data(job.dataset)))
    settings = dataset.codec(setup.checkpoint, setup.device, setup.precision).settings
    return Experiment(
        learner=cache.learners.learner(setup.engine, setup.checkpoint, settings),
        metric=dataset.metric(setup.device, setup.classifiers.get(job.dataset)),
        task=spec.resolved_task,
        pool=draw_pool(study, job.dataset, job.repetition, data.train),
        test=data.test,
        seeds=Seeds(study.seed, job.dataset, job.repetition),
        settings=replace(study.strategy_settings, splitting=dataset.splitting),
        warm_start=study.warm_start,
        num_beams=study.num_beams,
    )


def make_strategy(variant: Variant, experiment: Experiment, folder: Path) -> Strategy:
    return oracle_for(experiment.pool, experiment.metric) if variant.name == ORACLE else variant.load(folder)


class _Trajectory:
    def __init__(self, setup: Setup, job: Job, cache: WorkerCache) -> None:
        study, variant = setup.study, setup.study.variant(job.strategy)
        self.setup, self.job = setup, job
        experiment = make_experiment(setup, job, cache)
        self.facts = setup.facts_of(job)
        zero_shot = setup.store.zero_shot(job.dataset)
        # The stored facts are the same ones, and in the form that has named the folder's shared work so far.
        settings = zero_shot.settings if zero_shot else self.facts.of_rounds[0]
        if study.warm_start:  # an option that is off is left out, as it is in folders that predate it
            training = study.model_dump(include=set(TRAINING_KEYS))
            settings = settings | {key: value for key, value in training.items() if value is not False}
        self.shared = SharedWork(setup.layout.shared(job.dataset), settings)
        learner = SharedLearner(experiment.learner, self.shared, sum(study.schedule[: study.warm_start]))
        self.experiment = replace(experiment, learner=learner)
        self.strategy = make_strategy(variant, self.experiment, study.folder)
        setup.check_code_is_unchanged(job)

    def zero_shot(self) -> None:
        setup, dataset = self.setup, self.job.dataset
        with setup.layout.lock(f"zero-shot {dataset}"):
            if setup.store.zero_shot(dataset) is None:
                self._save(setup.layout.zero_shot(dataset), self.experiment.zero_shot(), [])

    def first_batch(self) -> None:
        setup, study, experiment = self.setup, self.setup.study, self.experiment
        if not study.analysis_batch or setup.store.first_batch(self.job):
            return
        started, labeled = perf_counter(), warm_start_labels(experiment, study.schedule)
        key = [[example.id for example in experiment.pool], labeled, experiment.warm_start, experiment.seeds]
        scores = self.shared.array("pool-scores", key, lambda: unlabeled_scores(experiment, labeled))
        size = study.analysis_size(len(experiment.pool))
        batch = analyze_first_batch(experiment, self.strategy, size, study.outlier_neighbors, scores, labeled)
        record = FirstBatchRecord(
            settings=self.facts.of_first_batch,
            seconds={"analysis": perf_counter() - started},
            **asdict(batch),
        )
        write_record(setup.layout.first_batch(self.job), record)

    def rounds(self, on_round: Callable[[RoundRecord], None]) -> None:
        setup, job = self.setup, self.job
        schedule = setup.study.schedule[: setup.last_round]
        while len(done := setup.store.rounds(job)) < len(schedule):
            picks, memory = [record.picks for record in done], done[-1].memory if done else None
            for finished in self.experiment.rounds(self.strategy, schedule, picks, memory):
                done.append(self._save(setup.layout.round(job, finished.number), finished, done))
                on_round(done[-1])
                if len(setup.store.rounds(job)) > len(done):
                    break  # this round replaced a damaged one, and those after it still hold

    def _save(self, path: Path, finished: Round, earlier: list[RoundRecord]) -> RoundRecord:
        from repro.models.devices import describe_device

        experiment = self.experiment
        labeled = experiment.positions([picked for each in earlier for picked in each.picks] + finished.picks)
        targets = [experiment.pool[position].references[0] for position in labeled]
        record = RoundRecord(
            settings=self.facts.of_rounds[finished.number],
            round=finished.number,
            labeled=len(labeled),
            labeled_words=sum(count_words(target, experiment.settings.splitting) for target in targets),
            picks=finished.picks,
            selection_scores=finished.selection_scores,
            memory=finished.memory,
            earlier_picks=picks_digest(earlier),
            seeds=finished.seeds | ({"pool": experiment.seeds.of("pool")} if finished.number else {}),
            score=finished.score.value,
            early_loss=finished.early_loss,
            parts=finished.score.parts,
            signature=finished.score.signature,
            outputs_at_limit=sum(output.hit_limit for output in finished.outputs),
            seconds=finished.seconds,
            hardware=describe_device(self.setup.device),
            batch_tokens=experiment.learner.batch_tokens,
            libraries={"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
            commit=self.setup.commit,
        )
        outputs = (
            {"id": example.id, "output": output.text} | ({"cut": True} if output.hit_limit else {})
            for example, output in zip(experiment.test, finished.outputs, strict=True)
        )
        write_record(path, record, outputs)
        return record
