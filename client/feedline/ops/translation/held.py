"""What a Compose would hold between two steps, on which the meaning of the next one depends."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from .. import arguments
from ..base import Op
from ..crops import Resize
from ..floats import Normalize

_ZEROS, _ONES = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Held:
    """Floats are `(level / 255 - mean) / std`. Until they are written, ops still work on the uint8 levels."""

    # "pillow", "tensor", "tv_tensor", or "array" for timm's planes in numpy.
    kind: str = "pillow"
    dtype: str = "uint8"
    mean: tuple[float, ...] = _ZEROS
    std: tuple[float, ...] = _ONES
    is_gray: bool = False
    # What a step has converted masks to, if any has.
    mask_type: str | None = None
    # Whether the op that makes the floats is in the transform already.
    is_written: bool = False
    # After a Python step, which may have returned anything.
    is_guessed: bool = dataclasses.field(default=False, compare=False)
    # No image is lower or narrower.
    least_size: tuple[int, ...] = dataclasses.field(default=(1, 1), compare=False)

    @property
    def has_floats(self) -> bool:
        return self.dtype != "uint8"

    @property
    def form(self) -> str:
        """One of "pillow", "uint8" for such a tensor, "unit" for floats in 0-1, and "floats" for others."""
        if not self.has_floats:
            return "pillow" if self.kind == "pillow" else "uint8"
        return "unit" if (self.mean, self.std) == (_ZEROS, _ONES) and not self.is_written else "floats"

    def but(self, **changes: Any) -> "Held":
        return dataclasses.replace(self, **changes)

    def as_uint8(self) -> "Held":
        return self.but(dtype="uint8", mean=_ZEROS, std=_ONES)

    def floats_op(self) -> Normalize:
        return Normalize(self.mean, self.std, dtype=self.dtype)

    def levels(self, name: str, value: Any) -> tuple[float, ...]:
        """One value or three, from the units that are held to those of uint8."""
        values = tuple(map(float, arguments.per_channel(name, value)))
        if not self.has_floats:
            return values
        return tuple(255 * (v * std + mean) for v, mean, std in zip(values, self.mean, self.std, strict=True))

    def after(self, op: Op) -> "Held":
        held = self.but(is_gray=self.is_gray or op.leaves_one_channel, least_size=self._least_size_after(op))
        if op.float_type:
            kind = "tensor" if self.kind == "pillow" else self.kind
            return held.but(kind=kind, dtype=op.float_type, is_written=True)
        return held

    def _least_size_after(self, op: Op) -> tuple[int, ...]:
        if type(op).size_after is Op.size_after:
            return self.least_size
        if isinstance(op, Resize) and isinstance(op.size, int) and op.max_size is None:
            return op.size, op.size
        return op.size_after(None) or (1, 1)
