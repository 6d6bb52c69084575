"""Arguments and flags that several commands take."""

import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click

from feedline import UsageError
from feedline.protocol.endpoints import check_endpoint
from feedline.protocol.limits import MAX_WORKERS
from feedline.protocol.urls import as_url, local_path
from feedline_daemon.common.sizes import parse_size
from feedline_daemon.imaging.limits import DEFAULT_MAX_PIXELS
from feedline_daemon.store.sources.options import LAYOUTS, PIXEL_ORDERS, UNPAIRED, SourceOptions

WORKERS = click.IntRange(1, MAX_WORKERS)


class _LocalPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return super().convert(local_path(value, "it"), param, ctx)
        except UsageError as error:
            self.fail(str(error), param, ctx)


class _PathOrUrl(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return as_url(value) or super().convert(value, param, ctx)


PATH = _LocalPath(path_type=Path)
DATASET = _PathOrUrl(path_type=Path)


class _NotEmpty(click.ParamType):
    """Text. An empty one is likely from a variable that is not set."""

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value) or self.fail(f"the {self.name} is empty", param, ctx)


# The type and help of each of the SourceOptions.
SOURCE_FLAGS: dict[str, tuple[click.ParamType, str]] = {
    "layout": (click.Choice(LAYOUTS, case_sensitive=False), "The database's layout, if not as recognised."),
    "pixel_order": (click.Choice(PIXEL_ORDERS, case_sensitive=False), "The order of a raw Datum's pixels."),
    "resolution": (click.IntRange(1, 2**31), "Which of a StyleGAN2 database's resolutions to take."),
    "masks": (_NotEmpty("path"), "A folder or database with a mask for each image, under the same name."),
    "targets": (_NotEmpty("path"), "Likewise, with an image of the same size or a whole multiple."),
    "match": (_NotEmpty("form:form"), "An image's name and its partner's, if they differ: '{}x4:{}'."),
    "unpaired": (
        click.Choice(UNPAIRED),
        "Stop at an image without a partner (the default), or leave it out.",
    ),
}
PARTNER_FLAGS = ("masks", "targets", "match", "unpaired")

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


def source_flags(command: Callable, names: Collection[str] = SOURCE_FLAGS) -> Callable:
    """Adds these flags of SOURCE_FLAGS, which reach the command as one argument, `source_options`."""

    @functools.wraps(command)
    def gathered(**arguments: Any) -> Any:
        source_options = SourceOptions(**{name: arguments.pop(name) for name in names})
        return command(source_options=source_options, **arguments)

    for name in reversed(list(names)):
        kind, text = SOURCE_FLAGS[name]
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
