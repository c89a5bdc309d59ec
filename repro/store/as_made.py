"""What a study leaves open about a dataset. A folder with records goes on as it was made."""

from collections.abc import Sequence

from data_prep.examples import Example
from data_prep.spec import DatasetSpec
from data_prep.tasks import Task
from repro.metrics import needs_main_text
from repro.metrics.words import ENGLISH, is_english, splitting_for
from repro.store.identity import METRIC_INPUT, SPLITTING
from repro.store.provenance import MAIN_TEXT
from repro.store.records import Store


def is_verbatim(store: Store, spec: DatasetSpec) -> bool:
    """A built-in dataset follows the paper's recipe, and a user's labels keep every character."""
    if spec.verbatim is not None or spec.corpus:
        return bool(spec.verbatim)
    recorded = store.recorded_facts(spec.name)
    return bool(recorded.get("verbatim")) if recorded else spec.version >= 3


def settled_splitting(store: Store, spec: DatasetSpec, test: Sequence[Example]) -> str:
    if spec.language is None and (recorded := store.recorded_facts(spec.name)):
        return str(recorded.get(SPLITTING, ENGLISH))
    return new_splitting(spec.language, test, built_in=spec.corpus is not None)


def new_splitting(language: str | None, test: Sequence[Example], *, built_in: bool) -> str:
    """A built-in dataset is scored as the paper's English is, unless `files` gave it another language."""
    return ENGLISH if language is None and built_in and is_english(test) else splitting_for(language)


def task_for_metric(store: Store, spec: DatasetSpec) -> Task | None:
    """None if `Example.input` serves the metric as well as the main text, or did so in the records."""
    task, recorded = spec.resolved_task, store.recorded_facts(spec.name)
    is_older = recorded is not None and recorded.get(METRIC_INPUT) != MAIN_TEXT
    return task if needs_main_text(task) and not is_older else None
