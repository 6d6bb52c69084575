"""feedline serve."""

import logging
import os
from typing import Any

import click

from ..serve.settings import DatasetSettings, Settings
from .console import start_logging
from .options import READING, WORKERS, Endpoint, flag_of, max_pixels_option


def _datasets(arguments: tuple[str, ...], reading: dict[str, tuple[str, ...]]) -> dict[str, DatasetSettings]:
    given: dict[str, dict[str, Any]] = {}
    for argument in arguments:
        name, _, path = argument.partition("=")
        if not name or not path:
            raise click.UsageError(f"{argument!r} is not NAME=PATH, as in train=data/train")
        if name in given:
            raise click.UsageError(f"the name {name!r} is given twice")
        given[name] = {"path": os.path.expanduser(path)}
    for option, values in reading.items():
        for text in values:
            name, _, value = text.rpartition("=")
            if name and name not in given:
                raise click.UsageError(
                    f"{flag_of(option)} {text}: there is no {name}=PATH on the command line"
                )
            for chosen in [name] if name else given:
                given[chosen][option] = READING[option][0].convert(value, None, None)
    return {name: DatasetSettings(**settings) for name, settings in given.items()}


def _reading_options(command: Any) -> Any:
    for name, (kind, text) in reversed(READING.items()):
        choices = f" One of {', '.join(kind.choices)}." if isinstance(kind, click.Choice) else ""
        click.option(flag_of(name), metavar="[NAME=]VALUE", multiple=True, help=text + choices)(command)
    return command


@click.command()
@click.argument("datasets", metavar="NAME=PATH...", nargs=-1, required=True)
@click.option(
    "--endpoint", "endpoints", type=Endpoint(), multiple=True, help="Where to listen; may be repeated."
)
@click.option("--decoders", type=WORKERS, help="Decoder processes.  [default: one a core]")
@click.option("--readers", type=WORKERS, help="Reader processes.  [default: one for 8 decoders]")
@max_pixels_option
@_reading_options
def serve(datasets: tuple[str, ...], endpoints: tuple[str, ...], **options: Any) -> None:
    """Serve datasets, or other people's LMDB databases, until SIGTERM or Ctrl-C."""
    from ..serve.supervisor import Supervisor

    served = _datasets(datasets, {name: options.pop(name) for name in READING})
    start_logging(logging.INFO)
    Supervisor(Settings(served, list(endpoints), **options)).run()
