"""feedline status."""

from typing import Any

import click
from rich.console import Group
from rich.text import Text

import feedline

from ..terminal import printable
from .console import console, say_json, table
from .options import Endpoint, json_flag


def _render(report: dict[str, Any]) -> Group:
    def section(name: str) -> Any:
        rows = report[name]
        return table(
            [key.replace("_", " ") for key in rows[0]], [list(map(str, row.values())) for row in rows]
        )

    title = f"feedline {report['version']}, pid {report['pid']}, on {', '.join(report['endpoints'])}"
    sections = [
        part
        for name in ("datasets", "streams", "workers")
        if report[name]
        for part in ("", name.title(), section(name))
    ]
    advice = [Text(printable(f"note: {line}")) for line in report["advice"]]
    return Group(Text(printable(title)), *sections, *advice)


@click.command()
@click.option("--endpoint", type=Endpoint(), help="The daemon to ask.  [default: as for clients]")
@json_flag
@click.option(
    "--timeout", type=click.FloatRange(0.1), default=5.0, show_default=True, help="Seconds to wait."
)
def status(endpoint: str | None, as_json: bool, timeout: float) -> None:
    """Show a daemon's datasets, streams and workers."""
    report = feedline.connect(endpoint, timeout=timeout).status()
    if as_json:
        say_json(report)
    else:
        console().print(_render(report))
