"""feedline serve."""

import logging
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource

from feedline import UsageError
from feedline.protocol.urls import as_url
from feedline_daemon.serve import config
from feedline_daemon.serve.settings import DatasetSettings, Settings

from .console import say
from .log_lines import start_logging
from .options import PATH, SOURCE_FLAGS, WORKERS, Endpoint, flag_of, max_pixels_option


def _datasets(
    arguments: tuple[str, ...], source_options: dict[str, tuple[str, ...]]
) -> dict[str, DatasetSettings]:
    given: dict[str, dict[str, Any]] = {}
    for argument in arguments:
        name, _, path = argument.partition("=")
        if as_url(argument) or not name or not path:  # as_url refuses a secret before it is quoted
            raise click.UsageError(f"{argument!r} is not NAME=PATH, as in train=data/train")
        if name in given:
            raise click.UsageError(
                f"the name {name!r} is given twice; if its path is a pattern, put it in quotes"
            )
        given[name] = {"path": as_url(path) or os.path.expanduser(path)}
    for option, values in source_options.items():
        for text in values:
            name, is_named, value = text.partition("=")
            if not is_named or ("/" in name and name not in given):  # a path may have a = too
                name, value = "", text
            if name and name not in given:
                raise click.UsageError(
                    f"{flag_of(option)} {text}: there is no {name}=PATH on the command line"
                )
            for chosen in [name] if name else given:
                given[chosen][option] = SOURCE_FLAGS[option][0].convert(value, None, None)
    return {name: DatasetSettings(**settings) for name, settings in given.items()}


def _source_flags(command: Any) -> Any:
    for name, (kind, text) in reversed(SOURCE_FLAGS.items()):
        choices = f" One of {', '.join(kind.choices)}." if isinstance(kind, click.Choice) else ""
        click.option(flag_of(name), metavar="[NAME=]VALUE", multiple=True, help=text + choices)(command)
    return command


def _check(settings: Settings) -> None:
    from feedline_daemon.serve.catalog import Catalog
    from feedline_daemon.serve.frontend.access import Access
    from feedline_daemon.transform import user_code

    access = Access.checked(settings)
    endpoints = access.endpoints
    if not settings.datasets:
        raise UsageError('there are no datasets; add [datasets] and a line such as train = "/data/train"')
    if access.key_pair and not access.allowed:
        raise UsageError("allowed_keys holds no key, so no client could connect over TCP")
    for name, served in Catalog().open(settings.datasets).items():
        say(f"dataset {name!r}: {served.manifest.records:,} records, {served.manifest.layout}")
    for name, target in settings.ops.items():
        user_code.load_registered(name, target, settings.python_path)
    metrics = " with metrics" if settings.metrics_address else ""
    say(f"the settings are sound: it would serve on {', '.join(endpoints)}{metrics}")


@click.command()
@click.argument("datasets", metavar="NAME=PATH...", nargs=-1)
@click.option("--config", "config_file", type=PATH, help="A TOML file. Arguments and flags win over it.")
@click.option("--check", is_flag=True, help="Check the settings, keys and datasets, and exit.")
@click.option(
    "--endpoint", "endpoints", type=Endpoint(), multiple=True, help="Where to listen; may be repeated."
)
@click.option("--decoders", type=WORKERS, help="Decoder processes.  [default: one a core]")
@click.option("--readers", type=WORKERS, help="Reader processes.  [default: one for 8 decoders]")
@max_pixels_option
@_source_flags
def serve(datasets: tuple[str, ...], config_file: Path | None, check: bool, **options: Any) -> None:
    """Serve packed datasets, folders, archives or LMDBs, until SIGTERM or Ctrl-C. SIGHUP reloads."""
    if not datasets and not config_file:
        raise click.UsageError("name a dataset, as in train=data/train, or pass --config")
    named = _datasets(datasets, {name: options.pop(name) for name in SOURCE_FLAGS})
    source_of = click.get_current_context().get_parameter_source
    flags = {name: value for name, value in options.items() if source_of(name) != ParameterSource.DEFAULT}

    def read_settings() -> Settings:
        settings = config.load(config_file) if config_file else Settings()
        return msgspec.structs.replace(settings, datasets=settings.datasets | named, **flags)

    if check:
        _check(read_settings())
        return
    # PID 1 ignores a signal that has no handler, and the supervisor's own come a moment later.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from feedline_daemon.serve.supervisor import Supervisor

    start_logging(logging.INFO)
    Supervisor(read_settings).run()
