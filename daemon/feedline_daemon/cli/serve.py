"""feedline serve."""

import logging

import click

from feedline._local import MAX_WORKERS

from ..serve.settings import DatasetSettings, Settings
from .console import Endpoint, start_logging

WORKERS = click.IntRange(1, MAX_WORKERS)


def _named_paths(arguments: tuple[str, ...]) -> dict[str, DatasetSettings]:
    datasets = {}
    for argument in arguments:
        name, _, path = argument.partition("=")
        if not name or not path:
            raise click.UsageError(f"{argument!r} is not NAME=PATH, as in train=data/train")
        if name in datasets:
            raise click.UsageError(f"the name {name!r} is given twice")
        datasets[name] = DatasetSettings(path)
    return datasets


@click.command()
@click.argument("datasets", metavar="NAME=PATH...", nargs=-1, required=True)
@click.option(
    "--endpoint", "endpoints", type=Endpoint(), multiple=True, help="Where to listen; may be repeated."
)
@click.option("--decoders", type=WORKERS, help="Decoder processes.  [default: one a core]")
@click.option("--readers", type=WORKERS, help="Reader processes.  [default: one for 8 decoders]")
def serve(
    datasets: tuple[str, ...], endpoints: tuple[str, ...], decoders: int | None, readers: int | None
) -> None:
    """Serve datasets to trainers, until SIGTERM or Ctrl-C."""
    from ..serve.supervisor import Supervisor

    start_logging(logging.INFO)
    Supervisor(Settings(_named_paths(datasets), list(endpoints), decoders, readers)).run()
