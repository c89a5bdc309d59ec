"""Choosing the next batch: test rows at random, and the others with a study's own selection step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from al4nlg.labeling.keys import HOLDOUT
from al4nlg.labeling.ledger import LabelingState
from al4nlg.labeling.model import LazyLearner
from data_prep.examples import Example
from data_prep.hashing import short_hash
from repro.errors import PoolExhaustedError, SettingsError
from repro.loop import pool_state
from repro.metrics.words import splitting_of
from repro.strategies import ORACLE
from repro.strategies.state import choose
from repro.study import Study


@dataclass(frozen=True)
class BatchRow:
    """A row to label. `pandas.DataFrame(batch)` makes a table of a list of them."""

    id: str
    input: str  # for questions, the context
    answer: str | None  # for questions, the answer that the question must lead to
    selection_score: float | None
    selected_by: str  # the strategy, or "holdout"
    draft: str | None
    extras: dict[str, str] = field(default_factory=dict)  # the prompt's further columns


Batch = list[tuple[Example, BatchRow]]


class Picker:
    def __init__(self, model: LazyLearner) -> None:
        self._model = model
        # A strategy may remember positions, so its memory lasts only while the pool has the same rows.
        self._memories: dict[tuple[str, int], dict[str, Any]] = {}

    def batch(self, state: LabelingState, study: Study, n: int, holdout: int, *, drafts: bool) -> Batch:
        """The held-out rows, and then the n picks of the study's one strategy."""
        if n + holdout > len(state.unlabeled):
            raise PoolExhaustedError(
                f"the pool is exhausted: {n + holdout} rows are wanted and {len(state.unlabeled)} are left"
            )
        pool = shuffled([*state.labeled, *state.unlabeled], study.seed)
        unlabeled = [example for example in pool if not example.references]
        rng = np.random.default_rng(self._model.seeds.of("pool", len(state.labeled) + len(state.held_out)))
        tests = [unlabeled[at] for at in rng.choice(len(unlabeled), holdout, replace=False)]
        batch = [_row(example, None, HOLDOUT, None) for example in tests]
        if not n:
            return batch
        drawn = {example.id for example in tests}
        picks, scores = self._pick([e for e in pool if e.id not in drawn], state.labeled, study, n)
        texts = self._model.outputs(picks) if drafts else [None] * n
        rows = zip(picks, scores, texts, strict=True)
        return batch + [_row(example, score, study.strategies[0], text) for example, score, text in rows]

    def _pick(
        self, pool: Sequence[Example], labeled: Sequence[Example], study: Study, n: int
    ) -> tuple[list[Example], list[float | None]]:
        model, label = self._model, study.strategies[0]
        if study.variant(label).name == ORACLE:
            raise SettingsError(
                "oracle picks by the true targets, which unlabeled rows do not have: it is for studies only"
            )
        strategy = study.variant(label).load(study.folder)
        model.audit("The pool", pool)
        model.train(labeled)
        position_of = {example.id: position for position, example in enumerate(pool)}
        splitting = splitting_of(labeled or pool, model.task.language)
        key = (label, hash(tuple(position_of)))
        state = pool_state(
            model.learner,
            model.task,
            pool,
            [position_of[example.id] for example in labeled],
            model.seeds.of("selection", len(labeled)),
            replace(study.strategy_settings, splitting=splitting),
            self._memories.get(key),
        )
        positions, scores = choose(strategy, state, n)
        self._memories[key] = state.memory
        return [pool[position] for position in positions], scores


def shuffled(examples: Sequence[Example], seed: int) -> list[Example]:
    """A seeded order that ignores the order of the user's rows. Ties between scores follow it."""
    return sorted(examples, key=lambda example: short_hash(str(seed), *example.content))


def _row(example: Example, score: float | None, way: str, draft: str | None) -> tuple[Example, BatchRow]:
    return example, BatchRow(
        example.id, example.input, example.answer, score, way, draft, dict(example.extras)
    )
