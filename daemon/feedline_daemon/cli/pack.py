"""feedline pack."""

import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..imaging.limits import DEFAULT_MAX_PIXELS
from ..progress import progress_bar
from ..sizes import human_bytes
from .console import Size, say

if TYPE_CHECKING:
    from ..pack.source import Source

PATH = click.Path(path_type=Path)

_COMMON = [
    click.option(
        "--on-error",
        type=click.Choice(["raise", "skip"]),
        default="raise",
        help="Stop at a bad image (the default), or leave it out and list it.",
    ),
    click.option("--workers", type=click.IntRange(1, 1024), help="Processes to use.  [default: one a core]"),
    click.option(
        "--shard-size", type=Size(), default="1GiB", show_default=True, help="Size of each LMDB file."
    ),
    click.option(
        "--max-pixels",
        type=click.IntRange(1),
        default=DEFAULT_MAX_PIXELS,
        show_default=True,
        help="A larger image is a bad one.",
    ),
]


def common_options(command: Callable) -> Callable:
    for option in reversed(_COMMON):
        command = option(command)
    return command


def run(
    source: "Source", out: Path, *, on_error: str, workers: int | None, shard_size: int, **images: Any
) -> None:
    from ..pack import packing
    from ..pack.images import ImageOptions

    options = packing.PackOptions(ImageOptions(**images), on_error == "skip", workers, shard_size)
    skipped: list[str] = []
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    for note in source.notes:
        say(f"note: {note}", err=True)
    try:
        with progress_bar("packing", source.count) as advance:
            packed = packing.pack(source, out, options, on_entry=advance, on_skip=skipped.append)
    finally:
        for fault in skipped:
            say(f"skipped {fault}", err=True)
    size = human_bytes(sum(packed.field_bytes.values()) + packed.seek_bytes)
    classes = f" in {len(packed.classes):,} classes" if packed.classes else ""
    left_out = f"; {len(skipped):,} skipped" if skipped else ""
    say(f"packed {packed.records:,} records{classes} into {out} ({size}){left_out}")


@click.group()
def pack() -> None:
    """Turn your data into a dataset. OUT must not exist yet."""


@pack.command()
@click.argument("src", type=PATH)
@click.argument("out", type=PATH)
@common_options
def folder(src: Path, out: Path, **options: Any) -> None:
    """Pack the images under SRC, with a class for each subfolder."""
    from ..pack.folder import read_folder

    run(read_folder(src), out, **options)


@pack.command("list")
@click.argument("file", type=PATH)
@click.argument("out", type=PATH)
@click.option("--root", type=PATH, help="The folder that paths start from.  [default: the list's own]")
@common_options
def list_(file: Path, out: Path, root: Path | None, **options: Any) -> None:
    """Pack the images that FILE names in `path label` lines."""
    from ..pack.lists import read_list

    run(read_list(file, root), out, **options)
