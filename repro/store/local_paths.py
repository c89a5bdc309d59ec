"""What stands for a path on the user's machine, in all that is passed on and wherever runs are compared."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from data_prep.hashing import short_hash
from repro.settings import StudySettings
from repro.store.provenance import RecordedDataset, RecordedStudy

_LEAVES_THE_PROJECT = re.compile(r"(~[\w.-]*|(\./)?\.\.|/[^/\s]+)/[^\n]+")


def last_name(text: str) -> str:
    """`/home/me/mine.py:pick` is `mine.py:pick`. A path within the project, or any other text, stays."""
    return PurePosixPath(text).name if _LEAVES_THE_PROJECT.fullmatch(text) else text


@dataclass(frozen=True)
class PublicNames:
    by_path: Mapping[str, str]

    @classmethod
    def of(cls, settings: StudySettings, datasets: Sequence[RecordedDataset] = ()) -> "PublicNames":
        """Models, code and tables are known by the hashes of their content, so their last names will do.

        A strategy's parameter is known only by its value, so a hash of the path keeps it distinct. So it does
        for two files of one name.
        """
        known = {*_known_by_content(settings, datasets)}
        namesakes = Counter(map(last_name, known))
        parameters = {*_texts(variant.parameters for variant in settings.variants.values())}
        names = {path: last_name(path) for path in known | parameters if last_name(path) != path}
        for path, name in names.items():
            if path not in known or namesakes[name] > 1:
                names[path] = f"{name} ({short_hash(path)[:6]})"
        return cls(names)

    def __call__(self, value: Any) -> Any:
        """A text, or whatever JSON can hold, without the paths."""
        if isinstance(value, str):
            for path in sorted(self.by_path, key=len, reverse=True):
                value = value.replace(path, self.by_path[path])
        elif isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        elif isinstance(value, list):
            return [self(item) for item in value]
        return value


def without_paths(study: RecordedStudy) -> RecordedStudy:
    content = study.model_dump(mode="json", exclude_unset=True)
    return RecordedStudy.model_validate(PublicNames.of(study.settings, study.datasets)(content))


def _known_by_content(settings: StudySettings, datasets: Sequence[RecordedDataset]) -> Iterator[str]:
    yield from (settings.model, settings.formality_model)
    yield from (settings.variant(label).name for label in settings.strategies)
    for dataset in datasets:
        yield from _texts([dataset.metric, dataset.rescored_from, dataset.formality_classifier.get("base")])
        if dataset.record:  # a dataset of the Hub may be a folder
            yield from _texts(dataset.record.settings.get(side) for side in ("pool", "test"))


def _texts(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            yield from _texts(value.values() if isinstance(value, dict) else value)
