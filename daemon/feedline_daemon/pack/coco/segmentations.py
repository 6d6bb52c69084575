"""COCO's polygons and run lengths as masks, pixel for pixel as pycocotools draws them.

Each becomes its switches: the sorted places, counted down the columns, where the mask turns on or off.
These functions raise ValueError.
"""

from collections.abc import Sequence

import numpy as np

from feedline_daemon.imaging.mask_runs import Patch

# Outlines are traced on a grid that is this much finer than the pixels.
_FINE = 5
_MAX_OUTLINE_PIXELS = 1_000_000
_MAX_COUNT_CHARACTERS = 7


def polygon_switches(coordinates: Sequence[float], height: int, width: int) -> np.ndarray:
    """`coordinates` are x, y, x, y and so on."""
    if len(coordinates) % 2:
        raise ValueError(f"a polygon has {len(coordinates)} numbers, which are not pairs of x and y")
    points = np.array([*coordinates, *coordinates[:2]], np.float64).reshape(-1, 2)
    if np.abs(points).max(initial=0) > _MAX_OUTLINE_PIXELS:
        raise ValueError("a polygon lies far outside the image")
    corners = (_FINE * points + 0.5).astype(np.int64)
    x, y = _outline(corners[:-1], corners[1:])
    # The mask switches wherever the outline crosses the middle of a column.
    steps = np.flatnonzero(x[1:] != x[:-1])
    columns, offsets = np.divmod(np.minimum(x[steps], x[steps + 1]), _FINE)
    crosses = (offsets == _FINE // 2) & (columns >= 0) & (columns < width)
    steps = steps[crosses]
    rows = (np.minimum(y[steps], y[steps + 1]) + _FINE // 2) // _FINE
    return np.sort(columns[crosses] * height + np.minimum(np.maximum(rows, 0), height))


def _outline(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point for each step along each edge's longer axis. The other axis is rounded from its lower end."""
    spans = ends - starts
    extents = np.abs(spans)
    is_steep, lengths = extents[:, 0] < extents[:, 1], extents.max(axis=1, initial=0)
    counts = lengths + 1
    if (total := counts.sum()) > _FINE * _MAX_OUTLINE_PIXELS:
        raise ValueError(f"a polygon's outline is over {_MAX_OUTLINE_PIXELS:,} pixels long")
    edges, major = np.arange(len(spans)), is_steep.astype(np.intp)
    is_reversed = spans[edges, major] < 0
    origins, signs = np.where(is_reversed[:, None], ends, starts), 1 - 2 * is_reversed
    slopes = spans[edges, 1 - major] * signs / np.maximum(lengths, 1)
    steps = np.abs(np.arange(total) - (counts.cumsum() - counts + lengths * is_reversed).repeat(counts))
    along = origins[edges, major].repeat(counts) + steps
    across = (origins[edges, 1 - major].repeat(counts) + slopes.repeat(counts) * steps + 0.5).astype(np.int64)
    steep = is_steep.repeat(counts)
    return np.where(steep, across, along), np.where(steep, along, across)


def run_switches(counts: Sequence[int] | str, height: int, width: int) -> np.ndarray:
    lengths = _unpacked(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if lengths.min(initial=0) < 0:
        raise ValueError("its run lengths have a negative count")
    if lengths.sum() != height * width:
        raise ValueError(
            f"its run lengths cover {lengths.sum():,} pixels, and the image has {height * width:,}"
        )
    return lengths.cumsum()


def _unpacked(text: str) -> np.ndarray:
    """A character has five bits of a signed number, lowest first, and one that says whether more follow."""
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - ord("0")
    lasts = np.flatnonzero(codes & 0x20 == 0)
    widths = np.diff(lasts, prepend=-1)
    is_whole = len(lasts) and lasts[-1] == len(codes) - 1 and widths.max() <= _MAX_COUNT_CHARACTERS
    if not is_whole or codes.min() < 0 or codes.max() >= 0x40:
        raise ValueError("its `counts` are not COCO's compressed run lengths")
    firsts = lasts - widths + 1
    numbers = np.add.reduceat((codes & 0x1F) << 5 * (np.arange(len(codes)) - firsts.repeat(widths)), firsts)
    numbers -= (codes[lasts] >> 4 & 1) << 5 * widths
    # From the fourth on, each is a difference from the last run of the same value.
    numbers[1::2], numbers[2::2] = numbers[1::2].cumsum(), numbers[2::2].cumsum()
    return numbers


def union(parts: Sequence[np.ndarray], height: int) -> Patch:
    """The pixels that any part's switches turn on. Only the columns that have some are drawn."""
    parts = [switches[: len(switches) // 2 * 2] for switches in parts if len(switches) > 1]
    if not parts:
        return Patch(0, 0, np.zeros((0, 0), np.uint8))
    left, right = min(each[0] for each in parts) // height, max(each[-1] - 1 for each in parts) // height + 1
    band = None
    for switches in parts:
        edges = np.concatenate([[left * height], switches, [right * height]])
        drawn = (
            (np.arange(len(edges) - 1, dtype=np.uint32) & 1).astype(np.uint8).repeat(edges[1:] - edges[:-1])
        )
        band = drawn if band is None else band | drawn
    assert band is not None
    return Patch(0, int(left), band.reshape(-1, height).T)
