"""A table as Markdown and as LaTeX. Whatever its cells hold stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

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
LONGEST_WORD = 13


@dataclass(frozen=True)
class Column:
    title: str
    share: float  # of the line's width, in LaTeX
    numeric: bool = False


@dataclass(frozen=True)
class Table:
    name: str  # such as "Table 1"; LaTeX numbers tables itself
    caption: str  # one line
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]


def markdown(table: Table) -> str:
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


def latex(table: Table) -> str:
    def row(cells: Sequence[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    layout = (
        rf"  >{{\ragged{'left' if column.numeric else 'right'}\arraybackslash}}"
        rf"p{{\dimexpr {column.share}\linewidth-2\tabcolsep}}"
        for column in table.columns
    )
    lines = [
        r"% Needs \usepackage{array,booktabs} and \usepackage[T1]{fontenc}.",
        r"\begin{table*}",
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
    return "\n".join(lines) + "\n"


def _markdown_text(text: str) -> str:
    return "<br>".join(re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text).splitlines())


def _latex_text(text: str) -> str:
    lines = (" ".join(map(_latex_word, line.split())) for line in text.splitlines())
    return r"\par ".join(line for line in lines if line)


def _latex_word(word: str) -> str:
    """Paths and identifiers may break after punctuation, and anywhere if they have none."""
    pattern = rf"[^/_.:-]{{0,{LONGEST_WORD - 1}}}."
    pieces = re.findall(pattern, word) if len(word) > LONGEST_WORD else [word]
    return r"\allowbreak{}".join(piece.translate(str.maketrans(LATEX_ESCAPES)) for piece in pieces)
