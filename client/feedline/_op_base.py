"""The base of the op declarations, and the checks that their arguments share."""

import dataclasses
import reprlib
from typing import Any

import numpy as np

from . import _checks
from ._errors import UsageError

MAX_SIDE = 16384
INTERPOLATIONS = ("bilinear", "nearest", "nearest-exact", "linear", "bicubic", "lanczos", "area", "box")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


@dataclasses.dataclass(frozen=True)
class Op:
    """One step of a transform. It only declares the step: the daemon runs it."""

    def _store(self, **checked: object) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)


class FinalOp(Op):
    """Turns uint8 pixels into floats. A transform has one at most."""


def items(name: str, value: Any, counts: tuple[int, ...], wanted: str) -> tuple[Any, ...]:
    """The items of a short sequence. A lone value counts as a sequence of one."""
    plain = value.tolist() if isinstance(value, np.ndarray) or hasattr(value, "numpy") else value
    found = tuple(plain) if isinstance(plain, list | tuple) else (plain,)
    if len(found) not in counts:
        raise UsageError(f"{name} must be {wanted}, not {reprlib.repr(value)}")
    return found


def sides(name: str, value: Any) -> tuple[int, ...]:
    found = items(name, value, (1, 2), "one integer or (height, width)")
    return tuple(_checks.integer(name, side, 1, MAX_SIDE) for side in found)


def height_and_width(name: str, value: Any) -> tuple[int, int]:
    found = sides(name, value)
    return found[0], found[-1]


def positive_range(name: str, value: Any) -> tuple[float, float]:
    low, high = (_checks.number(name, end, 0, 1e6) for end in items(name, value, (2,), "a pair (low, high)"))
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
    return tuple(_checks.integer(name, border, 0, MAX_SIDE) for border in found) * (4 // len(found))


def filter_name(op_name: str, interpolation: Any, antialias: Any) -> str:
    if not _checks.flag(f"{op_name}'s antialias", antialias):
        raise UsageError(
            f"{op_name} does not take antialias=False: "
            "for bilinear resizing without antialiasing, pass interpolation='linear' instead"
        )
    name = getattr(interpolation, "value", interpolation)  # torchvision's InterpolationMode
    return _checks.choice(f"{op_name}'s interpolation", name, INTERPOLATIONS)


def number_range(name: str, value: Any, low: float, high: float) -> tuple[float, float]:
    ends = items(name, value, (2,), "a pair (low, high)")
    first, last = (_checks.number(name, end, low, high) for end in ends)
    if first > last:
        raise UsageError(f"{name} must be (low, high) with low <= high, not {(first, last)}")
    return first, last


def spread(name: str, value: Any, middle: float, low: float, high: float) -> tuple[float, float]:
    """A range given as (low, high), or as one distance to either side of `middle`."""
    found = items(name, value, (1, 2), "one number or a pair (low, high)")
    if len(found) == 2:
        return number_range(name, found, low, high)
    distance = _checks.number(name, found[0], 0, high - middle)
    return max(middle - distance, low), middle + distance


def fill_color(name: str, value: Any) -> tuple[int, ...]:
    levels = per_channel(name, 0 if value is None else value)
    return tuple(_checks.integer(name, level, 0, 255) for level in levels)


def warp_filter_name(op_name: str, interpolation: Any) -> str:
    name = getattr(interpolation, "value", interpolation)
    return _checks.choice(f"{op_name}'s interpolation", name, ("nearest", "bilinear", "bicubic"))
