"""Starting from the data of another run, so that two machines run one experiment.

The paraphrase filter and the formality classifier round differently on every GPU. So `OUT/start/` keeps what
the other run's pairs, examples, classifier and settings were, and every later run in the folder is held to
that.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from data_prep.atomic import write_text
from data_prep.hashing import text_sha256
from data_prep.paraphrases import normalized_kept_ids
from data_prep.prepare import Precedent, changed_setting
from data_prep.prepared import KEPT_IDS, DatasetRecord
from data_prep.spec import DatasetSpec
from repro.errors import SettingsError, StudyError
from repro.jobs import Job, datasets_of
from repro.store.identity import CLASSIFIER_WEIGHTS, Share, obstacles, with_strategy_code
from repro.store.layout import Layout
from repro.store.local_paths import without_paths
from repro.store.provenance import RecordedStudy
from repro.store.records import Store
from repro.store.setup import Setup

log = logging.getLogger(__name__)

_START = "start.json"


class Start(BaseModel):
    """One dataset of the other run."""

    format: Literal[1] = 1
    origin: str  # that run's folder
    record: DatasetRecord
    classifier_key: str | None = None  # these two only if it has scored the dataset with G-Score
    classifier_weights: str | None = None
    study: RecordedStudy | None = None  # with this dataset alone; None if the run is the folder's own

    def precedent(self, layout: Layout, dataset: str) -> Precedent:
        return Precedent(self.origin, self.record, layout.start(dataset) / KEPT_IDS)

    def difference(self, store: Store, spec: DatasetSpec) -> str | None:
        """What shows without preparing anything."""
        if self.record.version > spec.version and not spec.table_version:
            return "a later al4nlg has prepared it there, so upgrade"
        if store.data_hashes(spec.name) not in (None, self.record.sha256):
            return f"the records in {store.layout.records(spec.name)} were made with other examples"
        weights = (store.recorded_facts(spec.name) or {}).get(CLASSIFIER_WEIGHTS)
        if weights and self.classifier_weights not in (None, weights):
            return f"the records in {store.layout.records(spec.name)} were scored by another classifier"
        # A table may come from elsewhere here, and only its examples count.
        return changed_setting(self.record, spec, store.study.test_size) if spec.corpus else None


def start_from(origin: Layout, store: Store) -> None:
    """Hold the folder to the data of `origin`, an export or an output folder. A refusal changes nothing."""
    specs = store.study.datasets
    starts = _starts_in(origin, is_own=False)
    if not (shared := [spec for spec in specs if spec.name in starts]):
        raise SettingsError(
            f"{origin.out} has the data of none of this study's datasets. "
            f"It has that of {', '.join(starts) or 'no dataset'}."
        )
    _adopt(origin, starts, store, shared)
    if others := [spec.name for spec in specs if read_start(store.layout, spec.name) is None]:
        log.warning("%s has no data of %s, so nothing holds those to it", origin.out, ", ".join(others))


def start_from_own_ids(store: Store) -> None:
    """A copy of an export, or a merge, has kept ids but no examples, and goes on without the filter."""
    layout = store.layout
    specs = [
        spec
        for spec in store.study.datasets
        if spec.runs_filter
        and (layout.data(spec.name) / KEPT_IDS).is_file()
        and not (layout.is_prepared(spec.name) or read_start(layout, spec.name))
    ]
    if specs and layout.study.is_file():
        starts = _starts_in(layout, is_own=True)
        _adopt(layout, starts, store, [spec for spec in specs if spec.name in starts])


def read_start(layout: Layout, dataset: str) -> Start | None:
    path = layout.start(dataset) / _START
    try:
        return Start.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise StudyError(
            f"{path} is damaged or comes from a later al4nlg: give --start-from again, or upgrade"
        ) from error


def checked_start(store: Store, spec: DatasetSpec) -> Start | None:
    """The study may have been edited since."""
    start = read_start(store.layout, spec.name)
    if start and (difference := start.difference(store, spec)):
        raise SettingsError(
            f"{spec.title} was started from {start.origin}, but {difference}. "
            f"Undo the change, or delete {store.layout.start(spec.name)} to part with that run's data."
        )
    return start


def check_start(store: Store, spec: DatasetSpec) -> None:
    """Refuse other settings, or a cache without the classifier, before any download or filter.

    An export has only the hash of the weights, which may have learned a corpus that is not public.
    """
    start = checked_start(store, spec)
    if not (start and start.classifier_key and spec.resolved_task.metric == "g_score"):
        return
    from repro.models.formality import classifier_cache, classifier_folder, read_classifier_record

    folder = classifier_folder(classifier_cache(), start.classifier_key)
    if folder.is_dir() and read_classifier_record(folder)["weights"] == start.classifier_weights:
        return
    state = "which holds other weights now" if folder.is_dir() else "which does not exist yet"
    raise SettingsError(
        f"{spec.title} must be scored by the formality classifier of {start.origin}, since training it "
        f"again gives other weights. Ask whoever made that run for classifiers/{folder.name} from their "
        f"cache, and copy it to {folder}, {state}. Or choose the other datasets with --dataset."
    )


def check_experiment(setup: Setup, jobs: Sequence[Job]) -> None:
    """Refuse jobs that `merge` would not join with the run that their dataset has started from."""
    layout, own = setup.layout, without_paths(described := setup.describe())
    public = dict(zip(described.settings.strategies, own.settings.strategies, strict=True))
    labels = list(dict.fromkeys(public[job.strategy] for job in jobs))
    for spec in datasets_of(setup.study, jobs):
        if not ((start := read_start(layout, spec.name)) and start.study):
            continue
        theirs = Share(start.study, [spec.name], start.study.settings.strategies)
        known = [spec.name] if layout.is_prepared(spec.name) else []  # some of its rules follow from its data
        if found := obstacles(theirs, Share(own, known, labels)):
            pairs = Path(start.origin, "data", layout.data(spec.name).name, KEPT_IDS)
            same_pairs = f", and give {spec.name} the same pairs with `kept_ids` ({pairs})"
            raise SettingsError(
                f"{start.origin} and this run are not the same experiment, so they could not be merged: "
                f"{'; '.join(found)}. Use that run's study file, --engine and --precision. For another "
                f"experiment, delete {layout.start(spec.name).parent}, leave out --start-from"
                f"{same_pairs if spec.runs_filter else ''}."
            )


def _starts_in(origin: Layout, *, is_own: bool) -> dict[str, Start]:
    """A folder's own records hold it to their classifier and settings."""
    starts, study = {}, with_strategy_code(origin)
    public = without_paths(study)
    for dataset, entry in zip(study.datasets, public.datasets, strict=True):
        classifier = {} if is_own else dataset.formality_classifier
        weights = classifier.get("weights")  # which the first releases did not note
        if dataset.record:
            starts[dataset.name] = Start(
                origin=str(origin.out.absolute()),
                record=dataset.record,
                classifier_key=classifier.get("key") if weights else None,
                classifier_weights=weights,
                study=None if is_own else public.model_copy(update={"datasets": [entry]}),
            )
    return starts


def _adopt(origin: Layout, starts: dict[str, Start], store: Store, specs: Sequence[DatasetSpec]) -> None:
    texts: dict[Path, str] = {}
    for spec in specs:
        start, folder = starts[spec.name], store.layout.start(spec.name)
        if difference := start.difference(store, spec):
            raise SettingsError(
                f"{spec.title} cannot start from {origin.out}: {difference}. "
                "Use that run's study file, and a new output folder if this one has other results."
            )
        if spec.runs_filter:
            texts[folder / KEPT_IDS] = _kept_ids(origin.data(spec.name) / KEPT_IDS, start.record)
        texts[folder / _START] = start.model_dump_json(indent=2) + "\n"
    store.layout.check_writable()
    for path, text in texts.items():
        write_text(path, text)


def _kept_ids(path: Path, record: DatasetRecord) -> str:
    if text_sha256(text := normalized_kept_ids(path)) != record.kept_ids_sha256:
        raise StudyError(f"{path} does not list the pairs that its run was made with: get a whole copy")
    return text
