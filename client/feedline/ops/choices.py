"""Ops that choose other ops at random."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..protocol import checks
from ..protocol.errors import UsageError
from . import arguments
from .base import Op, Size, size_after

__all__ = ["RandomApply", "RandomChoice"]

MAX_OPS = 64  # in a transform, counting those inside others
MAX_NESTING = 4


class Choosing(Op):
    """Its `transforms` may be anything that a transform may hold, until they are translated."""

    domain = "any"
    transforms: Sequence[Any]

    def _store_transforms(self) -> None:
        name, given = type(self).__name__, self.transforms
        if not isinstance(given, list | tuple) or not given:
            raise UsageError(f"{name} takes a list of one or more ops, not {reprlib.repr(given)}")
        declared = [op for op in given if isinstance(op, Op)]
        for op in declared:
            if op.scope in ("field", "sample") or op.float_type or op.leaves_one_channel:
                raise UsageError(f"{type(op).__name__} applies to every sample: move it out of {name}")
        if len(scopes := {op.scope for op in declared}) > 1:
            raise UsageError(f"{name} holds ops on images, or MixUp and CutMix, and not both")
        self._store(transforms=tuple(given), scope=scopes.pop() if scopes else "image")

    @property
    def inner(self) -> tuple[Op, ...]:
        return tuple(self.transforms)


@dataclass(frozen=True)
class RandomApply(Choosing):
    """With probability `p` apply all the ops in `transforms`, and otherwise none."""

    transforms: Sequence[Any]
    p: float = 0.5

    def __post_init__(self) -> None:
        self._store_transforms()
        self._store(p=checks.number("RandomApply's p", self.p, 0, 1))

    def size_after(self, size: Size) -> Size:
        applied = size_after(self.transforms, size)
        return applied if self.p == 1 or applied == size else None


@dataclass(frozen=True)
class RandomChoice(Choosing):
    """Apply one of `transforms`, picked evenly or in proportion to the weights `p`."""

    transforms: Sequence[Any]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._store_transforms()
        if self.p is not None:
            name, count = "RandomChoice's p", len(self.transforms)
            given = arguments.items(name, self.p, (count,), f"a weight for each of its {count} ops")
            self._store(p=(weights := tuple(checks.number(name, weight, 0, 1e12) for weight in given)))
            if not any(weights):
                raise UsageError(f"{name} needs a weight above 0")

    def size_after(self, size: Size) -> Size:
        sizes = {op.size_after(size) for op in self.transforms}
        return sizes.pop() if len(sizes) == 1 else None
