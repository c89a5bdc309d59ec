"""Failures that the user can fix. The command line prints them without a traceback."""


class StudyError(Exception):
    """The work cannot go on; the message names the cause."""


class SettingsError(StudyError):
    """A setting is invalid, or differs from the one that a folder's records were made with."""


class PoolExhaustedError(StudyError):
    """More examples were asked for than the pool has."""


class StrategyError(StudyError):
    """A strategy cannot be loaded, failed, or returned something other than a batch."""


class ModelError(StudyError):
    """A model cannot be loaded or run, or gave numbers that are not finite."""


class ResultsError(StudyError):
    """A run's tables cannot be read or drawn."""


class MissingResultsError(ResultsError):
    """What an output is made from is not there, though other outputs may be possible."""
