"""Several studies in one figure and one table: two models, say, or two learning rates."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from paper_figures.draw import write_all
from paper_figures.findings import points
from paper_figures.markup import Column, PrintedTable, latex, markdown, to_csv
from paper_figures.names import NOT_RUN, metric_title, strategy_title
from paper_figures.plots.curves import plot_studies
from paper_figures.plots.style import house_style, render
from paper_figures.report.deviations import show
from paper_figures.results import Results, read_results
from paper_figures.stats.curves import learning_curves
from paper_figures.stats.outcomes import tabulate, verdict_cells
from repro.errors import ResultsError
from repro.models.checkpoints import LOCAL
from repro.settings import Binds, keys_marked
from repro.store.identity import METRIC_CODE, METRIC_INPUT, SPLITTING, Fact, changed_facts, facts
from repro.store.provenance import RecordedStudy
from repro.store.records import TEST_DATA

FINAL = {"repetitions": "final_repetitions", "mean": "score", "low": "score_low", "high": "score_high"}


@dataclass(frozen=True)
class Studies:
    results: Mapping[str, Results]  # by the shortest end of the folder's path that tells them apart

    @property
    def stamp(self) -> str:
        """A line for each study, with its model and whatever else differs between the studies."""
        lines = []
        for label, each in self.results.items():
            if each.study is None:
                lines.append(f"{label}: no study.json.")
                continue
            own = self._facts[label]
            differing = (f"{fact} {_shown(own[fact])}" for fact in own if self._differs(fact))
            lines.append(f"{label}: {'; '.join([f'model {each.settings.model}', *differing])}.")
        return "\n".join(lines)

    @property
    def shortfall(self) -> str:
        unfinished = (f"{label}: {each.shortfall}" for label, each in self.results.items() if each.shortfall)
        return " ".join([*unfinished, *self._unlike_scores()])

    @cached_property
    def _facts(self) -> dict[str, dict[Fact, Any]]:
        return {label: _facts_to_show(each.study) for label, each in self.results.items() if each.study}

    def _differs(self, fact: Fact, labels: Iterable[str] | None = None) -> bool:
        pairs = combinations(map(self._facts.__getitem__, labels or self._facts), 2)
        return any(fact in changed_facts(*pair) for pair in pairs)

    def _unlike_scores(self) -> Iterator[str]:
        titles = {d.name: d.title for each in self.results.values() if each.study for d in each.datasets}
        for name, title in titles.items():
            if self._differs(Fact(TEST_DATA, name)):
                yield f"The studies have different test sets for {title}, so their scores do not compare."
            metrics = {label: own.get(Fact("metric", name)) for label, own in self._facts.items()}
            for metric in sorted(set(filter(None, metrics.values())) - {"chrf"}):  # which splits no words
                labels = [label for label in metrics if metrics[label] == metric]
                code = Fact(METRIC_CODE, name)
                scoring = (code, code.in_full, Fact(METRIC_INPUT, name), Fact(SPLITTING, name))
                if any(self._differs(fact, labels) for fact in scoring):
                    yield (
                        f"On {title}, the studies compute {metric_title(metric)} with different code or "
                        "word splitting, or from different columns, so their scores do not compare."
                    )


def _facts_to_show(study: RecordedStudy) -> dict[Fact, Any]:
    """Those of the whole experiment, and the keys that its verdicts depend on. The model is always named."""
    settings = study.settings
    rounds, analysis = len(settings.schedule), bool(settings.analysis_batch)
    found = facts(study, study.datasets, settings.strategies, rounds, analysis=analysis)
    del found[Fact("model")]
    return found | {Fact(key): getattr(settings, key) for key in keys_marked(Binds.VERDICTS)}


def _shown(value: object) -> str:
    """A hash is cut short, and a prompt is quoted."""
    if not isinstance(value, str):
        return show(value)
    if found := re.fullmatch(r"[0-9a-f]{16,}", value.removeprefix(LOCAL)):
        return found[0][:8]
    return repr(value) if "{" in value else value


def compare(folders: Sequence[Path], out: Path) -> list[Path]:
    """Write `compare.*` into `out`, and return the files. Nothing is written until all is drawn."""
    studies = Studies(dict(zip(_labels(folders), map(read_results, folders), strict=True)))
    curves = pd.concat(
        learning_curves(each, each.by_task, each.strategies).assign(study=label)
        for label, each in studies.results.items()
    )
    curves = curves[["study", *curves.columns[:-1]]]
    numbers = _numbers(studies, curves)
    table = _table(studies, numbers)
    with house_style():
        images = render(plot_studies(studies, studies.results, curves))
    files = {
        **{f"compare.{suffix}": content for suffix, content in images.items()},
        "compare.md": markdown(table).encode(),
        "compare.tex": latex(table).encode(),
        "compare.csv": to_csv(numbers),
        "compare_curves.csv": to_csv(curves),
    }
    return write_all({out / name: content for name, content in files.items()})


def _labels(folders: Sequence[Path]) -> list[str]:
    paths = [Path(os.path.abspath(folder)).parts for folder in folders]  # noqa: PTH100  # keeps a link's name
    if len(paths) < 2 or len(set(paths)) < len(paths):
        raise ResultsError("name two or more different output folders to compare")
    ends = ([str(Path(*parts[-depth:])) for parts in paths] for depth in range(1, max(map(len, paths)) + 1))
    return next(labels for labels in ends if len(set(labels)) == len(paths))


def _numbers(studies: Studies, curves: pd.DataFrame) -> pd.DataFrame:
    """Each strategy's final score, and its verdict against the random selection of its own study."""
    key = ["study", "dataset", "strategy"]
    final = curves.groupby(key, sort=False).tail(1).drop(columns=["round", "status"]).rename(columns=FINAL)
    verdicts = [tabulate(verdict_cells(each)).assign(study=label) for label, each in studies.results.items()]
    rows = [row for table in verdicts for row in table.to_dict("records")]
    judged = pd.DataFrame(rows, columns=[*key, "mean", "low", "high", "outcome"], dtype=object)
    numbers = final.merge(judged.rename(columns={"mean": "difference"}), "left", on=key)
    order = list(numbers["dataset"].unique())
    return numbers.sort_values("dataset", key=lambda names: names.map(order.index), kind="stable")


def _table(studies: Studies, numbers: pd.DataFrame) -> PrintedTable:
    titles = {
        (label, dataset.name): f"{dataset.title} ({dataset.metric_title})"
        for label, each in studies.results.items()
        for dataset in each.datasets
    }
    rows = [
        [
            titles[row["study"], row["dataset"]],
            row["study"],
            strategy_title(row["strategy"]),
            f"{row['labeled']:,}",
            points(row["score"]) or NOT_RUN,
            points(row["difference"]),
            " to ".join(filter(None, (points(row[end]) for end in ("low", "high")))),
            "" if pd.isna(row["outcome"]) else row["outcome"],
        ]
        for row in numbers.to_dict("records")
    ]
    columns = [Column("Dataset", 0.15), Column("Study", 0.14), Column("Strategy", 0.14)]
    columns += [Column(title, 0.1, True) for title in ("Labels", "Final score", "Gain over random")]
    columns += [Column("Interval", 0.14, True), Column("Outcome", 0.13)]
    subject = "Each strategy's final score, and its mean gain over random selection in the same study."
    return PrintedTable(
        "Comparison", " ".join(f"{subject} {studies.stamp} {studies.shortfall}".split()), columns, rows
    )
