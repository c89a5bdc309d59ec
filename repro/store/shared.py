"""Work on the base model or a warm start is the same for every strategy, so it is done once and kept on disk.

Each result is a function of its key alone. It does not matter which job computes it, and deleting the folder
loses only time.
"""

import hashlib
import io
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from data_prep.atomic import replacing
from data_prep.examples import Example, read_examples
from data_prep.hashing import sha256_of
from data_prep.prepared import TRAIN, read_dataset_record
from data_prep.tasks import Prompt
from repro.models.deferred import DeferredLearner
from repro.models.learner import Floats, Learner
from repro.store.layout import Layout

FORMAT = 1


@dataclass(frozen=True)
class SharedWork:
    folder: Path
    settings: dict[str, Any]  # everything outside a call's own key that its result depends on

    def json(self, name: str, key: object, compute: Callable[[], Any]) -> Any:
        def save(path: Path, value: Any) -> None:
            path.write_text(json.dumps(value))

        return self._once(f"{name}.json", key, compute, save, lambda path: json.loads(path.read_bytes()))

    def array(self, name: str, key: object, compute: Callable[[], Floats]) -> Floats:
        def save(path: Path, value: Floats) -> None:
            np.save(buffer := io.BytesIO(), value)  # writing by itself, NumPy hides that the disk is full
            path.write_bytes(buffer.getbuffer())

        return np.asarray(self._once(f"{name}.npy", key, compute, save, np.load))

    def _once(
        self,
        name: str,
        key: object,
        compute: Callable[[], Any],
        save: Callable[[Path, Any], None],
        load: Callable[[Path], Any],
    ) -> Any:
        digest = hashlib.sha256(json.dumps([FORMAT, self.settings, key], default=repr).encode()).hexdigest()
        path = self.folder / f"{digest[:20]}-{name}"
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / f".{path.name}.lock"):
            with suppress(FileNotFoundError, EOFError, ValueError):  # not there yet, or cut short
                return load(path)
            with replacing(path) as scratch:
                save(scratch, compute())
            return load(path)


class SharedLearner(DeferredLearner):
    """Answers from `work` while strategies share a model: the base model, or one of up to `warm_labels`.

    Such a model is trained only when it is asked something that no other job has asked yet.
    """

    def __init__(self, base: Learner, work: SharedWork, warm_labels: int) -> None:
        super().__init__(lambda: base)
        self._work, self._warm_labels = work, warm_labels

    def fit(self, prompts: Sequence[Prompt], targets: Sequence[str], seed: int) -> None:
        super().fit(prompts, targets, seed)
        if not self._is_shared():
            self.fitted()  # at once, so that a round's seconds of training are not counted as testing

    def ask(self, method: str, *arguments: Any) -> Any:
        compute = partial(super().ask, method, *arguments)
        if not self._is_shared():
            return compute()
        once = self._work.array if method in ("entropies", "log_probs", "embed") else self._work.json
        prompts, *more = arguments or [()]
        return once(method, [list(prompts), more, *([self.lesson] if self.lesson.prompts else [])], compute)

    def _is_shared(self) -> bool:
        return len(self.lesson.prompts) <= self._warm_labels


class _DataGoneError(Exception):
    """Raised so that the lack of an answer is not kept."""


def look_up(
    layout: Layout, dataset: str, ids: Collection[str], name: str, fact: Callable[[Example], Any]
) -> dict[str, Any]:
    """`fact` of each picked example, by id. A training file can be large, so it is kept under `name`.

    Empty if the data was deleted or edited.
    """
    data, path = read_dataset_record(layout.data(dataset)), layout.data(dataset) / TRAIN
    if not (ids and data):
        return {}

    def read() -> dict[str, Any]:
        if not path.is_file() or sha256_of(path) != data.sha256[TRAIN]:
            raise _DataGoneError
        return {example.id: fact(example) for example in read_examples(path) if example.id in ids}

    try:
        return dict(SharedWork(layout.shared(dataset), data.sha256).json(name, sorted(ids), read))
    except _DataGoneError:
        return {}
