"""`al4nlg.select`: one round of labeling in one call."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from al4nlg.labeling.files import Rows
from al4nlg.labeling.picking import BatchRow
from al4nlg.labeling.session import DEFAULT_MODEL, Session
from data_prep.tables.columns import Columns
from repro.strategies.variants import StrategyEntry

log = logging.getLogger(__name__)


class Selected(NamedTuple):
    id: str
    input: str
    selection_score: float | None


def select(
    file: Rows,
    *,
    n: int,
    task: str | None = None,
    strategy: StrategyEntry = "random",
    model: str = DEFAULT_MODEL,
    output: str | Path | None = None,
    labeled: Sequence[str | Path] | str | Path = (),
    columns: Columns | None = None,
    prompt: str | None = None,
    save_model: str | Path | None = None,
    device: str | None = None,
    holdout: int = 0,
    drafts: bool = False,
    **settings: Any,
) -> list[Selected]:
    """Return the n rows of `file` to label next, best first, and write them as a sheet to `output`.

    `labeled` are the sheets filled in so far, and `settings` are further arguments of `Session`.
    Held-out rows and drafts are only in the sheet. `Session.select` returns them too.
    """
    session = Session(file, task=task, prompt=prompt, model=model, columns=columns, device=device, **settings)
    session.label(labeled, leave_out=[output] if output else [])
    batch = run_round(
        session, n, strategy, holdout=holdout, drafts=drafts, output=output, save_model=save_model
    )
    return [Selected(row.id, row.input, row.selection_score) for row in batch[holdout:]]


def run_round(
    session: Session, n: int, strategy: StrategyEntry, *, save_model: str | Path | None, **options: Any
) -> list[BatchRow]:
    log.info("%s", session.summary)
    if not save_model:
        return session.select(n, strategy, **options)
    session.check_save(save_model)
    left = max(len(session.unlabeled) - options["holdout"], 0)  # the last round's model is still wanted
    batch = session.select(min(n, left), strategy, **options) if left or options["holdout"] else []
    session.save(save_model)
    log.info("The fine-tuned model is in %s.", save_model)
    return batch
