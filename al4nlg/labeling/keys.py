"""What we write into a sheet so that each row, its mark and its draft are known again when it comes back.

Keys and checks are stored in users' sheets. To change how one is made, give it a new version.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from al4nlg.labeling.damage import plain
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.hashing import short_hash
from data_prep.tables.cells import as_text, unspell
from data_prep.tables.columns import row_id
from data_prep.tables.table import SCORE, Row, Table, name_key

KEY = "row_key"
KEY_BESIDE_THE_POOLS = "row_key (al4nlg)"  # its name if the pool has a column "row_key" of its own
SELECTED_BY = "selected_by"  # a strategy's name, or HOLDOUT
DRAFT = "draft"
DRAFT_BESIDE_THE_POOLS = "draft (model)"
DRAFT_CHECK = "draft_check"  # a hash of the draft as it was written, which shows whether it was edited
DRAFT_NOTE = "draft_note"  # why the draft may be incomplete
HISTORY = "label_history"  # where `write_labels` stores which earlier labels a row's label replaces
ROW_ID = "row_id"  # our id in a task, because Label Studio's exports have an `id` of their own

HOLDOUT = "holdout"
A_STRATEGY = "a strategy"  # how a row was selected, if nothing names the strategy
UNIFORM = ("", "random", "random_again", HOLDOUT)  # rows that were selected in these ways are a fair sample
UNUSABLE = "unusable"  # typed in place of a label
# We store no text of the user's under these.
RESERVED = frozenset({SCORE, SELECTED_BY, DRAFT_CHECK, DRAFT_NOTE, HISTORY, ROW_ID, UNUSABLE})

_KEY = re.compile(r"al4nlg1-([hrds])-([0-9a-f]{16})-([0-9a-f]{8})")
_KEY_OF_ANY_VERSION = re.compile(r"\s*al4nlg(\d+)-[a-z]-[0-9a-f]{16}", re.IGNORECASE)
_MARKS = {"h": HOLDOUT, "r": "", "d": "", "s": A_STRATEGY}


def text_key(example: Example) -> str:
    """What a row is known by. It follows from the text alone, so the pool may be sorted or extended."""
    return short_hash(*map(plain, example.content))


def generated_id(example: Example) -> str:
    """The id of a row whose pool has none."""
    return row_id(example.input, example.answer, example.extras)


@dataclass(frozen=True)
class RowKey:
    """The cell `al4nlg1-h-<text>-<id>`. No spreadsheet takes that for a number, a date or a formula."""

    mark: str  # "h" if held out, "r" for a random pick, "d" for one with a draft, and "s" for a strategy's
    text: str  # the `text_key` of the row as the pool had it
    id: str  # a hash of the id, which shows a key that is out of place where the text cannot

    @classmethod
    def of(cls, text: str, identifier: str, selected_by: str, *, had_draft: bool = False) -> "RowKey":
        if selected_by not in UNIFORM:
            mark = "s"
        else:
            mark = "h" if selected_by == HOLDOUT else "d" if had_draft else "r"
        return cls(mark, text, _id_check(identifier))

    @classmethod
    def read(cls, cell: str, place: str) -> "RowKey":
        if found := _KEY.fullmatch(cell.lower()):
            return cls(*found.groups())
        if (found := _KEY_OF_ANY_VERSION.match(cell)) and found[1] != "1":
            raise DataError(
                f"{place}: the row key was changed, or written by a newer al4nlg: upgrade to use it"
            )
        raise DataError(
            f"{place}: {cell[:50]!r} stands in the column of row keys, and is none. Restore the key, or else "
            "empty the cell"
        )

    @property
    def selected_by(self) -> str:
        return _MARKS[self.mark]

    @property
    def had_draft(self) -> bool:
        return self.mark == "d"

    def fits_id(self, identifier: str) -> bool:
        return self.id == _id_check(identifier)

    def __str__(self) -> str:
        return f"al4nlg1-{self.mark}-{self.text}-{self.id}"


def text_keys_in(rows: Iterable[Row]) -> set[str]:
    """Those of the row keys anywhere in these rows, so also within the tasks of Label Studio."""
    cells = (as_text(cell).lower() for row in rows for cell in row.cells.values())
    return {found[2] for cell in cells for found in _KEY.finditer(cell)}


def key_title(other_titles: Collection[str]) -> str:
    return KEY_BESIDE_THE_POOLS if KEY in map(name_key, other_titles) else KEY


def the_pools(title: str) -> str:
    """The title of a user's column beside one of ours that has its name."""
    return f"{title} (pool)"


def set_apart(title: str, reserved: Collection[str] = RESERVED) -> str:
    return the_pools(title) if name_key(title) in reserved else title


def key_column(table: Table, texts: Collection[int]) -> int | None:
    """It is known by its cells, so its title may be retyped, and a user's column may have the same one.

    `texts` are the columns of the prompt and the labels, which may hold anything.
    """
    counts = Counter(
        column
        for row in table.rows
        for column, value in row.cells.items()
        if column not in texts and isinstance(value, str) and _KEY_OF_ANY_VERSION.match(value)
    )
    return max(counts, key=counts.__getitem__, default=None)


def displaced(hashes: Mapping[str, tuple[str, str]]) -> list[str]:
    """The places that hold what another has lost. Each comes with the hash that we wrote and today's."""
    changed = {place: (written, now) for place, (written, now) in hashes.items() if written != now}
    lost = {written for written, _ in changed.values()}
    return [place for place, (_, now) in changed.items() if now in lost]


def refuse_misplaced(rows: Sequence[Row], keys: Sequence[RowKey | None], examples: Sequence[Example]) -> None:
    """Our key or id beside another text is a corrected row, unless its own text or id is elsewhere."""
    by_text, by_id, by_generated_id = {}, {}, {}
    for row, key, example in zip(rows, keys, examples, strict=True):
        if key and key.text == text_key(example):
            continue
        by_text[row.place] = key.text if key else "", text_key(example)
        by_id[row.place] = key.id if key else "", _id_check(example.id)
        by_generated_id[row.place] = example.id, generated_id(example)
    if places := displaced(by_text) or displaced(by_id) or displaced(by_generated_id):
        raise misplaced(places[0])


def misplaced(place: str) -> DataError:
    return DataError(
        f"{place}: the text belongs to another row than the id or the row key does, as happens when a column "
        "is left out of a sort. Undo the sort or, if every label stands beside its own text, delete the "
        f"columns id and {KEY}"
    )


def draft_check(draft: str) -> str:
    """It ignores what saving can change. The prefix is its version, and keeps it from looking numeric."""
    words = "".join(filter(str.isprintable, "".join(unspell(draft).split())))
    return "v1-" + short_hash(words.lstrip("'"))[:8]


def label_check(label: str) -> str:
    """For a label's history. Unlike a draft's check, it tells "a b" from "ab"."""
    return "v1-" + short_hash(plain(label))[:8]


def means_unusable(label: str) -> bool:
    return label.casefold().strip("[]()<>#") == UNUSABLE


def _id_check(identifier: str) -> str:
    return short_hash(plain(identifier))[:8]
