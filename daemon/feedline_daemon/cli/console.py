"""Output in which users' text stays text."""

import json
import logging
import os
from collections.abc import Iterable, Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from feedline_daemon.common.terminal import printable

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def say_json(value: object, *, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent))


def console() -> Console:
    plain = Console(markup=False, emoji=False, highlight=False)
    # A pipe has no width, so nothing is folded to fit one.
    return plain if plain.is_terminal else Console(markup=False, emoji=False, highlight=False, width=10_000)


def shorten(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 2 else f"{len(names):,}, from {names[0]} to {names[-1]}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        made.add_column(header, overflow="fold")
    for row in rows:
        made.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else printable(str(cell))) for cell in row))
    return made


class _Lines(logging.Formatter):
    """journald keeps the time itself, and reads a line's priority from its start."""

    def __init__(self, *, journal: bool) -> None:
        super().__init__(
            "%(message)s" if journal else "%(asctime)s feedline %(levelname)s %(message)s", "%F %T"
        )
        self._journal = journal

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        priority = f"<{_PRIORITIES.get(record.levelno, 3)}>" if self._journal else ""
        return "\n".join(priority + printable(line) for line in super().format(record).split("\n"))


def start_logging(level: int) -> None:
    handler, stream = logging.StreamHandler(), os.fstat(2)
    handler.setFormatter(
        _Lines(journal=os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}")
    )
    logging.basicConfig(level=level, handlers=[handler])
