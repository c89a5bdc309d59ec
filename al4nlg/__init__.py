"""Active learning for text generation, as a library. See docs/studies.md."""

from collections.abc import Collection
from pathlib import Path

from al4nlg.labeling.findings import Evaluation
from al4nlg.labeling.picking import BatchRow
from al4nlg.labeling.session import Selected, Session, select
from data_prep.errors import DataError
from data_prep.files import home_expanded
from repro.errors import StudyError
from repro.jobs import Part
from repro.metrics.scoring import score
from repro.run import start
from repro.run.hardware import Hardware
from repro.run.launch import RunSummary, run_study
from repro.store.layout import Layout
from repro.store.records import Store
from repro.store.tidy import ScoreRow, read_scores
from repro.strategies.state import Picks, PoolState
from repro.strategies.variants import StrategyEntry, read_entry
from repro.study import Study, load_study

__all__ = [
    "BatchRow", "DataError", "Evaluation", "Picks", "PoolState", "RunSummary", "ScoreRow", "Selected",
    "Session", "Study", "StudyError", "load_study", "read_scores", "run", "score", "select",
]  # fmt: skip


def run(
    study: Study | str | Path,
    out: str | Path,
    *,
    raw: str | Path | None = None,
    start_from: str | Path | None = None,
    device: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    ray: str | None = None,
    datasets: Collection[str] = (),
    strategies: Collection[StrategyEntry] = (),
    repetitions: Collection[int] = (),
    rounds: int | None = None,
) -> RunSummary:
    """Do what `al4nlg run` does. If jobs fail, the others finish first, and then a StudyError names them.

    The last four arguments choose a part of the study. A function or a dict among `strategies` joins it.
    """
    study = study if isinstance(study, Study) else load_study(study)
    entries = [strategies] if isinstance(strategies, str | dict) or callable(strategies) else list(strategies)
    study = study.including(new) if (new := [e for e in entries if not isinstance(e, str)]) else study
    if start_from:
        start.start_from(Layout(home_expanded(start_from)), Store(Layout(home_expanded(out)), study))
    summary = run_study(
        study,
        home_expanded(out),
        home_expanded(raw) if raw else None,
        Hardware(device, workers, threads, ray),
        Part(_names(datasets), [read_entry(entry)[0] for entry in entries], repetitions, rounds=rounds),
    )
    summary.raise_for_failures()
    return summary


def _names(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
