"""feedline cache and index: the commands that list, clear and fill the cache."""

import contextlib
import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from feedline import DatasetError, UsageError
from feedline.protocol.urls import as_url
from feedline_daemon.common.sizes import human_bytes
from feedline_daemon.store.sources.options import SourceOptions

from .console import console, say, say_json, table
from .options import DATASET, json_flag, max_pixels_option, source_flags, workers_option

if TYPE_CHECKING:
    from feedline_daemon.store.in_place.cache_entries import CacheEntry


@click.group(invoke_without_command=True)
@json_flag
@click.pass_context
def cache(context: click.Context, as_json: bool) -> None:
    """List what the cache holds for sources that are served in place, and of object stores."""
    from feedline_daemon.store.in_place.cache import cache_directory
    from feedline_daemon.store.in_place.cache_entries import cache_entries
    from feedline_daemon.store.in_place.eviction import cache_limit

    if context.invoked_subcommand:
        if as_json:
            raise click.UsageError("--json is for the list alone")
        return
    directory, limit = cache_directory(), cache_limit()
    entries = [(entry, entry.is_in_use()) for entry in reversed(cache_entries(directory))]
    size = sum(entry.size for entry, _ in entries)
    if as_json:
        sources = [
            {
                "id": entry.folder.name,
                "source": entry.source,
                "bytes": entry.size,
                "last_use": entry.last_use,
                "in_use": in_use,
            }
            for entry, in_use in entries
        ]
        say_json({"directory": str(directory), "bytes": size, "limit": limit, "sources": sources})
        return
    rows = [
        (
            entry.source or "(not recorded)",
            human_bytes(entry.size),
            f"{datetime.fromtimestamp(entry.last_use):%F %R}",
            "yes" if in_use else "no",
            entry.folder.name,
        )
        for entry, in_use in entries
    ]
    if rows:
        console().print(table(("source", "size", "last use", "in use", "id"), rows))
    say(f"{human_bytes(size)} of at most {human_bytes(limit)}, in {directory}")


def _entry_of(source: str, entries: "list[CacheEntry]") -> "CacheEntry":
    """By its id or URL, or by a path that leads to it or once did."""
    from feedline_daemon.store.in_place.cache_entries import folder_name
    from feedline_daemon.store.sources.registry import find_source

    path = (url := as_url(source)) or os.path.realpath(source)
    paths = [path, os.path.join(path, "data.mdb")]
    with contextlib.suppress(DatasetError, OSError):
        if not url and not any(entry.source in paths or entry.folder.name == source for entry in entries):
            paths.append(str(find_source(Path(source))[1].path))
    names = {source, *(folder_name(os.fsencode(each)) for each in paths)}
    if found := next((entry for entry in entries if entry.folder.name in names), None):
        return found
    raise UsageError(f"the cache holds nothing for {source}; `feedline cache` lists what it does hold")


@cache.command()
@click.argument("sources", nargs=-1, metavar="[PATH|URL|ID]...")
def clear(sources: tuple[str, ...]) -> None:
    """Remove what the cache holds for these sources, or for all. What is in use stays."""
    from feedline_daemon.store.in_place.cache import cache_directory
    from feedline_daemon.store.in_place.cache_entries import cache_entries

    entries = cache_entries(cache_directory())
    chosen = {entry.folder: entry for entry in [_entry_of(source, entries) for source in sources] or entries}
    removed, has_failed = [], False
    for entry in chosen.values():
        name = entry.source or entry.folder.name
        try:
            if entry.remove():
                removed.append(entry.size)
            else:
                say(f"kept {name}: it is in use", err=True)
                has_failed |= bool(sources)
        except OSError as error:
            say(f"cannot remove {name} from {entry.folder}: {error.strerror}", err=True)
            has_failed = True
    say(f"removed what was cached of {len(removed):,} source(s), {human_bytes(sum(removed))}")
    if has_failed:
        raise SystemExit(1)


@click.command()
@click.argument("path", type=DATASET)
@workers_option
@max_pixels_option
@source_flags
def index(path: Path | str, workers: int | None, max_pixels: int, source_options: SourceOptions) -> None:
    """Fill the cache with a source's indexes now, which its first epoch would do otherwise."""
    from feedline_daemon.pack import seek_index
    from feedline_daemon.store.opening import open_store

    store = open_store(path, source_options)
    totals = seek_index.build(store, workers=workers, max_pixels=max_pixels)
    say(
        f"{store.manifest.records:,} records are indexed, and {totals.images:,} images have a seek index "
        f"({human_bytes(totals.bytes)}), in {store.cache_folder or path}"
    )
