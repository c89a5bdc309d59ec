"""One full-size training step and a short decode, which show a wrong driver or too little memory at once."""

from dataclasses import dataclass, replace
from time import perf_counter

from data_prep.tasks import Prompt
from repro.models.checkpoints import Checkpoint
from repro.models.engines import load_learner
from repro.models.learner import EngineName, EngineSettings
from repro.run.memory import Peak, available_memory, peak_memory

DECODED_TOKENS = 4


@dataclass(frozen=True)
class Trial:
    examples: int  # in the largest step, which is less than a batch if more might not have fitted
    seconds: float  # of that step
    peak: Peak


def try_model(engine: EngineName, checkpoint: Checkpoint, settings: EngineSettings, workers: int) -> Trial:
    """Every input and target is as long as `settings` allow. `workers` share this machine's main memory."""
    budget = available_memory() / workers
    settings = replace(settings, training=replace(settings.training, epochs=1))
    learner, batch = load_learner(engine, checkpoint, settings), settings.training.batch_size
    prompt, target = Prompt("", "the " * settings.max_input_tokens, ""), "the " * settings.max_new_tokens
    loaded = peak_memory(settings.device).main
    # Linux kills a process that outgrows main memory, so there the step is doubled only while that is safe.
    examples = 1 if settings.device == "cpu" else batch
    while True:
        started = perf_counter()
        learner.fit([prompt] * examples, [target] * examples, seed=0)
        seconds, used = perf_counter() - started, peak_memory(settings.device).main
        if examples == batch or loaded + 2 * (used - loaded) > budget:
            break
        examples = min(batch, 2 * examples)
    learner.configure(replace(settings, max_new_tokens=DECODED_TOKENS))
    learner.generate([prompt])
    return Trial(examples, seconds, peak_memory(settings.device))
