"""feedline status."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

import feedline
from feedline.protocol.endpoints import endpoint_list, resolve
from feedline_daemon.common.sizes import human_bytes
from feedline_daemon.common.terminal import printable

from .console import console, say_json, shorten, table
from .options import PATH, Endpoint, json_flag

Report = dict[str, Any]

_WATCH_SECONDS = 1.0
_STARTING = "the daemon is still starting"
_SECTIONS: dict[str, dict[str, Callable[[Report], object]]] = {
    "datasets": {key: lambda row, key=key: row[key] for key in ("name", "records", "layout", "path")},  # type: ignore[misc]
    "streams": {
        "dataset": lambda row: row["dataset"],
        "rank": lambda row: f"{row['rank']}/{row['world_size']}",
        "node": lambda row: f"{row['node']}/{row['nodes']} {row['partition']}",
        "shards": lambda row: "any" if row["shards"] is None else shorten(row["shards"]),
        "epoch": lambda row: row["epoch"],
        "step": lambda row: row["step"],
        "samples/s": lambda row: round(row["samples_per_second"]),
        "waiting": lambda row: f"{row['waiting']:.0%} ({row['waiting_seconds']:,.0f} s)",
        "bad": lambda row: row["bad_records"],
        "transport": lambda row: row["transport"],
    },
    "workers": {
        "role": lambda row: row["role"],
        "pid": lambda row: str(row["pid"]),
        "load": lambda row: f"{row['load']:.0%}" if row["ready"] else "starting",
        "restarts": lambda row: row["restarts"],
    },
}


def _parts(report: Report) -> Iterator[RenderableType]:
    def line(text: str, style: str = "") -> Text:
        return Text(printable(text), style)

    yield line(f"feedline {report['version']}, pid {report['pid']}, on {', '.join(report['endpoints'])}")
    yield line(report["verdict"], "bold")
    yield from (line(f"problem: {problem}", "bold red") for problem in report["problems"])
    yield from (line(f"note: {advice}") for advice in report["advice"])
    for name, columns in _SECTIONS.items():
        if report[name]:
            rows = [[cell(row) for cell in columns.values()] for row in report[name]]
            yield from ("", name.title(), table(list(columns), rows))
    sizes = {name.removesuffix("_bytes"): human_bytes(size) for name, size in report["memory"].items()}
    yield ""
    if remote := report.get("object_store"):  # a released daemon does not send it
        reads = remote["cache_hits"] + remote["cache_misses"]
        yield line(
            f"Object store: {human_bytes(remote['bytes'])} in {remote['requests']:,} requests, "
            f"{remote['retries']:,} retries; {remote['cache_hits']:,} of {reads:,} reads hit the cache"
        )
    yield line(
        "Memory: heap {heap}; batches {batch} of {batch_limit}; mapped page cache {page_cache}".format(
            **sizes
        )
    )


def _ask(feed: feedline.Feed) -> Report:
    try:
        return feed.status()
    except feedline.DaemonError as error:
        return {"healthy": False, "problems": [str(error)]}


def _ask_all(feeds: list[feedline.Feed]) -> tuple[Report, RenderableType]:
    """As JSON and for people. Several daemons are listed under `daemons`."""
    with ThreadPoolExecutor(min(len(feeds), 64)) as pool:
        reports = list(pool.map(_ask, feeds))
    parts: list[RenderableType] = []
    for report in reports:
        parts += [""] if parts else []
        parts += _parts(report) if "pid" in report else [Text(printable(report["problems"][0]), "bold red")]
    several = {"healthy": all(report["healthy"] for report in reports), "daemons": reports}
    return reports[0] if len(reports) == 1 else several, Group(*parts)


def _watch(feeds: list[feedline.Feed], as_json: bool) -> None:
    with Live(console=console(), auto_refresh=False) as live:
        while True:
            report, shown = _ask_all(feeds)
            if as_json:
                say_json(report, indent=None)
            elif live.console.is_terminal:
                live.update(shown, refresh=True)
            else:
                live.console.print(shown, "")
            time.sleep(_WATCH_SECONDS)


@click.command()
@click.option(
    "--endpoint",
    "endpoints",
    type=Endpoint(),
    multiple=True,
    help="A daemon to ask; may be repeated.  [default: as for clients]",
)
@json_flag
@click.option("--watch", is_flag=True, help="Show it anew each second, until Ctrl-C.")
@click.option(
    "--timeout", type=click.FloatRange(0.1, 3600), default=5.0, show_default=True, help="Seconds to wait."
)
@click.option("--allow-starting", is_flag=True, help="Exit with 0 also while a daemon starts or indexes.")
@click.option("--key", type=PATH, help="This client's secret key file.  [default: $FEEDLINE_KEY]")
@click.option("--server-key", help="The daemon's public key, or its file.  [default: $FEEDLINE_SERVER_KEY]")
def status(
    endpoints: tuple[str, ...], as_json: bool, watch: bool, allow_starting: bool, **connection: Any
) -> None:
    """Show what limits the trainers, and each daemon's streams and workers. Exits with 1 if one is unwell."""
    addresses = [address for endpoint in endpoint_list(endpoints or None) for address in resolve(endpoint)]
    feeds = [feedline.connect(address, **connection) for address in addresses]
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(feeds, as_json)
        return
    report, shown = _ask_all(feeds)
    if as_json:
        say_json(report)
    if "pid" not in report and "daemons" not in report:
        raise feedline.DaemonError(report["problems"][0])
    if not as_json:
        console().print(shown)
    problems = {problem for each in report.get("daemons", [report]) for problem in each["problems"]}
    raise SystemExit(not (report["healthy"] or (allow_starting and problems == {_STARTING})))
