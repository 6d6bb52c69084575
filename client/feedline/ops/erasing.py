"""Ops that overwrite boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol import checks
from ..protocol.errors import UsageError
from . import arguments
from .base import Op

__all__ = ["Cutout", "RandomErasing", "TimmErasing"]

_MAX_HOLES = 64
_FLOAT16_MAX = 65504


class _Eraser(Op):
    domain = "any"
    value: float | Sequence[float] | str

    def check_pixels(self, *, floats: bool, gray: bool) -> None:
        if floats and gray:
            arguments.check_one_channel(self, "value")
        if not floats and isinstance(self.value, tuple) and not set(self.value) <= set(range(256)):
            raise UsageError(
                f"on uint8 pixels, {type(self).__name__}'s value is in whole levels from 0 to 255, "
                f"not {self.value}; for normalized units, put it after Normalize"
            )


@dataclass(frozen=True)
class RandomErasing(_Eraser):
    """With probability `p`, overwrite a share `scale` of the area, with height / width in `ratio`.

    `value` is one number, three, or "random". It is in levels of 0-255 before Normalize or Standardize,
    and in their units after. After ten tries that do not fit, nothing is erased. `inplace` has no effect.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0
    inplace: bool = False

    def __post_init__(self) -> None:
        checks.flag("RandomErasing's inplace", self.inplace)
        self._store(
            p=checks.number("RandomErasing's p", self.p, 0, 1),
            scale=arguments.number_range("RandomErasing's scale", self.scale, 0, 1),
            ratio=arguments.number_range("RandomErasing's ratio", self.ratio, 1e-6, 1e6),
            value=_erased_value("RandomErasing's value", self.value),
            inplace=False,
        )


@dataclass(frozen=True)
class Cutout(_Eraser):
    """With probability `p`, overwrite `holes` boxes of `size`, each centred on a random pixel.

    A box may reach past the edge. `value` is as for RandomErasing.
    """

    size: int | Sequence[int]
    holes: int = 1
    value: float | Sequence[float] | str = 0
    p: float = 1.0

    def __post_init__(self) -> None:
        self._store(
            size=arguments.height_and_width("Cutout's size", self.size),
            holes=checks.integer("Cutout's holes", self.holes, 1, _MAX_HOLES),
            value=_erased_value("Cutout's value", self.value),
            p=checks.number("Cutout's p", self.p, 0, 1),
        )


@dataclass(frozen=True)
class TimmErasing(Op):
    """timm's RandomErasing, which follows Normalize. Its boxes share the area that one would have.

    `mode` fills a box with zeros ("const"), one standard normal colour ("rand"), or such noise ("pixel").
    """

    domain = "any"
    probability: float = 0.5
    min_area: float = 0.02
    max_area: float = 1 / 3
    min_aspect: float = 0.3
    max_aspect: float | None = None
    mode: str = "const"
    min_count: int = 1
    max_count: int | None = None

    def __post_init__(self) -> None:
        def number(name: str, value: object, low: float, high: float) -> float:
            return checks.number(f"TimmErasing's {name}", value, low, high)

        least_area = number("min_area", self.min_area, 0, 1)
        least_aspect = number("min_aspect", self.min_aspect, 1e-6, 1e6)
        fewest = checks.integer("TimmErasing's min_count", self.min_count, 0, _MAX_HOLES)
        self._store(
            probability=number("probability", self.probability, 0, 1),
            min_area=least_area,
            max_area=number("max_area", self.max_area, least_area, 1),
            min_aspect=least_aspect,
            max_aspect=number("max_aspect", self.max_aspect or 1 / least_aspect, 1e-6, 1e6),
            mode=checks.choice("TimmErasing's mode", self.mode, ("const", "rand", "pixel")),
            min_count=fewest,
            max_count=checks.integer("TimmErasing's max_count", self.max_count or fewest, fewest, _MAX_HOLES),
        )

    def check_pixels(self, *, floats: bool, gray: bool) -> None:
        if not floats:
            raise UsageError("TimmErasing writes normalized units: put it after Normalize or Standardize")


def _erased_value(name: str, value: object) -> tuple[float, ...] | str:
    if isinstance(value, str):
        return checks.choice(f"{name}, if not numbers,", value, ("random",))
    found = arguments.per_channel(name, value)
    return tuple(checks.number(name, item, -_FLOAT16_MAX, _FLOAT16_MAX) for item in found)
