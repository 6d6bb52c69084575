"""feedline pack captions."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .options import DATASET, PATH
from .pack import packs

if TYPE_CHECKING:
    from feedline_daemon.pack.source import Source


@click.command()
@click.argument("files", metavar="FILE...", type=PATH, nargs=-1, required=True)
@click.option("--root", type=PATH, help="The folder that paths start from.  [default: each file's own]")
@click.option(
    "--split",
    "splits",
    metavar="NAME",
    multiple=True,
    help="The split of COCO files: once, or once for each.  [default: from the file's name, else train]",
)
@click.option(
    "--min-count",
    type=click.IntRange(1),
    metavar="N",
    help="Rarer words become <unk>.  [default: 5; 1 for the prepared form]",
)
@click.option("--max-length", type=click.IntRange(1), metavar="N", help="Cut each caption to N words.")
@click.option(
    "--vocabulary-splits", metavar="A,B,...", help="The splits whose words count.  [default: train,restval]"
)
@click.option("--vocabulary-from", type=DATASET, metavar="DATASET", help="Number words as it does.")
@click.option("--labels", type=PATH, metavar="HDF5", help="The prepared form's file of word ids.")
@click.option("--images", type=PATH, metavar="HDF5", help="The prepared form's file of pixels.")
@packs
def captions(files: tuple[Path, ...], **options: Any) -> "Source":
    """Pack images with captions: COCO JSON, Karpathy splits, or prepared JSON with HDF5."""
    from feedline_daemon.pack.captions.reading import CaptionOptions, read_captions

    return read_captions(files, CaptionOptions(**options))
