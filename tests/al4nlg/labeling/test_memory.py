"""A strategy's memory lasts through a session, and is never lost in silence."""

from pathlib import Path

import pytest

from al4nlg import Session, StudyError
from tests.support.table_files import fill

TEXTS = [f"ticket {n}" for n in range(30)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def session(**options):
    return Session(TEXTS, task="summarization", **options)


def counting(state, n):
    state.memory["rounds"] = state.memory.get("rounds", 0) + 1
    return state.lowest(state.unlabeled_positions, n)


def test_remembered_positions_outlast_unusable_rows_a_later_holdout_and_labels_from_elsewhere():
    seen = []

    def mine(state, n):
        texts = [prompt.body for prompt in state.pool]
        seen.append((state.memory.setdefault("texts", texts), texts, {p.body for p in state.unlabeled}))
        return range(n)

    labeling = session()
    unusable, labeled = labeling.select(2, mine)
    labeling.label({unusable.id: "unusable", labeled.id: "x"})
    labeling.label([{"input": "from elsewhere", "target": "y"}])
    tests = labeling.select(2, mine, holdout=5)[:5]
    (first, _, _), (remembered, now, offered) = seen
    assert (remembered, now) == (first, [*first, "from elsewhere"])
    assert offered == set(TEXTS) - {row.input for row in (unusable, labeled, *tests)}


def test_a_memory_that_an_earlier_command_had_is_missed():
    session().select(2, counting, output="1.csv")
    later = session(labeled=fill(Path("1.csv"), "ab"))
    with pytest.raises(StudyError, match="counting remembers its earlier rounds"):
        later.select(2, counting, output="2.csv")
    assert not Path("2.csv").exists()
    assert len(later.select(2, "longest")) == 2


def test_a_session_goes_on_with_its_own_sheets_and_after_random_picks():
    session().select(2, holdout=2, output="0.csv")
    labeling = session(labeled=fill(Path("0.csv"), "abcd"))
    for name, strategy in (("1.csv", counting), ("2.csv", "longest"), ("3.csv", counting)):
        labeling.select(2, strategy, output=name)
        labeling.label(fill(Path(name), "ab"))
    assert len(labeling.labeled) == 8
