"""Choosing the next batch: test rows at random, and the others with a study's own selection step."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from al4nlg.labeling.keys import HOLDOUT
from al4nlg.labeling.memory import ShrunkPoolState, StrategyMemory, refuse_lost_memory
from al4nlg.labeling.model import NotedOutput, SessionModel
from al4nlg.labeling.state import LabelingState
from al4nlg.labeling.verdict import FEWEST_TEST_ROWS
from data_prep.examples import Example
from data_prep.hashing import short_hash
from data_prep.overlap import Overlap, whole_groups
from repro.errors import PoolExhaustedError, SettingsError
from repro.loop import pool_state
from repro.metrics.words import splitting_for
from repro.strategies import ORACLE
from repro.strategies.state import choose
from repro.study import Study

log = logging.getLogger(__name__)

Drafter = Callable[[Sequence[Example]], list[NotedOutput]]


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
    draft_note: str = ""  # why the draft may be incomplete

    @classmethod
    def of(
        cls, example: Example, score: float | None, selected_by: str, draft: str | None = None, note: str = ""
    ) -> "BatchRow":
        texts = example.id, example.input, example.answer
        return cls(*texts, score, selected_by, draft, dict(example.extras), note)


class Picker:
    def __init__(self, model: SessionModel, overlap: Overlap) -> None:
        self._model, self._overlap = model, overlap
        self._memories: dict[str, StrategyMemory] = {}  # by the strategy's label
        self._picked: set[str] = set()  # the ids of all picks so far

    def batch(
        self,
        state: LabelingState,
        study: Study,
        n: int,
        holdout: int,
        drafter: Drafter | None,
        *,
        or_fewer: bool,
    ) -> list[BatchRow]:
        """The held-out rows, and then the n picks of the study's one strategy."""
        fewest = 0 if or_fewer else n
        _check_left(fewest + holdout, len(state.unlabeled))
        pool = shuffled([*state.labeled, *state.unlabeled], study.seed)
        tests = self._draw_tests(state, [example for example in pool if not example.references], holdout)
        batch = [BatchRow.of(example, None, HOLDOUT) for example in tests]
        pool = self._overlap.apart(pool, tests)
        left = sum(not example.references for example in pool)
        _check_left(fewest, left, " that overlap no test row")
        n = min(n, left)
        if not n:
            return batch
        picks, scores = self._pick(pool, state, study, n)
        rows = zip(picks, scores, drafter(picks) if drafter else [()] * n, strict=True)
        return batch + [BatchRow.of(pick, score, study.strategies[0], *draft) for pick, score, draft in rows]

    def _draw_tests(self, state: LabelingState, unlabeled: Sequence[Example], count: int) -> list[Example]:
        """Whole groups, as in a study."""
        if not count:
            return []
        groups = list(self._overlap.groups(state.testable(unlabeled, self._overlap)).values())
        rng = np.random.default_rng(self._model.seeds.of("pool", len(state.labeled) + len(state.held_out)))
        drawn = rng.choice(len(groups), min(count, len(groups)), replace=False).tolist()
        # The others follow, in case a group that was drawn is too large.
        order = dict.fromkeys([*drawn, *rng.permutation(len(groups)).tolist()])
        tests = whole_groups([groups[at] for at in order], count)
        _check_left(count, len(tests), " that can be held out without overlapping the rows to train on")
        if (distinct := len(self._overlap.groups(tests))) < count:
            log.warning(
                "The %d test rows share their texts, so an interval counts them as only %d. "
                "Hold out more if that is under %d",
                *(count, distinct, FEWEST_TEST_ROWS),
            )
        return tests

    def _pick(
        self, pool: Sequence[Example], state: LabelingState, study: Study, n: int
    ) -> tuple[list[Example], list[float | None]]:
        model, label, labeled = self._model, study.strategies[0], state.labeled
        if study.variant(label).name == ORACLE:
            raise SettingsError(
                "oracle picks by the true targets, which unlabeled rows do not have: it is for studies only"
            )
        strategy = study.variant(label).load(study.folder)
        model.audit("The pool", pool)
        model.train(labeled)
        memory = self._memories.get(label, StrategyMemory())
        rows, gone = memory.arranged(pool)
        position_of = {example.id: position for position, example in enumerate(rows)}
        shown = pool_state(
            model,
            model.task,
            rows,
            [position_of[example.id] for example in labeled],
            model.seeds.of("selection", len(labeled)),
            replace(study.strategy_settings, splitting=splitting_for(model.task.language)),
            memory.content,
        )
        shown = ShrunkPoolState(**vars(shown), gone=gone)
        positions, scores = choose(strategy, shown, n)
        if shown.memory:  # only running a strategy shows whether it has one
            refuse_lost_memory(label, state.settled, self._picked)
        self._memories[label] = StrategyMemory(shown.memory, rows if shown.memory else ())
        picks = [rows[position] for position in positions]
        self._picked.update(pick.id for pick in picks)
        return picks, scores


def shuffled(examples: Sequence[Example], seed: int) -> list[Example]:
    """A seeded order that ignores the order of the user's rows. Ties between scores follow it."""
    return sorted(examples, key=lambda example: short_hash(str(seed), *example.content))


def _check_left(wanted: int, left: int, which: str = "") -> None:
    if wanted > left:
        raise PoolExhaustedError(
            f"the pool is exhausted: {wanted} rows are wanted and {left} are left{which}"
        )
