"""The type of the masks that a stream delivers."""

from dataclasses import dataclass

from ..protocol import checks
from .base import Op


@dataclass(frozen=True)
class MaskType(Op):
    """Translation makes it of v2's ToDtype, and puts it last, where it moves no other op's draws."""

    scope = "field"
    domain = "any"
    dtype: str

    def __post_init__(self) -> None:
        self._store(dtype=checks.text("the dtype of masks", self.dtype))
