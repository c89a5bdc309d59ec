"""What a study leaves open about a dataset. It goes on as its records, or else its data, were made."""

from collections.abc import Sequence

from data_prep.examples import Example
from data_prep.prepared import read_dataset_record
from data_prep.spec import DatasetSpec
from data_prep.tasks import Task
from repro.metrics import needs_main_text
from repro.metrics.words import ENGLISH, is_english, splitting_for
from repro.store.identity import METRIC_INPUT, SPLITTING
from repro.store.provenance import LAST_PAPER_RECIPE, MAIN_TEXT
from repro.store.records import Store


def follows_paper_recipe(store: Store, spec: DatasetSpec) -> bool:
    """Built-in datasets do, and so do the tables that an earlier version of the rules has prepared."""
    data = read_dataset_record(store.layout.data(spec.name))
    return spec.corpus is not None or (data or spec).version <= LAST_PAPER_RECIPE


def is_verbatim(store: Store, spec: DatasetSpec) -> bool:
    """Whether the labels keep every character."""
    if spec.verbatim is not None or spec.corpus:
        return bool(spec.verbatim)
    recorded = store.recorded_facts(spec.name)
    return bool(recorded.get("verbatim")) if recorded else not follows_paper_recipe(store, spec)


def settled_splitting(store: Store, spec: DatasetSpec, test: Sequence[Example]) -> str:
    if spec.language is None and (recorded := store.recorded_facts(spec.name)):
        return str(recorded.get(SPLITTING, ENGLISH))
    return new_splitting(spec.language, test, as_in_paper=follows_paper_recipe(store, spec))


def new_splitting(language: str | None, test: Sequence[Example], *, as_in_paper: bool) -> str:
    """The paper's splitting suits only English, and `files` may give a built-in dataset another language."""
    return ENGLISH if language is None and as_in_paper and is_english(test) else splitting_for(language)


def task_for_metric(store: Store, spec: DatasetSpec) -> Task | None:
    """None if `Example.input` serves the metric as well as the main text, or did so by the earlier rules."""
    task, recorded = spec.resolved_task, store.recorded_facts(spec.name)
    is_older = recorded.get(METRIC_INPUT) != MAIN_TEXT if recorded else follows_paper_recipe(store, spec)
    return task if needs_main_text(task) and not is_older else None
