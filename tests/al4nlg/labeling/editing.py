"""Making a sheet of the rows that a test chooses, and editing its columns."""

from al4nlg import Picks
from tests.support.table_files import load, save


def write_sheet(session, path, examples, scores):
    """Let `select` write these unlabeled examples, in this order."""

    def chosen(state, n):
        return Picks([state.unlabeled.index(session.task.prompt(example)) for example in examples], scores)

    session.select(len(examples), chosen, output=path)
    return path


def cells(path, title):
    header, *rows = load(path)
    return [row[header.index(title)] for row in rows]


def without(path, *titles):
    rows = load(path)
    kept = [at for at, title in enumerate(rows[0]) if title not in titles]
    return save(path, [[row[at] for at in kept] for row in rows])
