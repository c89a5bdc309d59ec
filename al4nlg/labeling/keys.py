"""The columns and marks that a sheet may hold beside the pool's columns, the score and the target.

A sheet has these columns only when it needs them, and a sheet without them is read as it always was.
"""

from data_prep.hashing import short_hash
from data_prep.tables.cells import unspell

SELECTED_BY = "selected_by"  # a strategy's name, or HOLDOUT
DRAFT = "draft"
DRAFT_BESIDE_THE_POOLS = "draft (model)"  # its name if the pool has a column "draft" of its own
DRAFT_CHECK = "draft_check"  # a hash of the draft as it was written, which shows whether it was edited

HOLDOUT = "holdout"
UNUSABLE = "unusable"  # typed in place of a label
UNIFORM = ("", "random", "random_again", HOLDOUT)  # rows that were selected in these ways are a fair sample


def draft_check(draft: str) -> str:
    """It ignores what saving can change. The prefix is its version, and keeps it from looking numeric."""
    words = "".join(filter(str.isprintable, "".join(unspell(draft).split())))
    return "v1-" + short_hash(words.lstrip("'"))[:8]


def means_unusable(label: str) -> bool:
    return label.casefold().strip("[]()<>#") == UNUSABLE
