"""`results/study.json`: what made a folder's tables, and whether two folders ran the same experiment."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from data_prep.prepared import read_dataset_record
from data_prep.spec import DatasetSpec
from repro.errors import StudyError
from repro.metrics.words import ENGLISH
from repro.models.checkpoints import Checkpoint
from repro.store.layout import Layout
from repro.store.notes import read_notes
from repro.store.records import RoundRecord
from repro.strategies import BUILT_IN, settings_of
from repro.study import TRAINING_KEYS, Study

FORMAT = 1
Provenance = dict[str, Any]
_OVERRIDES = ("prompt", "metric", "max_new_tokens", "max_pairs", "language", "clean_up_spaces")


class ResolvedStudy(Protocol):
    """What the store needs to know of a run."""

    @property
    def study(self) -> Study: ...
    @property
    def layout(self) -> Layout: ...
    @property
    def checkpoint(self) -> Checkpoint: ...
    @property
    def engine(self) -> str: ...
    @property
    def precision(self) -> str: ...
    @property
    def metric_sources(self) -> Mapping[str, str | None]: ...
    def splitting(self, dataset: str) -> str | None: ...
    def check_records(self) -> None: ...


def provenance(setup: ResolvedStudy, records: Sequence[RoundRecord]) -> Provenance:
    """Versions and hardware come from the records, so they are those of the machines that did the work."""
    datasets = [_describe(spec, setup) for spec in setup.study.datasets]
    resolved = {
        "engine": setup.engine,
        "precision": setup.precision,
        "analysis_batch": max(entry["analysis_batch"] for entry in datasets),
    }
    libraries = sorted({library for record in records for library in record.libraries.items()})
    return {
        "format": FORMAT,
        "settings": setup.study.model_dump(mode="json", exclude={"datasets"}) | resolved,
        "model_revisions": {setup.study.model: setup.checkpoint.revision},
        "datasets": datasets,
        "libraries": {name: ", ".join(v for n, v in libraries if n == name) for name, _ in libraries},
        "hardware": sorted(
            {f"{record.hardware}, batches of {record.batch_tokens} tokens" for record in records}
        ),
    }


def _describe(spec: DatasetSpec, setup: ResolvedStudy) -> dict[str, Any]:
    task, record = spec.resolved_task, read_dataset_record(setup.layout.data(spec.name))
    notes = read_notes(setup.layout, spec.name) or {}
    return {
        "name": spec.name,
        "title": spec.title,
        "task": task.name,
        "metric": task.metric,
        "metric_code": setup.metric_sources[spec.name],
        "prompt": task.template,
        "max_new_tokens": task.max_new_tokens,
        "language": task.language,
        "splitting": setup.splitting(spec.name),
        "clean_up_spaces": task.clean_up_spaces,
        "analysis_batch": setup.study.analysis_size(record.train if record else setup.study.pool_size),
        "overrides": list(spec.model_dump(include=set(_OVERRIDES), exclude_defaults=True)),
        "record": record and record.model_dump(mode="json"),
        **{key: value for key, value in notes.items() if key != "baselines"},  # those have their own table
    }


def read_provenance(layout: Layout) -> Provenance:
    path = layout.results / "study.json"
    if not path.is_file():
        raise StudyError(f"{path} does not exist, so there is no telling which experiment this is")
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise StudyError(f"{path} is damaged: restore it, or run the study to write it again") from error


def differences(recorded: Provenance, rerun: Provenance, datasets: Collection[str]) -> list[str]:
    """What keeps `rerun` from being the recorded experiment, or a part of it, on these datasets."""
    rounds = min(len(each["settings"]["schedule"]) for each in (recorded, rerun))
    labels = [
        label for label in recorded["settings"]["strategies"] if label in rerun["settings"]["strategies"]
    ]
    then, now = (_experiment(each, datasets, labels, rounds) for each in (recorded, rerun))
    return [
        f"{key} is {json.dumps(now.get(key))}, and {json.dumps(value)} in the record"
        for key, value in then.items()
        if now.get(key) != value
    ]


def _experiment(
    study: Provenance, datasets: Collection[str], labels: Sequence[str], rounds: int
) -> dict[str, Any]:
    """The engine and the precision are left out: they change a score only as another machine does."""
    settings = study["settings"]
    keys = {"seed", "pool_size", "max_input_tokens", "num_beams", "warm_start", *TRAINING_KEYS}
    keys = keys.union(*map(settings_of, BUILT_IN))
    facts = {key: settings.get(key, Study.model_fields[key].default) for key in sorted(keys)}
    facts["schedule"] = settings["schedule"][:rounds]
    facts["the model's revision"] = study["model_revisions"].get(settings["model"])
    facts |= {f"the strategy {label}": settings.get("variants", {}).get(label) for label in labels}
    for entry in study["datasets"]:
        if entry["name"] in datasets:
            own = {key: entry.get(key) for key in ("prompt", "metric", "metric_code", "max_new_tokens")}
            own["splitting"] = entry.get("splitting") or ENGLISH
            own["clean_up_spaces"] = entry.get("clean_up_spaces", True)
            if entry["metric"] == "g_score":  # the revision names the weights, wherever they lie
                classifier = entry.get("formality_classifier", {})
                own["formality_model"] = classifier.get("revision") or settings.get("formality_model")
            own |= (entry.get("record") or {}).get("sha256", {})
            facts |= {f"{entry['name']}'s {key}": value for key, value in own.items()}
    return facts
