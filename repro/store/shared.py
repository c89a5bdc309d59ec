"""Work on the base model is the same for every strategy, so it is done once and kept on disk.

Each result is a function of its key alone. It does not matter which job computes it, and deleting the folder
loses only time.
"""

import hashlib
import io
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from data_prep.atomic import replacing
from data_prep.tasks import Prompt
from repro.models.learner import Floats, Learner, Output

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


class SharedBaseLearner:
    """Wraps a freshly loaded Learner, and answers from `work` whenever it is the base model."""

    def __init__(self, learner: Learner, work: SharedWork) -> None:
        self._learner, self._work = learner, work
        self._is_base = True

    @property
    def batch_tokens(self) -> int:
        return self._learner.batch_tokens

    def fit(self, prompts: Sequence[Prompt], targets: Sequence[str], seed: int) -> None:
        if prompts or not self._is_base:
            self._is_base = False  # also if training fails halfway
            self._learner.fit(prompts, targets, seed)
            self._is_base = not prompts

    def generate(self, prompts: Sequence[Prompt]) -> list[Output]:
        return [Output(*output) for output in self._ask(self._work.json, "generate", prompts)]

    def entropies(self, prompts: Sequence[Prompt]) -> Floats:
        return np.asarray(self._ask(self._work.array, "entropies", prompts))

    def dropout_samples(self, prompts: Sequence[Prompt], passes: int, seed: int) -> list[list[str]]:
        return list(self._ask(self._work.json, "dropout_samples", prompts, passes, seed))

    def embed(self, prompts: Sequence[Prompt]) -> Floats:
        return np.asarray(self._ask(self._work.array, "embed", prompts))

    def save(self, folder: Path) -> None:
        self._learner.save(folder)

    def _ask(self, once: Callable[..., Any], method: str, prompts: Sequence[Prompt], *more: int) -> Any:
        def compute() -> Any:
            return getattr(self._learner, method)(prompts, *more)

        return once(method, [list(prompts), more], compute) if self._is_base else compute()
