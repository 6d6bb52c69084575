"""The `fill` of another library's step."""

from numbers import Real
from typing import Any

from ..fills import MAX_ID, Fill
from .by_type import entry_for, key_of
from .held import Held
from .registry import Untranslatable, is_v2


def fill_levels(step: Any, held: Held) -> tuple[int, ...]:
    """The image's colour. On floats, the nearest levels."""
    fill = entry_for(step._fill, held.kind) if is_v2(step) else step.fill
    levels = held.levels("its fill", 0 if fill is None else fill)
    whole = tuple(round(level) if held.has_floats else int(level) for level in levels)
    if not all(0 <= level <= 255 for level in whole):
        raise Untranslatable("its fill lies outside the range of the pixels")
    return whole


def fill_of(step: Any, held: Held) -> Fill:
    """Only v2 knows of masks, so after any other step they get 0."""
    return Fill(fill_levels(step, held), _mask_id(step._fill) if is_v2(step) else 0)


def padding_fill(step: Any, held: Held) -> Fill | int:
    return fill_of(step, held) if step.padding_mode == "constant" else 0


def _mask_id(fills: dict[Any, Any]) -> int:
    if any(isinstance(key, str) and key != "others" for key in fills):
        raise Untranslatable(
            "v2 ignores the names in its fill; use tv_tensors.Mask as a key, or feedline's op"
        )
    fill = entry_for(fills, "mask")
    if isinstance(fill, Real) and 0 <= float(fill) <= MAX_ID:
        return int(float(fill))
    if fill is not None and key_of(fills, "mask"):
        raise Untranslatable(f"its fill for masks is not one id from 0 to {MAX_ID}")
    return 0
