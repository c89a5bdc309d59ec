"""What each step of a study costs on this machine."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from itertools import cycle, islice
from time import perf_counter

from data_prep.corpora.demo import PARAPHRASES
from data_prep.examples import Example, read_examples
from data_prep.spec import DatasetSpec
from repro.jobs import Job, datasets_of, draw_pool
from repro.metrics import make_metric
from repro.models.checkpoints import Checkpoint
from repro.models.engines import load_learner
from repro.models.learner import EngineName, EngineSettings
from repro.run.examination import Examination
from repro.run.hardware import Hardware, precision_on
from repro.run.preparation import Preparation, fetch_model
from repro.run.workload import DatasetCosts, Rates
from repro.store.shared import SharedWork
from repro.strategies import reads_of
from repro.study import Study

log = logging.getLogger(__name__)

ENOUGH_SECONDS = 2.0  # for each step that is measured
LONG_CPU_SECONDS = 8.0  # a sample that takes this long already keeps a CPU busy


@dataclass(frozen=True)
class Estimate:
    costs: dict[str, DatasetCosts]  # by dataset, in seconds
    hardware: str
    workers: int  # that would share the jobs
    model_width: int | None
    on_stand_ins: list[str]  # the datasets whose own text was not measured


def estimate(
    study: Study,
    jobs: Sequence[Job],
    hardware: Hardware,
    preparation_of: Callable[[DatasetSpec], Preparation],
) -> Estimate:
    """Measurements are kept, so asking again takes moments. No corpus is downloaded or filtered for them."""
    from repro.models.devices import describe_device, release_memory, using_threads

    device = hardware.local_device()
    workers, precision = hardware.workers_on(device), precision_on(device, study)
    checkpoint, engine = fetch_model(study)
    costs, on_stand_ins = {}, []
    with using_threads(hardware.threads_for(workers)):
        machine = {"hardware": describe_device(device), "model": checkpoint.revision, "engine": engine}
        for spec in datasets_of(study, jobs):
            preparation = preparation_of(spec)
            settings = study.engine_settings(device, precision, spec.resolved_task)
            if data := preparation.examples_at_hand(spec):
                pool, test_size = draw_pool(study, spec.name, 1, data.train), len(data.test)
                dataset = Examination(preparation.store, spec, data)
                settings = dataset.codec(checkpoint, device, precision).settings
            else:
                pool, test_size = list(islice(cycle(_stand_ins(spec)), study.pool_size)), study.test_size
                on_stand_ins.append(spec.name)
            counts = study.model_dump(include={"strategies", "schedule", "mc_passes", "mc_candidates"})
            key = [settings, spec.resolved_task, counts, (len(pool), test_size), pool[0]]
            measure = partial(_time_steps, study, spec, pool, test_size, engine, checkpoint, settings)
            kept = SharedWork(preparation.layout.shared(spec.name), machine).json("rates", key, measure)
            release_memory()  # the next dataset's measurement loads the model again
            rates = Rates(*(kept[step.name] for step in fields(Rates)))  # a stored one may have more keys
            costs[spec.name] = DatasetCosts(study, len(pool), test_size, rates)
    width = checkpoint.config.get("d_model") or checkpoint.config.get("hidden_size")
    return Estimate(costs, machine["hardware"], workers, width, on_stand_ins)


def _time_steps(
    study: Study,
    spec: DatasetSpec,
    pool: Sequence[Example],
    test_size: int,
    engine: EngineName,
    checkpoint: Checkpoint,
    settings: EngineSettings,
) -> dict[str, float]:
    log.info("measuring %s", spec.title)
    task = spec.resolved_task
    prompts, targets = [task.prompt(example) for example in pool], [example.references[0] for example in pool]
    learner = load_learner(engine, checkpoint, one_epoch(settings))
    learner.embed(prompts[:1])  # the first call pays for starting the device
    reads = {read for label in study.strategies for read in reads_of(study.variant(label).name)}
    # G-Score's models may not exist yet, and cost little beside a generator.
    metric = make_metric(
        "bleu" if task.metric == "g_score" else task.metric, settings.device, folder=study.folder, task=task
    )

    def test(n: int) -> None:
        metric.corpus([output.text for output in learner.generate(prompts[:n])], pool[:n])

    def sample(n: int) -> None:
        learner.dropout_samples(prompts[:n], 2, seed=0)

    def each(step: Callable[[int], object], most: int, *, first: int = 16) -> float:
        if settings.device == "cpu":
            return seconds_each(partial(seconds_of, step), 2, min(most, len(pool)), LONG_CPU_SECONDS)
        return seconds_each(partial(seconds_of, step), first, min(most, len(pool)))

    # Training comes first, because fine-tuning changes how long the outputs are.
    typical_labels = (study.schedule[0] + sum(study.schedule)) // 2
    candidates = study.mc_candidates or len(pool)
    rates = Rates(
        train=each(lambda n: learner.fit(prompts[:n], targets[:n], seed=0), typical_labels, first=8),
        generate=each(test, test_size),
        entropy=each(lambda n: learner.entropies(prompts[:n]), len(pool)) if "entropy" in reads else 0.0,
        sample=each(sample, candidates, first=8) * study.mc_passes / 2 if "sample" in reads else 0.0,
        embed=each(lambda n: learner.embed(prompts[:n]), len(pool)),
    )
    return asdict(rates)


def seconds_each(
    seconds_for: Callable[[int], float], first: int, most: int, too_long: float = math.inf
) -> float:
    """What one of `most` examples costs.

    However few examples a batch has, it waits for its longest output. So the sample grows until its time
    grows with it, and only that growth is extrapolated.
    """
    count = min(first, most)
    elapsed = seconds_for(count)
    while count < most and elapsed < too_long:
        fewer, shorter = count, elapsed
        count = min(most, 4 * count)
        elapsed = seconds_for(count)
        if elapsed >= max(ENOUGH_SECONDS, 2 * shorter):
            return (elapsed + (most - count) * (elapsed - shorter) / (count - fewer)) / most
    return elapsed / count


def seconds_of(step: Callable[..., object], *arguments: object) -> float:
    started = perf_counter()
    step(*arguments)
    return perf_counter() - started


def one_epoch(settings: EngineSettings) -> EngineSettings:
    return replace(settings, training=replace(settings.training, epochs=1))


def _stand_ins(spec: DatasetSpec) -> list[Example]:
    embedded = read_examples(PARAPHRASES)
    input_length, target_length = spec.corpus.sentences if spec.corpus else (1, 1)
    examples = []
    for start, example in enumerate(embedded):
        run = list(islice(cycle(embedded), start, start + input_length))
        target = " ".join(part.references[0] for part in run[:target_length])
        answer = example.input.split()[-1] if "answer" in spec.resolved_task.fields else None
        examples.append(
            replace(example, input=" ".join(part.input for part in run), references=(target,), answer=answer)
        )
    return examples
