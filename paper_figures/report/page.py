"""Fill the report's template. It escapes everything, so users' names and text stay text."""

import base64
import hashlib
import math
from dataclasses import dataclass, field

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from paper_figures.claims import judge_claims
from paper_figures.claims.beating_random import PAPER_FOUR
from paper_figures.claims.verdicts import Finding
from paper_figures.contributions import contributions, reproductions
from paper_figures.markup import PrintedTable
from paper_figures.names import strategy_title
from paper_figures.report.answer import answer, overall_answer
from paper_figures.report.cautions import cautions
from paper_figures.report.deviations import deviations, show
from paper_figures.results import Results
from paper_figures.stats.outcomes import outcomes, overall_verdicts, verdict_cells
from repro.store.layout import Layout
from repro.store.samples import read_samples
from repro.study import PAPER_TASKS

ALT_TEXTS = {
    "fig1": "Where a strategy beats random by the paper's test",
    "fig2": "Learning curves of selected datasets",
    "fig3": "Each round's gain relative to random",
    "fig4": "Outlier score and diversity of each strategy's first batch",
    "fig5": "The base model's score on each strategy's first batch",
    "fig6": "Learning curves of all datasets",
    "fig7": "Learning curves with Oracle",
}


@dataclass
class Contents:
    """What has been drawn, by name."""

    pictures: dict[str, bytes] = field(default_factory=dict)  # PNG
    numbers: dict[str, bytes] = field(default_factory=dict)  # each picture's CSV
    tables: dict[str, PrintedTable] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)  # and why


def report(results: Results, contents: Contents) -> bytes:
    by_dataset = answer(results, verdict_cells(results))
    overall = overall_answer(results, overall_verdicts(results)) if len(results.datasets) > 1 else None
    replication = _is_replication(results)
    claims = [(number, *judged) for number, judged in enumerate(judge_claims(results), 1)]
    page = (
        templates()
        .get_template("page.html")
        .render(
            results=results,
            study=results.study,
            datasets={dataset.name: dataset for dataset in results.by_task},
            lead=overall or by_dataset,
            overall=overall,
            answer=by_dataset,
            outcomes=outcomes(results).to_dict("records"),
            cautions=cautions(results),
            replication=replication,
            claims=[each for each in claims if replication or _fully_tested(each[2])],
            contents=contents,
            alt_texts=ALT_TEXTS,
            left_out=_left_out(results, contents),
            deviations=deviations(results.study) if results.study else None,
            contributions=contributions(results),
            reproductions=reproductions(results),
            hashes=_hashes(results),
        )
    )
    return page.encode()


def samples_page(results: Results) -> bytes | None:
    """These quote the datasets, so they stay out of the report, which is passed on."""
    if not (samples := read_samples(Layout(results.out))):
        return None
    datasets = {dataset.name: dataset for dataset in results.datasets}
    template = templates().get_template("samples.html")
    return template.render(results=results, datasets=datasets, samples=samples).encode()


def templates(package: str = __package__) -> Environment:
    """Another package's pages can include our head and style sheet."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package, "."), PackageLoader(__package__, ".")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        base64=lambda content: base64.b64encode(content).decode(),
        signed=lambda value: "" if math.isnan(value) else f"{value + 0.0:+,.3f}".replace("-", "−"),
        p_value=lambda p: "" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}",
        strategy=strategy_title,
        show=show,
        whole=lambda value: "" if pd.isna(value) else f"{value:,}",
    )
    return environment


def _left_out(results: Results, contents: Contents) -> dict[str, str]:
    """The paper's figures that the page does not show, each with the end of a sentence that says why."""
    reasons = {name: f"is not drawn: {why}" for name, why in contents.missing.items()}
    if "fig2" in contents.numbers and contents.numbers["fig2"] == contents.numbers.get("fig6"):
        reasons["fig2"] = "would repeat Figure 6"
    if not results.oracles:
        reasons["fig7"] = "adds Oracle, which is not part of this study"
    return reasons


def _is_replication(results: Results) -> bool:
    """A researcher may well test other strategies on one of the paper's datasets."""
    return set(PAPER_FOUR) <= set(results.strategies) and any(
        PAPER_TASKS.get(dataset.name) == dataset.task for dataset in results.datasets
    )


def _fully_tested(finding: Finding) -> bool:
    return bool(finding.evidence) and all(row.repetitions for row in finding.evidence)


def _hashes(results: Results) -> dict[str, str]:
    folder = Layout(results.out).results
    paths = sorted(path for path in (*folder.glob("*.csv"), *folder.glob("*.json")) if path.name[0] != ".")
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
