"""Ops that turn uint8 pixels into floats."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol import checks
from ..protocol.errors import UsageError
from . import arguments
from .base import Op

__all__ = ["Normalize", "Standardize"]


@dataclass(frozen=True)
class Standardize(Op):
    """Give each image zero mean and unit deviation over all its channels, as float32.

    A flat image becomes zeros. Only flips, RandomErasing and Cutout may follow.
    """

    @property
    def float_type(self) -> str:
        return "float32"


@dataclass(frozen=True)
class Normalize(Op):
    """Turn each uint8 value into `(value / 255 - mean) / std`, as float32 or float16.

    `mean` and `std` are in 0-1 units and in RGB order, whatever the stream's `color`.
    Only flips, RandomErasing and Cutout may follow. `inplace` has no effect.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False
    dtype: object = "float32"

    def __post_init__(self) -> None:
        checks.flag("Normalize's inplace", self.inplace)
        self._store(
            mean=_unit_values("mean", self.mean, 0),
            std=_unit_values("std", self.std, 1e-6),
            inplace=False,
            dtype=checks.choice("Normalize's dtype", dtype_name(self.dtype), ("float32", "float16")),
        )

    @property
    def float_type(self) -> str:
        return str(self.dtype)

    def check_pixels(self, *, floats: bool, gray: bool) -> None:
        if gray:
            arguments.check_one_channel(self, "mean", "std")


def _unit_values(name: str, given: object, low: float) -> tuple[float, ...]:
    name = f"Normalize's {name}"
    values = tuple(checks.number(name, value, low) for value in arguments.per_channel(name, given))
    if max(values) > 1:
        raise UsageError(f"{name} is in 0-1 units, so {values} is too large: divide it by 255")
    return values


def dtype_name(dtype: object) -> object:
    """Accept numpy's and torch's spellings without importing torch."""
    if type(dtype).__module__.startswith(("numpy", "torch")):
        return str(dtype).removeprefix("torch.")
    return dtype.__name__ if isinstance(dtype, type) else dtype
