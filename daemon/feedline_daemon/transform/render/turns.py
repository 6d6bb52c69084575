"""The EXIF rule, for streams, packing and inspection: which annotations fit an image, and how they turn.

Sizes are [n, 2] as (height, width). An image's is the one that it is delivered in.
"""

from typing import NamedTuple

import numpy as np

from feedline_daemon.imaging.orientation import FLIPS, TRANSPOSES

from .moves import Flip, Move, transposition
from .recording import format_size


class Match(NamedTuple):
    """The rows that fit their image, and those that fit only its other orientation."""

    fits: np.ndarray
    turned: np.ndarray
    # How many times as large as its image each is, as [n, 1].
    times: np.ndarray


def swaps_sides(orientations: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Only then does a size tell an image's two orientations apart."""
    return np.asarray(TRANSPOSES[orientations] & (sizes[:, 0] != sizes[:, 1]))


def match(role: str, sizes: np.ndarray, image_sizes: np.ndarray, may_turn: np.ndarray) -> Match:
    """A mask has its image's size, and a target a whole multiple of that."""
    times = np.ones((len(sizes), 1), np.int64)
    if role == "target":
        times = np.maximum(sizes.max(axis=1) // image_sizes.max(axis=1), 1)[:, None]
    fits = (sizes == image_sizes * times).all(axis=1)
    return Match(fits, ~fits & may_turn & (sizes == image_sizes[:, ::-1] * times).all(axis=1), times)


def misfit(subject: str, role: str, size: np.ndarray, image_size: np.ndarray) -> str:
    wanted = "the same size or a whole multiple" if role == "target" else "the same size"
    if role == "target" and size.max() < image_size.max():
        wanted += ". For super-resolution, the small images are the source and the large ones the targets"
    return (
        f"{subject} is {format_size(size)} pixels and its image {format_size(image_size)} "
        f"(height x width); give it {wanted}"
    )


def moves(rows: np.ndarray, orientations: np.ndarray, image_sizes: np.ndarray, *, exif: bool) -> list[Move]:
    """From the other orientation to that of the image, which with `exif` is upright."""
    if not rows.any():
        return []
    flips, other = FLIPS[orientations] & rows[:, None], image_sizes[:, ::-1]
    if exif:
        return [transposition(rows, other), Flip(rows, image_sizes, image_sizes, flips)]
    return [Flip(rows, other, other, flips), transposition(rows, other)]
