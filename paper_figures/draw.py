"""Write figures and tables, each with the CSV of its numbers, and the report that holds them all."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from data_prep.atomic import replacing
from paper_figures import findings, tables
from paper_figures.figures import FIGURES
from paper_figures.markup import latex, markdown, to_csv
from paper_figures.names import DRAWN_WITH, NAMES, REPORT
from paper_figures.plots.style import drawing_stack, house_style, render
from paper_figures.report.page import Contents, report, samples_page
from paper_figures.results import Results, read_results
from paper_figures.stats.comparisons import repetition_intervals
from repro.errors import MissingResultsError, ResultsError

log = logging.getLogger(__name__)

TABLES = {
    "table1": {"table1": tables.datasets_and_metrics, "table1_data": tables.preparation},
    "table2": {"table2": tables.prompts},
    "claims": {"claims": findings.claims},
    "baselines": {"baselines": findings.baselines},
    "costs": {"costs": findings.costs},
    "chance": {"chance": findings.chance},
}
# Many results have one dataset, count no words, or have no second random strategy.
OFTEN_MISSING = ("overall", "words", "chance")


def draw(out: Path, names: Sequence[str] = (), source: Path | None = None) -> list[Path]:
    """Draw from `source/results/`, by default `out`'s own, into `out`. Return the files written.

    With no names, draw all that the results allow. Nothing is written until all is drawn.
    """
    for name in names:
        if name not in NAMES:
            raise ResultsError(f"there is no figure or table {name!r}; choose from {', '.join(NAMES)}")
    wanted = names or NAMES
    results, contents = read_results(source or out), Contents()
    files: dict[Path, bytes] = {}
    for name in (*FIGURES, *TABLES):
        if name not in wanted and REPORT not in wanted:
            continue
        try:
            drawn = (_figure_files if name in FIGURES else _table_files)(name, results, contents)
        except MissingResultsError as error:
            if name in names:
                raise ResultsError(f"cannot draw {name}: {error}") from error
            if name not in OFTEN_MISSING:
                log.warning("%s is not drawn: %s", name, error)
            contents.missing[name] = str(error).replace(f"{results.out}{os.sep}", "")
        else:
            files |= {out / "figures" / file: content for file, content in drawn.items() if name in wanted}
    if contents.pictures:
        files[out / DRAWN_WITH] = drawing_stack().encode()
    if REPORT in wanted:
        files[out / "report.html"] = report(results, contents)
        if source is None and (samples := samples_page(results)):
            files[out / "samples.html"] = samples
    return write_all(files)


def write_all(files: Mapping[Path, bytes]) -> list[Path]:
    for path, content in files.items():
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    return list(files)


def _figure_files(name: str, results: Results, contents: Contents) -> dict[str, bytes]:
    with house_style():
        figure, numbers = FIGURES[name](results)
        files = {f"{name}.{suffix}": content for suffix, content in render(figure).items()}
    contents.pictures[name] = files[f"{name}.png"]
    files[f"{name}.csv"] = contents.numbers[name] = to_csv(numbers)
    if name == "fig1":
        files["fig1_repetitions.csv"] = to_csv(repetition_intervals(results))
    if name == "verdicts":
        files["verdicts_repetitions.csv"] = to_csv(repetition_intervals(results).loc[:, :"difference"])
    return files


def _table_files(name: str, results: Results, contents: Contents) -> dict[str, bytes]:
    files = {}
    for stem, build in TABLES[name].items():
        table, numbers = build(results)
        contents.tables[stem] = table
        files[f"{stem}.md"] = markdown(table).encode()
        files[f"{stem}.tex"] = latex(table).encode()
        files[f"{stem}.csv"] = to_csv(numbers)
    return files
