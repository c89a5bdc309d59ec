"""Where a study is not the paper's."""

from itertools import groupby

from paper_figures.names import PAPER_STRATEGIES, PAPER_TASKS
from paper_figures.study import DatasetEntry, RecordedStudy

# What the paper states, and then our reading where it is silent.
PAPER_SETTINGS: dict[str, object] = {
    "model": "google/flan-t5-large",
    "schedule": [20] * 10 + [100] * 8,
    "repetitions": 5,
    "pool_size": 10_000,
    "epochs": 3,
    "batch_size": 8,
    "learning_rate": 5e-5,
    "analysis_batch": 100,
    "outlier_neighbors": 10,
}
OUR_SETTINGS: dict[str, object] = {
    "test_size": 1500,
    "max_input_tokens": 512,
    "max_grad_norm": 1.0,
    "idds_weight": 0.67,
    "mc_passes": 10,
    "mc_candidates": None,
    "warm_start": 0,
    "num_beams": 1,
    "formality_model": "microsoft/deberta-v3-base",
}
PAPER_DATASETS = tuple(PAPER_TASKS)


def deviations(study: RecordedStudy) -> list[str]:
    settings = study.settings.model_dump()
    found = [
        f"{key} is {show(settings[key])}, where {whose} has {show(value)}."
        for whose, values in (("the paper", PAPER_SETTINGS), ("our full grid", OUR_SETTINGS))
        for key, value in values.items()
        if settings.get(key, value) != value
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
        f"The strategy {label} is {variant}."
        for label, variant in study.settings.variants.items()
        if label in PAPER_STRATEGIES
    ]
    return found + [
        f"{e.title}: {'; '.join(notes)}." for e in study.datasets if (notes := _of_data(e, study))
    ]


def show(value: object) -> str:
    """A setting's value. A schedule reads as in the paper: 10 x 20, 8 x 100."""
    if isinstance(value, list) and all(isinstance(n, int) for n in value):
        return ", ".join(f"{len(list(same))} x {n}" for n, same in groupby(value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "none" if value is None else f"{value:,}" if type(value) is int else str(value)


def _of_data(entry: DatasetEntry, study: RecordedStudy) -> list[str]:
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
