"""How far the pixels of draft=True are from the exact ones, on the photos of a folder."""

from pathlib import Path

import click
import cv2
import numpy as np

from feedline import ops
from feedline_daemon import run_transform

from . import corpus, derived

_MOST_PHOTOS, _LARGE_PHOTOS, _CROPS_OF_LARGE = 250, 8, 4
_FILTERS = ("bilinear", "bicubic", "lanczos", "hamming", "box")


def _row(name: str, jpegs: list[bytes], size: int, interpolation: str = "bilinear") -> str:
    """Over the samples that became drafts."""
    transform, errors = [ops.RandomResizedCrop(size, interpolation=interpolation)], []
    for index, jpeg in enumerate(jpegs):
        draft, exact = (
            run_transform(transform, jpeg, index=index, draft=on)["image"] for on in (True, False)
        )
        if (error := draft.astype(np.int16) - exact).any():
            errors.append(error)
    cells = [name, str(size), f'`"{interpolation}"`', f"{len(errors)} of {len(jpegs)}"]
    if errors:
        distances = np.abs(errors)
        cells += [f"{distances.mean():.1f}", f"{distances.mean(axis=(1, 2, 3)).max():.1f}"]
        cells += [f"{each:.0f}" for each in np.percentile(distances, [99, 99.9, 100])]
        cells += [f"{np.mean(errors):+.2f}"]
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    photos, random = corpus.find_photos(folder, _MOST_PHOTOS), np.random.default_rng(0)
    height, width, jpegs = derived.LARGE_HEIGHT, derived.LARGE_WIDTH, [photo.read_bytes() for photo in photos]
    large = {
        "enlarged to 12 MP": (
            cv2.resize(derived.decode(photo), (width, height), interpolation=cv2.INTER_CUBIC)
            for photo in corpus.find_photos(folder, _LARGE_PHOTOS)
        ),
        "mosaics of 12 MP": (derived.mosaic(photos, height, width, random) for _ in range(_LARGE_PHOTOS)),
    }
    click.echo("| Photos | To | Filter | Drafts | Mean | Worst image's mean | 99% | 99.9% | Most | Bias |")
    click.echo("|---" * 10 + "|")
    for name, images in large.items():
        click.echo(
            _row(name, [derived.encode(each, derived.QUALITY) for each in images] * _CROPS_OF_LARGE, 224)
        )
    click.echo(_row("as they are", jpegs, 224))
    for interpolation in _FILTERS:
        click.echo(_row("as they are", jpegs, 64, interpolation))
