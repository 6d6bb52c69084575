"""The `feedline` command. Each subcommand imports its machinery when it runs, so that all start quickly."""

import io
import sys
from typing import Any

import click

from feedline import FeedlineError, __version__
from feedline_daemon.common.terminal import printable

from .bench import bench
from .cache import cache, index
from .demo import demo
from .inspect import inspect, verify
from .keygen import keygen
from .pack import pack
from .pack_captions import captions
from .serve import serve
from .shards import shards
from .status import status

pack.add_command(captions)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FeedlineError as error:
            raise click.ClickException(printable(str(error), keep="\n")) from None


@click.group(
    cls=_Commands, commands=[bench, cache, demo, index, inspect, keygen, pack, serve, shards, status, verify]
)
@click.version_option(__version__, prog_name="feedline")
def main() -> None:
    """Pack training data, and serve it as ready batches."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot spell is no error
