"""Sheets whose rows a test chooses."""

from al4nlg import Picks


def write_sheet(session, path, examples, scores):
    """Let `select` write these unlabeled examples, in this order."""

    def chosen(state, n):
        return Picks([state.unlabeled.index(session.task.prompt(example)) for example in examples], scores)

    session.select(len(examples), chosen, output=path)
    return path
