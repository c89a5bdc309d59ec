"""The strategies at work: MC Dropout's selection, and a whole study by the code behind `al4nlg run`."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, permutations
from pathlib import Path
from statistics import mean
from typing import cast

from sacrebleu import sentence_bleu

from data_prep.tasks import Prompt
from repro.bench.baselines import Tuned
from repro.bench.flops import Operations
from repro.bench.inputs import Inputs, dataset_spec, prepared
from repro.bench.measuring import timed
from repro.bench.race import PASSES, Race, RaceResult
from repro.jobs import draw_pool, plan
from repro.loop import Experiment, Seeds
from repro.metrics import make_metric
from repro.metrics.words import ENGLISH
from repro.models.learner import Predictor
from repro.run.trajectory import WorkerCache, make_strategy, run_trajectory
from repro.store.layout import Layout
from repro.store.setup import Setup
from repro.strategies.bleu_variance import bleu_variances
from repro.strategies.paper import mc_dropout
from repro.strategies.state import Picks, PoolState, choose
from repro.study import Study

POOL_PER_PICK = 100  # the paper has 100 to 500, and early stopping saves least at 100


class _Recorder:
    """Notes which samples are drawn, so that their operations can be counted."""

    def __init__(self, learner: Predictor) -> None:
        self.learner, self.prompts, self.texts = learner, list[Prompt](), list[str]()

    def dropout_samples(self, prompts: Sequence[Prompt], passes: int, seed: int) -> list[list[str]]:
        samples = self.learner.dropout_samples(prompts, passes, seed)
        self.prompts += [prompt for prompt in prompts for _ in range(passes)]
        self.texts += [text for texts in samples for text in texts]
        return samples


def mc_scoring(race: Race, inputs: Inputs) -> RaceResult:
    return race.mc_dropout(inputs, partial(bleu_variances, splitting=ENGLISH), sacrebleu_variances)


def mc_selection(race: Race, pool: Sequence[Prompt]) -> RaceResult:
    """Picks at the paper's ratio of batch to pool, where early stopping applies."""
    n, fast = max(1, len(pool) // POOL_PER_PICK), _Recorder(race.fast)
    our_state, their_state = (PoolState(one, pool, (), 0) for one in (cast(Predictor, fast), race.baseline))
    plain_mc_dropout = partial(_plain_mc_dropout, race)
    ours, _ = timed(lambda: choose(mc_dropout, our_state, n), "mc-selection, fast")
    theirs, _ = timed(lambda: choose(plain_mc_dropout, their_state, n), "mc-selection, PlainTransformers")
    drawn = f"{len(fast.texts) / len(pool):.1f} of {PASSES} passes"
    work = f"MC Dropout selection, {n} of {len(pool)} short prompts ({drawn})"
    operations = race.operations.generation(fast.prompts, fast.texts)
    return RaceResult(work, ours, operations, Tuned(theirs, race.best_batches["mc-dropout"]))


def whole_study(race: Race, raw: Path | None, out: Path, batch: int) -> RaceResult:
    """The paper's six strategies. The baseline is the same loop on plain Transformers."""
    baseline, spec = race.baseline, dataset_spec("mscoco", raw)
    # The first batch's analysis is off: in two rounds, sharing its work would count for far more than in 18.
    study = Study(
        name="bench",
        datasets=(spec,),
        schedule=(batch, batch),
        repetitions=1,
        pool_size=12 * batch,
        test_size=2 * batch,
        analysis_batch=0,
    )
    settings, layout = baseline.settings, Layout(out)
    layout.check_writable()
    data = prepared(spec, raw, layout.data(spec.name), study.test_size)
    setup = Setup(study, layout, baseline.checkpoint, "fast", settings.device, settings.precision)
    task, pool = spec.resolved_task, draw_pool(study, spec.name, 1, data.train)
    metric, seeds = make_metric(task.metric, settings.device), Seeds(study.seed, spec.name, 1)
    plain = Experiment(baseline, metric, task, pool, data.test, seeds)
    baseline.batch_tokens = race.best_batches["short"]

    def run_plainly(name: str) -> None:
        plain.zero_shot()
        if name == "mc_dropout":
            list(plain.rounds(partial(_plain_mc_dropout, race), study.schedule))
        else:
            list(plain.rounds(make_strategy(study.variant(name), plain, study.folder), study.schedule))

    ours = theirs = 0.0
    run_fast = partial(run_trajectory, setup, on_round=lambda _: None, cache=WorkerCache())
    for job in plan(study):
        ours += timed(partial(run_fast, job), f"study, {job.strategy}, fast")[0]
        theirs += timed(partial(run_plainly, job.strategy), f"study, {job.strategy}, PlainTransformers")[0]
    work = f"six-strategy study, pool of {study.pool_size}, 2 rounds of {batch}"
    return RaceResult(work, ours, _operations(study, plain, race.operations), Tuned(theirs))


def _plain_mc_dropout(race: Race, state: PoolState, n: int) -> Picks:
    """The baseline scores every example in full, at the batch size that was best for scoring."""
    before, race.baseline.batch_tokens = race.baseline.batch_tokens, race.best_batches["mc-dropout"]
    samples = state.learner.dropout_samples(state.unlabeled, state.settings.mc_passes, state.seed)
    race.baseline.batch_tokens = before
    return state.highest(sacrebleu_variances(samples), n)


def sacrebleu_variances(samples: Sequence[Sequence[str]]) -> list[float]:
    return [
        mean(0 if a == b else (1 - sentence_bleu(a, [b]).score / 100) ** 2 for a, b in permutations(texts, 2))
        for texts in samples
    ]


def _operations(study: Study, experiment: Experiment, operations: Operations) -> float:
    """An estimate that takes every output to be as long as its reference. Shared work counts once."""
    prompts, targets = experiment.prompts(experiment.pool), [one.references[0] for one in experiment.pool]
    labeled, strategies = list(accumulate(study.schedule)), len(study.strategies)
    unlabeled = sum(study.pool_size - count for count in (0, *labeled[:-1]))
    generated = unlabeled * (study.mc_passes + 2) + study.test_size * (1 + strategies * len(labeled))
    embedded, trained = study.pool_size * (2 * len(labeled) - 1), strategies * study.epochs * sum(labeled)
    return (
        generated * operations.generation(prompts, targets)
        + embedded * operations.embedding(prompts)
        + trained * operations.epoch(prompts, targets)
    ) / len(prompts)
