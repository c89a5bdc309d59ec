"""DebateSum (Roush and Balaji, 2020): from a card's evidence extract to its argument."""

from collections.abc import Iterator, Sequence

from data_prep.corpora.corpus import Corpus, hub_file
from data_prep.corpora.rows import CorpusRow, Tally, parsed, plain_example
from data_prep.errors import DataError
from data_prep.files import CsvRow, Member, csv_rows
from data_prep.hashing import wording
from data_prep.tasks import TASKS

_CELL_LIMIT = 2**31 - 1  # a cell can hold a whole article


def read(members: Sequence[Member], tally: Tally) -> Iterator[CorpusRow]:
    for member in members:
        yield from _cards(member, tally)


def _cards(member: Member, tally: Tally) -> Iterator[CorpusRow]:
    lines = (line.replace("\0", "").replace("\r\n", "\n") for line in member.text_lines())
    rows = (
        (row.start, row) for row in csv_rows(lines, _CELL_LIMIT, strict=True) if row.fault or any(row.cells)
    )
    line, first = next(rows, (1, None))
    header = [name.strip().lower() for name in first.cells] if first else []
    if not {"extract", "abstract"} <= set(header):
        found = ", ".join(header)[:200] or "nothing"
        raise DataError(
            f"{member}, line {line}: expected comma-separated columns Extract and Abstract, but found {found}"
        )

    def card(row: CsvRow) -> CorpusRow:
        if len(row.cells) != len(header):
            raise ValueError(
                f"this is not valid CSV: {row.fault}" if row.fault else f"found {len(row.cells)}"
            )
        fields = dict(zip(header, row.cells, strict=True))
        # Debaters cut different extracts from one piece of evidence.
        document = fields.get("full-document", "").strip()
        return CorpusRow(
            plain_example(fields["extract"], fields["abstract"]), wording(document) if document else None
        )

    return parsed(member, rows, card, tally, expected=f"{len(header)} fields")


CORPORA = [
    Corpus(
        "debatesum",
        "DebateSum",
        TASKS["summarization"],
        licence="MIT",
        unit="cards",
        paper_count="around 187K",
        releases=(hub_file("Hellisotherpeople/DebateSum", "DebateSumV3.csv"),),
        rows=240_566,
        read=read,
        download_mb=1200,
        prepared_mb=300,
        sentences=(20, 2),
    )
]
