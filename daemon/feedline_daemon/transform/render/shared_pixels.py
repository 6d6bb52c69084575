"""Which views of one stored image are better cut from a box that is decoded once."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .geometry import Geometry
from .stored_images import DecodedBox, StoredImages

# What decoding a crop costs whatever its size, in pixels: the JPEG's tables, and the blocks around the crop.
_PIXELS_FOR_EACH_DECODE = 128 * 128


class Needs(NamedTuple):
    """Each of the marked `rows` needs its box of the `geometry`, though it may show only a part of that."""

    stored: StoredImages
    geometry: Geometry
    rows: np.ndarray


class _View(NamedTuple):
    number: int  # its place among the needs
    row: int
    box: list[int]
    pixels_alone: float


def shared_boxes(needs: Sequence[Needs]) -> Iterator[tuple[Callable[[], DecodedBox], list[tuple[int, int]]]]:
    """For each: a function that decodes the box once, and its views, each a place in `needs` and a row."""
    if len(needs) == 1 and not needs[0].stored.has_views:
        return
    for views in _views_of_each_cell(needs):
        tops, lefts, bottoms, rights = zip(*(view.box for view in views), strict=True)
        top, left, bottom, right = min(tops), min(lefts), max(bottoms), max(rights)
        stored, row = needs[views[0].number].stored, views[0].row
        apart = sum(view.pixels_alone for view in views) + (len(views) - 1) * _PIXELS_FOR_EACH_DECODE
        # Without a seek index, each view would decode the whole image.
        if not stored.is_indexed[row] or (bottom - top) * (right - left) < apart:
            decode = functools.partial(stored.decode, row, top, left, bottom, right)
            yield functools.cache(decode), [(view.number, view.row) for view in views]


def _views_of_each_cell(needs: Sequence[Needs]) -> list[list[_View]]:
    """Of those cells that have several."""
    found: dict[tuple[int, int], list[_View]] = {}
    for number, (stored, geometry, marked) in enumerate(needs):
        rows = np.flatnonzero(marked & stored.is_encoded)
        shown = geometry.box_size * np.minimum(geometry.size / geometry.resized_size, 1)
        columns = stored.jobs["offset"][rows], rows, geometry.boxes[rows], shown.prod(axis=1)[rows]
        for offset, *view in zip(*(column.tolist() for column in columns), strict=True):
            found.setdefault((id(stored.data), offset), []).append(_View(number, *view))
    return [views for views in found.values() if len(views) > 1]
