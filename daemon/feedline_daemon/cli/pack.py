"""feedline pack."""

import functools
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from feedline.ops.arguments import MAX_SIDE
from feedline_daemon.common.progress import progress_bar
from feedline_daemon.common.sizes import human_bytes
from feedline_daemon.store.sources.options import SourceOptions

from .console import say
from .options import DATASET, PARTNER_FLAGS, PATH, Size, max_pixels_option, source_flags, workers_option

if TYPE_CHECKING:
    from feedline_daemon.pack.source import Source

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
    "--classes-from",
    type=DATASET,
    metavar="DATASET|FILE",
    help="Number classes as it does; a file has a name on each line.",
)


def packs(read_source: Callable[..., "Source"]) -> Callable:
    """Makes a command, with OUT and the common flags, from a function that returns the source."""

    @functools.wraps(read_source)
    def command(out: Path, on_error: str, shuffle: bool, seed: int, **arguments: Any) -> None:
        from feedline_daemon.pack.images import ImageOptions
        from feedline_daemon.pack.packing import PackOptions
        from feedline_daemon.pack.reencoding import Changes
        from feedline_daemon.store.io.partial_directory import refuse_existing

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
    from feedline_daemon.pack import classes, images, large_photos, packing

    skipped: list[str] = []
    noted: dict[str, tuple[str, int]] = {}  # for each note, its first image and how many have it

    def on_note(origin: str, note: str) -> None:
        first, count = noted.get(note, (origin, 0))
        noted[note] = first, count + 1

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    notes = source.notes + packing.change_notes(source, options.images.changes)
    for note in notes + (classes.neighbour_notes(source.classes, out) if source.classes else []):
        say(f"note: {note}", err=True)
    try:
        with progress_bar("packing", source.count) as advance:
            packed = packing.pack(
                source, out, options, on_entry=advance, on_skip=skipped.append, on_note=on_note
            )
    finally:
        for fault in skipped:
            say(f"skipped {fault}", err=True)
    for note, (first, count) in noted.items():
        if note == large_photos.LARGE_PHOTO and large_photos.are_rare(count, packed.records):
            continue
        say(f"note: {first}{f' and {count - 1:,} more' * (count > 1)}: {note}", err=True)
    size = human_bytes(sum(packed.field_bytes.values()) + packed.seek_bytes)
    if images.HAS_COPY in noted:
        size += f", of which copies and seek indexes take {human_bytes(packed.seek_bytes)}"
    in_classes = f" in {sum(map(bool, packed.classes)):,} classes" if packed.classes else ""
    sequences = f" as {packed.sequences:,} sequence(s)" if packed.sequences else ""
    left_out = f"; {len(skipped):,} skipped" if skipped else ""
    say(f"packed {packed.records:,} records{in_classes}{sequences} into {out} ({size}){left_out}")
    say("fields: " + ", ".join(f"{field.name} ({field.describe()})" for field in packed.fields))


def _classes_of(path: Path | str | None) -> list[str] | None:
    from feedline_daemon.pack.classes import read_classes

    return read_classes(path) if path else None


@click.group()
def pack() -> None:
    """Turn your data into a dataset. OUT must not exist yet."""


@pack.command()
@click.argument("src", type=PATH)
@_classes_from
@functools.partial(source_flags, names=PARTNER_FLAGS)
@packs
def folder(src: Path, classes_from: Path | str | None, source_options: SourceOptions) -> "Source":
    """Pack the images under SRC, with a class for each subfolder."""
    from feedline_daemon.pack.folder import read_folder

    return read_folder(src, _classes_of(classes_from), source_options)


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
@click.option("--missing-label", metavar="VALUE", help="The label that an empty cell stands for.")
@click.option("--keep-spaces", is_flag=True, help="Keep the spaces around a text label.")
@click.option(
    "--quotes",
    type=click.Choice(["auto", "csv", "keep"]),
    default="auto",
    help="Whether quotation marks enclose cells, as in CSV, or are text.",
)
@click.option("--encoding", default="utf-8-sig", help="The lists' encoding.  [default: UTF-8]")
@_classes_from
@packs
def list_(files: tuple[Path, ...], classes_from: Path | str | None, **options: Any) -> "Source":
    """Pack the images that lists name: `path label` lines, MXNet's .lst, CSV, TSV or JSON Lines."""
    from feedline_daemon.pack.lists.listing import ListOptions, read_lists

    return read_lists(files, ListOptions(**options), _classes_of(classes_from))


@pack.command()
@click.argument("file", metavar="JSON", type=PATH)
@click.option("--root", type=PATH, help="The folder of the images.  [default: the JSON's own]")
@packs
def coco(file: Path, root: Path | None) -> "Source":
    """Pack the images of a COCO JSON file, with their boxes, labels, masks and keypoints."""
    from feedline_daemon.pack.coco.reading import read_coco

    return read_coco(file, root)


@pack.command()
@click.argument("src", type=PATH)
@_classes_from
@packs
def frames(src: Path, classes_from: Path | str | None) -> "Source":
    """Pack each folder of images under SRC as a sequence: SRC/[class/]sequence/frame."""
    from feedline_daemon.pack.frames import read_frames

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
def arrays(file: Path, classes_from: Path | str | None, **options: Any) -> "Source":
    """Pack the rows of an array in a .npy, .npz or HDF5 file."""
    from feedline_daemon.pack.arrays.labelled import read_arrays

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
    from feedline_daemon.pack.arrays.groups import read_groups

    return read_groups(file, groups, fields)


@pack.command()
@click.argument("paths", metavar="SRC...", type=PATH, nargs=-1, required=True)
@packs
def webdataset(paths: tuple[Path, ...]) -> "Source":
    """Pack WebDataset archives, compressed or not: files, folders, globs or 'name-{000..331}.tar'."""
    from feedline_daemon.pack.webdataset import read_webdataset

    return read_webdataset(paths)


@pack.command()
@click.argument("paths", metavar="SRC...", type=PATH, nargs=-1, required=True)
@packs
def parquet(paths: tuple[Path, ...]) -> "Source":
    """Pack Parquet or Arrow files, such as Hugging Face's, with a field for each column."""
    from feedline_daemon.store.sources.arrow.files import require_pyarrow

    require_pyarrow(paths[0])
    from feedline_daemon.pack.parquet import read_tables

    return read_tables(paths)


@pack.command("lmdb")
@click.argument("src", type=DATASET)
@source_flags
@packs
def lmdb_(src: Path | str, source_options: SourceOptions) -> "Source":
    """Repack an LMDB database of any known layout, or a dataset, also from its URL."""
    from feedline_daemon.pack.repack import read_store

    return read_store(src, source_options)
