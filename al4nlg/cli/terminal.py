"""How messages and failures reach the user."""

import errno
import logging
import os
import sys
import warnings
from typing import Any

import click
from tqdm import tqdm

from data_prep.errors import DataError
from repro.errors import StudyError

RESUME = "Finished work is kept: run the same command again to go on."


class FriendlyGroup(click.Group):
    """Whatever the user can fix becomes one message and a non-zero exit."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo(f"\nInterrupted. {RESUME}", err=True)
            sys.exit(130)
        except (DataError, StudyError, OSError, MemoryError) as error:
            if ctx.params["debug"] or isinstance(error, BrokenPipeError):
                raise
            raise click.ClickException(_explain(error)) from error


def configure_output(*, debug: bool) -> None:
    for package in ("al4nlg", "data_prep", "paper_figures", "repro"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_AboveTheBar()], False
        logger.setLevel(logging.INFO)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if not debug:
        warnings.simplefilter("ignore")
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "true")  # unset, it warns whenever a process starts


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with tqdm.external_write_mode(sys.stderr):
            click.echo(
                ("Note: " if record.levelno >= logging.WARNING else "") + record.getMessage(), err=True
            )


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"this machine ran out of memory. Use fewer rows or --workers, or a larger machine. {RESUME}"
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full ({message}). Free some space. {RESUME}"
    return message
