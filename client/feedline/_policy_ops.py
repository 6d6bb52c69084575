"""Ops that choose other ops at random."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass

from . import _checks, _op_base
from ._errors import UsageError
from ._field_ops import Custom, FieldOp
from ._op_base import FinalOp, Op

_MAX_ROUNDS = 16
_MAX_BINS = 1000


@dataclass(frozen=True)
class RandAugment(Op):
    """Apply `num_ops` of 14 changes, each picked evenly, at strength `magnitude` of `num_magnitude_bins`."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: int | Sequence[int] | None = None

    def __post_init__(self) -> None:
        bins = _checks.integer("RandAugment's num_magnitude_bins", self.num_magnitude_bins, 2, _MAX_BINS)
        self._store(
            num_ops=_checks.integer("RandAugment's num_ops", self.num_ops, 0, _MAX_ROUNDS),
            magnitude=_checks.integer("RandAugment's magnitude", self.magnitude, 0, bins - 1),
            num_magnitude_bins=bins,
            interpolation=_op_base.warp_filter_name("RandAugment", self.interpolation),
            fill=_op_base.fill_color("RandAugment's fill", self.fill),
        )


@dataclass(frozen=True)
class TrivialAugmentWide(Op):
    """Apply one of 14 changes at a random strength, over wider ranges than RandAugment's."""

    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: int | Sequence[int] | None = None

    def __post_init__(self) -> None:
        name = "TrivialAugmentWide's num_magnitude_bins"
        self._store(
            num_magnitude_bins=_checks.integer(name, self.num_magnitude_bins, 2, _MAX_BINS),
            interpolation=_op_base.warp_filter_name("TrivialAugmentWide", self.interpolation),
            fill=_op_base.fill_color("TrivialAugmentWide's fill", self.fill),
        )


@dataclass(frozen=True)
class RandomApply(Op):
    """With probability `p` apply all the image ops in `transforms`, and otherwise none."""

    transforms: Sequence[Op]
    p: float = 0.5

    def __post_init__(self) -> None:
        if not isinstance(self.transforms, list | tuple) or not self.transforms:
            raise UsageError(
                f"RandomApply takes a list of one or more ops, not {reprlib.repr(self.transforms)}"
            )
        for op in self.transforms:
            if not isinstance(op, Op):
                raise UsageError(f"RandomApply takes a list of feedline.ops, not one with {reprlib.repr(op)}")
            if isinstance(op, Custom | FieldOp | FinalOp):
                raise UsageError(f"{type(op).__name__} applies to every sample: move it out of RandomApply")
        self._store(transforms=tuple(self.transforms), p=_checks.number("RandomApply's p", self.p, 0, 1))
