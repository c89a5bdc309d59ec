"""Failures that the user can fix. The command line prints them without a traceback."""


class DataError(Exception):
    """A file or dataset cannot be used; the message names it and the cause."""


class DownloadFailedError(DataError):
    """An upstream file could not be fetched, or is wrong. The other datasets can still run."""
