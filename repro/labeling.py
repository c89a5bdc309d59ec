"""One round of real labelling: fine-tune on the labels so far, and pick the next batch from a user's file."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.tables.labeling import check_output, read_labeling_state, write_sheet
from data_prep.tasks import TASKS, TaskName
from repro.errors import PoolExhaustedError, SettingsError
from repro.models.checkpoints import fetch_checkpoint
from repro.models.engines import load_learner, resolve_engine
from repro.seeds import Seeds
from repro.strategies import ORACLE, find_strategy
from repro.strategies.state import PoolState, choose
from repro.study import make_study
from repro.text_audit import audit_text, report_audit

log = logging.getLogger(__name__)


class Selected(NamedTuple):
    id: str
    input: str
    selection_score: float | None


def select(
    file: str | Path,
    *,
    task: TaskName,
    strategy: str,
    n: int,
    model: str,
    output: str | Path | None = None,
    labeled: Sequence[str | Path] = (),
    columns: Mapping[str, str | Sequence[str]] | None = None,
    prompt: str | None = None,
    save_model: str | Path | None = None,
    device: str | None = None,
    **settings: Any,
) -> list[Selected]:
    """Return the n rows of `file` to label next, best first, and write them as a sheet to `output`.

    `labeled` are the sheets filled in so far. `settings` are keys of a study file, such as `seed`.
    """
    if strategy == ORACLE:
        raise SettingsError(
            "oracle picks by the true targets, which unlabelled rows do not have: it is for studies only"
        )
    if task not in TASKS:
        raise SettingsError(f"unknown task {task!r}: there are {', '.join(TASKS)}")
    keys = {"name": "select", "model": model, "strategies": [strategy], "schedule": [n], "pool_size": n}
    study = make_study({**settings, **keys, "analysis_batch": 0}, Path.cwd(), origin="select")
    pick = find_strategy(strategy, study.folder)
    the_task = replace(TASKS[task], template=prompt or TASKS[task].template)
    pool_file, sheets = Path(file), [Path(sheet) for sheet in labeled]
    if output:
        check_output(Path(output), [pool_file, *sheets], columns)
    rows = read_labeling_state(pool_file, sheets, the_task, columns or {})
    if save_model:
        _check_model_folder(Path(save_model), has_labels=bool(rows.labeled))
    if not rows.unlabeled:
        raise PoolExhaustedError(f"the pool is exhausted: {file} has no row without a label")
    if len(rows.unlabeled) < n:
        raise PoolExhaustedError(
            f"the pool is exhausted: {n} rows are wanted and {len(rows.unlabeled)} are left"
        )
    log.info("%d rows are labelled and %d are not", len(rows.labeled), len(rows.unlabeled))

    from repro.models.devices import resolve_device, resolve_precision

    device = resolve_device(device)
    checkpoint = fetch_checkpoint(study.locate(model), study.revision)
    # Sorted, so that the order of the user's rows changes nothing.
    pool = [*rows.labeled, *sorted(rows.unlabeled, key=lambda example: (example.input, example.answer or ""))]
    counts = audit_text(pool, the_task, checkpoint, study.max_input_tokens)
    report_audit(str(file), counts | {"references_beyond_rouge": 0}, study.max_input_tokens)
    precision = resolve_precision(study.precision, device)
    engine_settings = study.engine_settings(device, precision, the_task.max_new_tokens)
    learner = load_learner(resolve_engine(study.engine, checkpoint), checkpoint, engine_settings)

    prompts, known, seeds = (
        [the_task.prompt(example) for example in pool],
        len(rows.labeled),
        Seeds(study.seed, "", 1),
    )
    if known and (save_model or strategy != "random"):
        log.info("fine-tuning %s on %d labels", model, known)
        learner.fit(
            prompts[:known], [example.references[0] for example in rows.labeled], seeds.of("training", known)
        )
    if save_model:
        learner.save(Path(save_model))
    log.info("selecting with %s", strategy)
    state = PoolState(learner, prompts, range(known), seeds.of("selection", known), study.strategy_settings)
    positions, scores = choose(pick, state, n)
    picks = [pool[position] for position in positions]
    if output:
        write_sheet(Path(output), rows, picks, scores)
    return [Selected(example.id, example.input, score) for example, score in zip(picks, scores, strict=True)]


def _check_model_folder(folder: Path, *, has_labels: bool) -> None:
    if not has_labels:
        raise SettingsError("there is no fine-tuned model to save, because no row has a label yet")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SettingsError(f"{folder} already exists: give the model a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
