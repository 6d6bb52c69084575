"""Arguments and flags that several commands take."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from feedline import UsageError
from feedline._endpoints import check_endpoint
from feedline._local import MAX_WORKERS

from ..imaging.limits import DEFAULT_MAX_PIXELS
from ..sizes import parse_size
from ..store.foreign.options import LAYOUTS, PIXEL_ORDERS, Reading

PATH = click.Path(path_type=Path)
WORKERS = click.IntRange(1, MAX_WORKERS)

# How to read somebody else's LMDB: each option's type and help.
READING: dict[str, tuple[click.ParamType, str]] = {
    "layout": (click.Choice(LAYOUTS, case_sensitive=False), "The database's layout, if not as recognised."),
    "pixel_order": (click.Choice(PIXEL_ORDERS, case_sensitive=False), "The order of a raw Datum's pixels."),
    "resolution": (click.IntRange(1, 2**31), "Which of a StyleGAN2 database's resolutions to take."),
}

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
workers_option = click.option("--workers", type=WORKERS, help="Processes to use.  [default: one a core]")
max_pixels_option = click.option(
    "--max-pixels",
    type=click.IntRange(1, 2**40),
    default=DEFAULT_MAX_PIXELS,
    show_default=True,
    help="A larger image is a bad one.",
)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def reading_options(command: Callable) -> Callable:
    """Adds the flags of READING, which reach the command as one argument, `reading`."""

    @functools.wraps(command)
    def gathered(**arguments: Any) -> Any:
        reading = Reading(**{name: arguments.pop(name) for name in READING})
        return command(reading=reading, **arguments)

    for name, (kind, text) in reversed(READING.items()):
        click.option(flag_of(name), type=kind, help=text)(gathered)
    return gathered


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
