"""The checks that the arguments of ops share."""

import reprlib
from collections.abc import Container
from typing import Any

import numpy as np

from ..protocol import checks
from ..protocol.errors import UsageError

MAX_SIDE = 16384
SCALES = (1e-3, 1e3)
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # in its numbering
INTERPOLATIONS = (*_PILLOW_FILTERS, "nearest-exact", "linear", "area")
_MAX_FILTERS = 16
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def items(name: str, value: Any, counts: Container[int], wanted: str) -> tuple[Any, ...]:
    """The items of a short sequence. A lone value counts as a sequence of one."""
    plain = value.tolist() if isinstance(value, np.ndarray) or hasattr(value, "numpy") else value
    found = tuple(plain) if isinstance(plain, list | tuple) else (plain,)
    if len(found) not in counts:
        raise UsageError(f"{name} must be {wanted}, not {reprlib.repr(value)}")
    return found


def sides(name: str, value: Any) -> tuple[int, ...]:
    found = items(name, value, (1, 2), "one integer or (height, width)")
    return tuple(checks.integer(name, side, 1, MAX_SIDE) for side in found)


def height_and_width(name: str, value: Any) -> tuple[int, int]:
    found = sides(name, value)
    return found[0], found[-1]


def positive_range(name: str, value: Any) -> tuple[float, float]:
    low, high = (checks.number(name, end, 0, 1e6) for end in items(name, value, (2,), "a pair (low, high)"))
    if low > high or high == 0:
        raise UsageError(f"{name} must be (low, high) with low <= high and high above 0, not {(low, high)}")
    return low, high


def per_channel(name: str, value: Any) -> tuple[Any, ...]:
    found = items(name, value, (1, 3), "one value, or three for red, green and blue")
    return found * (3 // len(found))


def borders(name: str, value: Any) -> tuple[int, ...]:
    """Padding as (left, top, right, bottom)."""
    wanted = "one integer, (left and right, top and bottom) or (left, top, right, bottom)"
    found = items(name, 0 if value is None else value, (1, 2, 4), wanted)
    return tuple(checks.integer(name, border, 0, MAX_SIDE) for border in found) * (4 // len(found))


def filter_name(op_name: str, interpolation: Any, allowed: tuple[str, ...] = INTERPOLATIONS) -> str:
    """From a name, torchvision's InterpolationMode, or one of Pillow's constants."""
    name = getattr(interpolation, "value", interpolation)
    if isinstance(name, int | np.integer) and not isinstance(name, bool) and 0 <= name < len(_PILLOW_FILTERS):
        name = _PILLOW_FILTERS[name]
    return checks.choice(f"{op_name}'s interpolation", name, allowed)


def filter_names(op_name: str, interpolation: Any) -> str | tuple[str, ...]:
    """One filter, or several to draw from."""
    counts, wanted = tuple(range(1, _MAX_FILTERS + 1)), f"one filter, or a tuple of up to {_MAX_FILTERS}"
    found = items(f"{op_name}'s interpolation", interpolation, counts, wanted)
    names = tuple(filter_name(op_name, each) for each in found)
    return names if len(set(names)) > 1 else names[0]


def number_range(name: str, value: Any, low: float, high: float) -> tuple[float, float]:
    ends = items(name, value, (2,), "a pair (low, high)")
    first, last = (checks.number(name, end, low, high) for end in ends)
    if first > last:
        raise UsageError(f"{name} must be (low, high) with low <= high, not {(first, last)}")
    return first, last


def spread(name: str, value: Any, middle: float, low: float, high: float) -> tuple[float, float]:
    """A range given as (low, high), or as one distance to either side of `middle`."""
    found = items(name, value, (1, 2), "one number or a pair (low, high)")
    if len(found) == 2:
        return number_range(name, found, low, high)
    distance = checks.number(name, found[0], 0, high - middle)
    return max(middle - distance, low), middle + distance


def fill_color(name: str, value: Any) -> tuple[int, ...]:
    levels = per_channel(name, 0 if value is None else value)
    whole = (int(level) if isinstance(level, float) and level.is_integer() else level for level in levels)
    return tuple(checks.integer(name, level, 0, 255) for level in whole)


def warp_filter_name(op_name: str, interpolation: Any) -> str:
    return filter_name(op_name, interpolation, ("nearest", "bilinear", "bicubic"))


def check_one_channel(op: object, *names: str) -> None:
    for name in names:
        if isinstance(values := getattr(op, name), tuple) and len(set(values)) > 1:
            raise UsageError(
                f"a gray image has one channel, so give {type(op).__name__} one {name}, not {values}"
            )
