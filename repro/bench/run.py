"""The benchmark from start to end: the model, the check of agreement, then each row.

Rows import their own modules late, because `--random-weights` must run without the libraries that they need.
"""

import logging
import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from repro.bench import RACES, SHAPES, Plan, scaled
from repro.bench.agreement import compare_engines
from repro.bench.baselines import CTranslate2, PlainTransformers
from repro.bench.flops import Operations, product_rate
from repro.bench.inputs import Inputs, random_inputs, random_t5, real_inputs
from repro.bench.launches import launch_table
from repro.bench.measuring import table
from repro.bench.race import Race, RaceResult
from repro.models.checkpoints import Checkpoint, fetch_checkpoint
from repro.models.devices import describe_device, resolve_device, resolve_precision
from repro.models.engines import resolve_engine
from repro.models.fast.learner import FastLearner
from repro.models.learner import EngineSettings
from repro.models.pretrained import load_config

log = logging.getLogger(__name__)
Sampler = Callable[[str, int], Inputs]  # "short" or "long", and how many


def run_benchmark(plan: Plan, scratch: Path) -> Iterator[str]:
    """Yield the report's lines, each as soon as it is known."""
    device = resolve_device(plan.device)
    settings = EngineSettings(device, resolve_precision(plan.precision or "auto", device))
    peak_flops = product_rate(device, settings.precision)
    yield f"- Hardware: {'; '.join(map(describe_device, dict.fromkeys([device, 'cpu'])))}"
    libraries = (f"{name} {version(name)}" for name in ("torch", "transformers", "numpy"))
    yield f"- Software: Python {platform.python_version()}, {', '.join(libraries)}"
    yield f"- Peak speed of a matrix product: {peak_flops / 1e9:,.0f} GFLOP/s in {settings.precision}"
    if plan.wanted & set(RACES):
        checkpoint, sample = _model_and_inputs(plan, scratch)
        short, long = sample("short", 3), sample("long", 1)
        agreement = compare_engines(
            checkpoint, settings, short.prompts + long.prompts, short.targets + long.targets
        )
        agreement.check()
        race = _warmed_up(plan, checkpoint, settings, short, scratch)
        yield f"- Model: {checkpoint.name}; the fast engine's batch is {race.fast.batch_tokens} tokens"
        yield f"- Against the reference engine in fp32: {agreement}"
        yield ""
        yield from table(row.cells(peak_flops) for row in _races(plan, race, sample, scratch))
    if "launches" in plan.wanted:
        yield ""
        yield from launch_table()
    if "selection" in plan.wanted:
        from repro.bench.selection import PICKS, POOL, selection_rows

        pool_size = max(4 * PICKS, scaled(POOL, plan.scale or 1))
        yield ""
        yield from table(selection_rows(pool_size, product_rate("cpu", "fp32")))
    if "large-pool" in plan.wanted:
        from repro.bench.selection import POOL, large_pool_rows

        yield ""
        yield from table(large_pool_rows(max(10, scaled(POOL, plan.scale or 1)), scratch))


def _model_and_inputs(plan: Plan, scratch: Path) -> tuple[Checkpoint, Sampler]:
    if plan.shape:
        words = [f"w{index}" for index in range(1021 if plan.shape == "tiny" else 32125)]
        return random_t5(scratch / "model", SHAPES[plan.shape], words), partial(random_inputs, words=words)
    checkpoint = fetch_checkpoint(plan.model)
    resolve_engine("fast", checkpoint)
    return checkpoint, partial(real_inputs, raw=plan.raw, scratch=scratch)


def _warmed_up(
    plan: Plan, checkpoint: Checkpoint, settings: EngineSettings, few: Inputs, scratch: Path
) -> Race:
    fast, baseline, other = FastLearner(checkpoint, settings), PlainTransformers(checkpoint, settings), None
    comparable = (settings.device, settings.precision, plan.shape) == ("cpu", "fp32", None)
    if comparable and {"short", "long"} & set(plan.rows):
        if find_spec("ctranslate2"):
            other = CTranslate2(checkpoint, settings, scratch / "ctranslate2")
        else:
            log.warning("CTranslate2 is not installed, so its columns stay empty: install al4nlg[bench]")
    for engine in (fast, baseline, other):
        if engine:
            engine.generate(few.prompts)
    return Race(fast, baseline, other, Operations(load_config(checkpoint), fast.codec))


def _races(plan: Plan, race: Race, sample: Sampler, scratch: Path) -> Iterator[RaceResult]:
    size = partial(scaled, scale=plan.scale or (1 if race.fast.settings.device == "cpu" else 8))
    rows = {
        "short": lambda: race.generation("short", sample("short", size(384))),
        "long": lambda: race.generation("long", sample("long", size(48))),
        "mc-dropout": lambda: race.mc_dropout(sample("short", size(24)), len, len),
        "training": lambda: race.training(sample("short", size(16))),
    }
    if not plan.shape:  # only real text is scored, so random weights need no metric library
        from repro.bench.study import POOL_PER_PICK, mc_scoring, mc_selection, whole_study

        rows |= {
            "mc-dropout": lambda: mc_scoring(race, sample("short", size(24))),
            "mc-selection": lambda: mc_selection(race, sample("short", size(POOL_PER_PICK)).prompts),
            "study": lambda: whole_study(race, plan.raw, scratch / "study", batch=size(4)),
        }
    return (rows[name]() for name in RACES if name in plan.wanted)
