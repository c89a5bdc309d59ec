"""Where a study is not the paper's."""

from itertools import groupby

from repro.settings import STATED, Binds, StudySettings, default_of, keys_marked
from repro.store.provenance import RecordedDataset, RecordedStudy
from repro.strategies import PAPER_STRATEGIES
from repro.strategies.variants import Variant
from repro.study import PAPER_DATASETS


def deviations(study: RecordedStudy) -> list[str]:
    """First from what the paper states, and then from our reading where it is silent."""
    settings, stated = study.settings.model_dump(mode="json"), keys_marked(STATED)
    unlisted = {*stated, *keys_marked(Binds.NOTHING, Binds.ROUNDING), "variants"}  # variants follow below
    our_reading = [key for key in StudySettings.model_fields if key not in unlisted]
    found = [
        f"{key} is {show(settings[key])}, where {whose} has {show(default_of(key))}."
        for whose, keys in (("the paper", stated), ("our full grid", our_reading))
        for key in keys
        if settings[key] != default_of(key)
    ]
    for kind, ours, papers in (
        ("datasets", [entry.name for entry in study.datasets], PAPER_DATASETS),
        ("strategies", study.settings.strategies, PAPER_STRATEGIES),
    ):
        if absent := [name for name in papers if name not in ours]:
            found.append(f"The paper's {kind} that are left out: {', '.join(absent)}.")
        if added := [name for name in ours if name not in papers]:
            found.append(f"{kind.capitalize()} that the paper does not have: {', '.join(added)}.")
    found += [
        f"The strategy {label} is {show(variant)}."
        for label, variant in study.settings.variants.items()
        if label in PAPER_STRATEGIES
    ]
    return found + [
        f"{e.title}: {'; '.join(notes)}." for e in study.datasets if (notes := _of_data(e, study))
    ]


def show(value: object) -> str:
    """A setting's value. A schedule reads as in the paper: 10 x 20, 8 x 100."""
    if isinstance(value, list | tuple) and all(isinstance(n, int) for n in value):
        return ", ".join(f"{len(list(same))} x {n}" for n, same in groupby(value))
    if isinstance(value, Variant):
        return f"{value.name} with {show(value.parameters)}" if value.parameters else value.name
    if isinstance(value, dict):
        return ", ".join(f"{key}={item}" for key, item in value.items()) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return "none" if value is None else f"{value:,}" if type(value) is int else str(value)


def _of_data(entry: RecordedDataset, study: RecordedStudy) -> list[str]:
    record, notes = entry.record, []
    if record is None:
        return ["not prepared"]
    if entry.stand_in:
        notes.append(f"only {', '.join(source.name for source in record.sources)}, split by us")
    if record.pairs_from == "unfiltered":
        notes.append("without the BERTScore filter")
    if record.train <= study.settings.pool_size:
        notes.append(f"every repetition has the same pool of {record.train:,}")
    if entry.name in PAPER_DATASETS and entry.overrides:
        notes.append(f"the study sets its own {', '.join(entry.overrides)}")
    return notes
