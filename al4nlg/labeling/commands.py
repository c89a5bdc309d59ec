"""The next step as a command that can be pasted: it repeats whatever the project does not hold."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from al4nlg.labeling.ledger import Ledger
from al4nlg.labeling.project import files_of, settings_of
from al4nlg.labeling.verdict import Step
from data_prep.tables.columns import Columns

_OPTIONS = (  # that `select`, `evaluate` and `train` all have
    "task", "prompt", "model", "epochs", "learning_rate", "batch_size", "average_weights", "seed",
    "max_input_tokens", "max_new_tokens", "device",
)  # fmt: skip


def python_call(step: Step, *, has_test: bool = False) -> str:
    """For a session that holds rows which no file has."""
    if step.action == "evaluate":
        return "session.evaluate(..." + ', metric="sari"' * step.sari + ")"
    first = "session.keep_apart(TEST); " * has_test
    if step.action == "train":
        return f'{first}session.save("model")'
    options = f", holdout={step.holdout}" * bool(step.holdout) + ", drafts=True" * step.drafts
    return f"{first}session.select({step.n}{options})"


def shell_command(
    step: Step,
    project: Path | None,
    ledger: Ledger,
    settings: Mapping[str, Any],
    tests: Sequence[Path] | None,
    scoring: Mapping[str, object],
) -> str:
    """`scoring` holds the options of this evaluation. Capitals stand for what only the user knows."""
    stored = settings_of(project) if project else {}
    known = (
        {path.resolve() for key in ("pool", "labeled") for path in files_of(project, key)}
        if project
        else set()
    )
    words, pool = [str(project)] if project else [], ledger.pool_paths
    if step.action == "select" and not project:
        words += [*map(str, pool)] or ["POOL"]
    elif not known.issuperset(map(Path.resolve, pool)):
        words += _repeated("pool", pool)
    for path in ledger.label_paths:
        if known.isdisjoint({path.resolve(), path.resolve().parent}):
            words += ["--labeled", str(path)]
    own = _OPTIONS + ("language",) * (step.action != "train")
    options = {key: settings[key] for key in own if settings.get(key, stored.get(key)) != stored.get(key)}
    if _renamings(settings["columns"]) != _renamings(stored.get("columns", {})):
        words += _repeated("column", _renamings(settings["columns"]))
    words += _repeated("test", tests or ())
    if step.action == "evaluate":
        options |= {**scoring, "metric": "sari"} if step.sari else scoring
    if step.action == "select":
        options |= {"n": step.n, "holdout": step.holdout or None, "output": None if project else "SHEET.xlsx"}
    for key, value in options.items():
        words += _repeated(key, value if isinstance(value, list) else [value] * (value is not None))
    return shlex.join(["al4nlg", step.action, *words, *["--drafts"] * step.drafts])


def _repeated(key: str, values: Sequence[object]) -> Iterator[str]:
    flag = key.replace("_", "-")
    for value in values:
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        else:
            yield from (f"--{flag}", str(value))


def _renamings(columns: Columns) -> list[str]:
    return [
        f"{ours}={name}"
        for ours, theirs in columns.items()
        for name in ([theirs] if isinstance(theirs, str) else theirs)
    ]
