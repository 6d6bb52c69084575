"""feedline pack."""

import functools
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from feedline import DatasetError
from feedline._op_base import MAX_SIDE

from ..progress import progress_bar
from ..sizes import human_bytes
from ..store.foreign.options import Reading
from .console import say
from .options import PATH, Size, max_pixels_option, reading_options, workers_option

if TYPE_CHECKING:
    from ..pack.source import Source

_COMMON = [
    click.option(
        "--resize", type=click.IntRange(1, MAX_SIDE), metavar="N", help="Make each short side N pixels."
    ),
    click.option("--pad", is_flag=True, help="Pad to a square with black; with --resize, fit into N x N."),
    click.option("--quality", type=click.IntRange(1, 100), help="Re-encode as JPEG of this quality."),
    click.option("--raw", is_flag=True, help="Store pixels, which need no decoding: for small images."),
    click.option("--shuffle", is_flag=True, help="Store the records in a random order."),
    click.option("--seed", type=int, default=0, show_default=True, help="The seed of --shuffle."),
    click.option(
        "--on-error",
        type=click.Choice(["raise", "skip"]),
        default="raise",
        help="Stop at a bad record (the default), or leave it out and list it.",
    ),
    workers_option,
    click.option(
        "--shard-size", type=Size(), default="1GiB", show_default=True, help="Size of each LMDB file."
    ),
    max_pixels_option,
]
_classes_from = click.option(
    "--classes-from", type=PATH, metavar="DATASET", help="Number classes as it does."
)


def packs(read_source: Callable[..., "Source"]) -> Callable:
    """Makes a command, with OUT and the common flags, from a function that returns the source."""

    @functools.wraps(read_source)
    def command(out: Path, on_error: str, shuffle: bool, seed: int, **arguments: Any) -> None:
        from ..pack.images import ImageOptions
        from ..pack.packing import PackOptions
        from ..pack.reencoding import Changes
        from ..store.staging import refuse_existing

        changes = Changes(*map(arguments.pop, ("resize", "pad", "quality", "raw")))
        if changes.raw and changes.quality:
            raise click.UsageError("--raw stores pixels, so --quality has no meaning beside it")
        images = ImageOptions(arguments.pop("max_pixels"), changes)
        sizes = arguments.pop("workers"), arguments.pop("shard_size")
        refuse_existing(out)
        _run(
            read_source(**arguments),
            out,
            PackOptions(images, on_error == "skip", *sizes, seed if shuffle else None),
        )

    for option in reversed([click.argument("out", type=PATH), *_COMMON]):
        option(command)
    return command


def _run(source: "Source", out: Path, options: Any) -> None:
    from ..pack import packing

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
    sequences = f" as {packed.sequences:,} sequence(s)" if packed.sequences else ""
    left_out = f"; {len(skipped):,} skipped" if skipped else ""
    say(f"packed {packed.records:,} records{classes}{sequences} into {out} ({size}){left_out}")
    say("fields: " + ", ".join(f"{field.name} ({field.describe()})" for field in packed.fields))


def _classes_of(dataset: Path | None) -> list[str] | None:
    from ..store.opening import open_store

    if dataset is None:
        return None
    if not (classes := open_store(dataset).manifest.classes):
        raise DatasetError(
            f"{dataset} has no class names; integer labels keep their values without --classes-from"
        )
    return classes


@click.group()
def pack() -> None:
    """Turn your data into a dataset. OUT must not exist yet."""


@pack.command()
@click.argument("src", type=PATH)
@_classes_from
@packs
def folder(src: Path, classes_from: Path | None) -> "Source":
    """Pack the images under SRC, with a class for each subfolder."""
    from ..pack.folder import read_folder

    return read_folder(src, _classes_of(classes_from))


@pack.command("list")
@click.argument("files", metavar="FILE...", type=PATH, nargs=-1, required=True)
@click.option("--root", type=PATH, help="The folder that paths start from.  [default: each list's own]")
@click.option("--columns", metavar="A,B,...", help="Names for the columns; _ leaves one out.")
@click.option("--path", metavar="TEMPLATE", help="The path's column, or a template such as '{dir}/{file}'.")
@click.option("--label", metavar="A,B,...", help="The label's column, or several.")
@click.option(
    "--label-type",
    type=click.Choice(["auto", "int", "float", "class", "text"]),
    default="auto",
    help="By default numbers keep their values, and anything else is a class name.",
)
@click.option("--label-separator", metavar="TEXT", help="What separates several labels in one cell.")
@click.option("--encoding", default="utf-8-sig", help="The lists' encoding.  [default: UTF-8]")
@_classes_from
@packs
def list_(files: tuple[Path, ...], classes_from: Path | None, **options: Any) -> "Source":
    """Pack the images that lists name: `path label` lines, MXNet's .lst, CSV, TSV or JSON Lines."""
    from ..pack.lists.listing import ListOptions, read_lists

    return read_lists(files, ListOptions(**options), _classes_of(classes_from))


@pack.command()
@click.argument("src", type=PATH)
@_classes_from
@packs
def frames(src: Path, classes_from: Path | None) -> "Source":
    """Pack each folder of images under SRC as a sequence: SRC/[class/]sequence/frame."""
    from ..pack.frames import read_frames

    return read_frames(src, _classes_of(classes_from))


@pack.command()
@click.argument("file", type=PATH)
@click.option("--data", metavar="NAME", help="The array to pack, where FILE has several.")
@click.option("--labels", metavar="NAME|FILE[:NAME]|none", help="One label for each row, or for each k rows.")
@click.option(
    "--axes",
    type=click.Choice(["nhw", "nhwc", "nchw", "plain"], case_sensitive=False),
    help="The axes of uint8 images, or plain to keep them as an array.  [default: from the shape]",
)
@_classes_from
@packs
def arrays(file: Path, classes_from: Path | None, **options: Any) -> "Source":
    """Pack the rows of an array in a .npy, .npz or HDF5 file."""
    from ..pack.arrays.labelled import read_arrays

    return read_arrays(file, classes=_classes_of(classes_from), **options)


@pack.command()
@click.argument("file", type=PATH)
@click.option(
    "--groups", required=True, metavar="PATTERN", help="A regular expression for each level: '/training/.*'."
)
@click.option(
    "--fields", required=True, metavar="A,B,...", help="The arrays of each group; NAME=A renames one."
)
@packs
def hdf5(file: Path, groups: str, fields: str) -> "Source":
    """Pack each matching group of an HDF5 file as a sequence of aligned rows."""
    from ..pack.arrays.groups import read_groups

    return read_groups(file, groups, fields)


@pack.command("lmdb")
@click.argument("src", type=PATH)
@reading_options
@packs
def lmdb_(src: Path, reading: Reading) -> "Source":
    """Repack an LMDB database of any known layout, or a dataset."""
    from ..pack.repack import read_store

    return read_store(src, reading)
