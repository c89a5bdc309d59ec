"""A table as Markdown, as LaTeX and as CSV. Whatever its cells hold stays text."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from data_prep.tables.cells import protect
from paper_figures.names import code_point

LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # Braces keep these from forming ligatures, or an argument of the line break before them.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\textquotedbl{}",
    "-": "-{}",
}
LATEX_MATH = {
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "≈": "approx",
    "∞": "infty",
    "∈": "in",
    "⇒": "Rightarrow",
    "↔": "leftrightarrow",
    "β": "beta",
    "δ": "delta",
    "λ": "lambda",
    "μ": "mu",
    "π": "pi",
    "Δ": "Delta",
    "Σ": "Sigma",
    "\N{GREEK SMALL LETTER ALPHA}": "alpha",
}
LONGEST_WORD = 13


@dataclass(frozen=True)
class Column:
    title: str
    share: float  # of the line's width, in LaTeX
    numeric: bool = False


@dataclass(frozen=True)
class PrintedTable:
    name: str  # such as "Table 1"; LaTeX numbers tables itself
    caption: str  # one line
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]


def markdown(table: PrintedTable) -> str:
    def row(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    lines = [
        f"**{table.name}.** {_markdown_text(table.caption)}",
        "",
        row([column.title for column in table.columns]),
        f"|{'|'.join('--:' if column.numeric else '---' for column in table.columns)}|",
        *map(row, table.rows),
    ]
    return "\n".join(lines) + "\n"


def latex(table: PrintedTable) -> str:
    def row(cells: Sequence[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    layout = (
        rf"  >{{\ragged{'left' if column.numeric else 'right'}\arraybackslash}}"
        rf"p{{\dimexpr {column.share}\linewidth-2\tabcolsep}}"
        for column in table.columns
    )
    lines = [
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        r"\begin{tabular}{",
        *layout,
        "}",
        r"\toprule",
        row([column.title for column in table.columns]),
        r"\midrule",
        "\n\\addlinespace\n".join(map(row, table.rows)),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{_latex_text(table.caption)}}}",
        r"\end{table*}",
    ]
    opening = [r"% Needs \usepackage{array,booktabs} and \usepackage[T1]{fontenc}.", r"\begin{table*}"]
    beyond_ascii = sorted({character for line in lines for character in line if not character.isascii()})
    return "\n".join([*opening, *map(_latex_stand_in, beyond_ascii), *lines]) + "\n"


def _latex_stand_in(character: str) -> str:
    """pdfLaTeX stops at a character that the document has not set up. This defines only such a one."""
    shown = rf"\ensuremath{{\{LATEX_MATH[character]}}}" if character in LATEX_MATH else _spelled(character)
    name = rf"u8:\detokenize{{{character}}}\endcsname"
    return rf"\ifcsname {name}\else\expandafter\def\csname {name}{{{shown}}}\fi"


def _spelled(character: str) -> str:
    return rf"\allowbreak{{}}{{[}}{code_point(character)}{{]}}"


def to_csv(table: pd.DataFrame) -> bytes:
    """The same bytes on every machine."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(table.columns)
    writer.writerows(map(_csv_cell, row) for row in table.itertuples(index=False))
    return buffer.getvalue().encode()


def _csv_cell(value: object) -> str:
    if isinstance(value, str):
        return protect(value.replace("\0", ""))  # Python 3.10's csv refuses NUL
    if isinstance(value, float):
        # Rounding twice keeps the last bits, in which library versions differ, from deciding a tie.
        return "" if math.isnan(value) else f"{float(f'{value:.12g}') + 0.0:.8g}"
    return "" if value is None or value is pd.NA else str(value)


def _markdown_text(text: str) -> str:
    return "<br>".join(re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text).splitlines())


def _latex_text(text: str) -> str:
    lines = (" ".join(map(_latex_word, line.split())) for line in text.splitlines())
    return r"\par ".join(line for line in lines if line)


def _latex_word(word: str) -> str:
    """Paths and identifiers may break after punctuation, and anywhere if they have none."""
    pattern = rf"[^/_.:-]{{0,{LONGEST_WORD - 1}}}."
    pieces = re.findall(pattern, word) if len(word) > LONGEST_WORD else [word]
    escaped = r"\allowbreak{}".join(piece.translate(str.maketrans(LATEX_ESCAPES)) for piece in pieces)
    return re.sub(r"[\x00-\x1f\x7f]", lambda control: _spelled(control[0]), escaped)
