"""What the commands share: output in which users' text stays text, and argument types."""

import json
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from feedline import UsageError
from feedline._endpoints import check_endpoint

from ..sizes import parse_size
from ..terminal import printable


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def say_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def console() -> Console:
    plain = Console(markup=False, emoji=False, highlight=False)
    # A pipe has no width, so nothing is folded to fit one.
    return plain if plain.is_terminal else Console(markup=False, emoji=False, highlight=False, width=10_000)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        made.add_column(header, overflow="fold")
    for row in rows:
        made.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else printable(str(cell))) for cell in row))
    return made


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def start_logging(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s feedline %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=level, handlers=[handler])


class Size(click.ParamType):
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            size = parse_size(str(value))
        except ValueError as error:
            self.fail(str(error))
        return size if 0 < size <= 2**40 else self.fail("it must be from 1 byte to 1 TiB")


class Endpoint(click.ParamType):
    name = "endpoint"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return check_endpoint(value)
        except UsageError as error:
            self.fail(str(error))
