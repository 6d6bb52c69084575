"""Output in which users' text stays text."""

import json
from collections.abc import Iterable, Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from feedline_daemon.common.terminal import printable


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
