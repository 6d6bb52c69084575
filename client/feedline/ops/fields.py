"""Ops on any field of a sample, and not on pixels alone."""

import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..protocol import checks
from ..protocol.errors import UsageError
from .base import FieldOp

__all__ = ["Captions", "FixLength", "Whiten"]

_MAX_LENGTH = 1 << 24


@dataclass(frozen=True)
class Captions(FieldOp):
    """Take `n` of each image's captions at random, with replacement only if it has fewer.

    The field becomes int64 [n, length + 2]: the begin token, at most `length` words, the end token, then
    padding. `FIELD_mask` is true up to and including the end token. By default `length` is the longest
    caption's.
    """

    n: int = 1
    length: int | None = None
    field: str = "captions"

    def __post_init__(self) -> None:
        self._store(
            n=checks.integer("Captions' n", self.n, 1, 1024),
            length=None
            if self.length is None
            else checks.integer("Captions' length", self.length, 1, _MAX_LENGTH),
            field=checks.text("Captions' field", self.field),
        )


@dataclass(frozen=True)
class FixLength(FieldOp):
    """Pad with `fill`, or cut, the first axis of a field to `length`. `FIELD_mask` marks the stored rows."""

    field: str
    length: int
    fill: float = 0

    def __post_init__(self) -> None:
        self._store(
            field=checks.text("FixLength's field", self.field),
            length=checks.integer("FixLength's length", self.length, 1, _MAX_LENGTH),
            fill=checks.number("FixLength's fill", self.fill),
        )


@dataclass(frozen=True)
class Whiten(FieldOp):
    """`(value - mean) / std` as float32, in the units stored, as `feedline inspect --stats` gives them.

    Each is one number, one for each channel, or one for each element. For an image these are RGB and
    [height, width, 3]. An array's channels lie along `axis`. Where `std` is 0, the value is only centred.
    """

    mean: Any
    std: Any = 1.0
    field: str = "image"
    axis: int = -1

    def __post_init__(self) -> None:
        self._store(
            mean=_finite_values("mean", self.mean, -np.inf),
            std=_finite_values("std", self.std, 0),
            field=checks.text("Whiten's field", self.field),
            axis=checks.integer("Whiten's axis", self.axis, -32, 31),
        )


def _finite_values(name: str, given: Any, low: float) -> Any:
    try:
        values = np.asarray(given)
        if (
            values.dtype.kind in "iuf"
            and values.size
            and (np.abs(values) < 1e30).all()
            and values.min() >= low
        ):
            return values.astype(np.float64).tolist()
    except (ValueError, TypeError):
        pass
    sign = " that are not negative" if low == 0 else ""
    raise UsageError(f"Whiten's {name} must be finite numbers{sign}, not {reprlib.repr(given)}")
