"""A whole six-strategy study: the code behind `al4nlg run`, against the same loop on plain Transformers."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, permutations
from pathlib import Path
from statistics import mean

from sacrebleu import sentence_bleu

from repro.bench.baselines import PlainTransformers
from repro.bench.inputs import dataset_spec, prepared
from repro.bench.operations import Operations
from repro.bench.plan import scaled
from repro.bench.report import Comparison
from repro.bench.timing import Tuned, timed
from repro.jobs import plan
from repro.loop import Experiment
from repro.metrics import make_metric
from repro.run.pools import draw_pool
from repro.run.setup import Setup
from repro.run.trajectory import make_strategy, run_trajectory
from repro.run.worker_cache import WorkerCache
from repro.seeds import Seeds
from repro.store.layout import Layout
from repro.strategies.state import Picks, PoolState
from repro.study import Study


def whole_study(
    baseline: PlainTransformers,
    best_batches: dict[str, int],
    operations: Operations,
    raw: Path | None,
    out: Path,
    scale: float,
) -> Comparison:
    spec, batch = dataset_spec("mscoco", raw), scaled(4, scale)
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

    def run_plainly(name: str) -> None:
        def mc_dropout(state: PoolState, n: int) -> Picks:
            baseline.batch_tokens = best_batches["mc-dropout"]
            picks = plain_mc_dropout(state, n)
            baseline.batch_tokens = best_batches["short"]
            return picks

        baseline.batch_tokens = best_batches["short"]
        plain.zero_shot()
        strategy = mc_dropout if name == "mc_dropout" else make_strategy(name, plain, study.folder)
        list(plain.rounds(strategy, study.schedule))

    ours = theirs = 0.0
    run_fast = partial(run_trajectory, setup, on_round=lambda _: None, cache=WorkerCache())
    for job in plan(study):
        ours += timed(f"study, {job.strategy}, fast", partial(run_fast, job))[0]
        theirs += timed(f"study, {job.strategy}, PlainTransformers", partial(run_plainly, job.strategy))[0]
    work = f"six-strategy study, pool of {study.pool_size}, 2 rounds of {batch}"
    return Comparison(work, ours, _operations(study, plain, operations), Tuned(theirs))


def plain_mc_dropout(state: PoolState, n: int) -> Picks:
    samples = state.learner.dropout_samples(state.unlabeled, state.settings.mc_passes, state.seed)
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
