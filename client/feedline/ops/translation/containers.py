"""Steps that hold other steps: in a row, or as branches of which one is drawn."""

import functools
import itertools
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...protocol.errors import UsageError
from ..base import Op
from ..choices import MAX_NESTING, MAX_OPS, RandomApply, RandomChoice
from .registry import Untranslatable, both, original_class, v1, v2

_SEQUENTIAL, _MODULE_LIST = (f"torch.nn.modules.container.{name}" for name in ("Sequential", "ModuleList"))
_PRESETS = "torchvision.transforms._presets"
_MAX_SHUFFLED = 3  # each order is a branch
_ROOM_FOR_LATER_OPS = 8


def in_a_row(steps: Iterable[Any]) -> Iterator[Any]:
    """With each Compose and Sequential replaced by what it holds."""
    for step in steps:
        name = original_class(step)
        if name in both("Compose", "container"):
            yield from in_a_row(step.transforms)
        elif name == _SEQUENTIAL:
            yield from in_a_row(step)
        elif name == v1("Lambda"):
            yield step.lambd  # so that the decoders need no torchvision
        else:
            _check_step(step)
            yield step


def with_inner_steps(step: Any) -> Iterator[Any]:
    yield step
    inner = step if original_class(step) == _SEQUENTIAL else getattr(step, "transforms", None)
    if isinstance(inner, list | tuple) or original_class(inner) in (_SEQUENTIAL, _MODULE_LIST):
        for each in inner or ():
            yield from with_inner_steps(each)


def _check_step(step: Any) -> None:
    if isinstance(step, type) and issubclass(step, Op):
        name = step.__name__
        raise UsageError(f"transform takes ops, not the class {name}: call it, as in ops.{name}(...)")
    if isinstance(step, type) and step.__module__.startswith(("torchvision.transforms", "timm.data")):
        raise UsageError(
            f"transform takes objects, not the class {step.__name__}: write {step.__name__}(...)"
        )
    if isinstance(step, functools.partial) and getattr(step.func, "__module__", None) == _PRESETS:
        raise UsageError("transform takes what weights.transforms returns: write weights.transforms()")
    if original_class(step) == v2("SetClampingMode", "meta") and step.clamping_mode is None:
        raise UsageError("ops clamp boxes to the image, whatever SetClampingMode(None) says; leave it out")
    if not callable(step) and not isinstance(step, Op):
        raise UsageError(
            "transform takes feedline.ops, torchvision's and timm's transforms, and functions, "
            f"not {reprlib.repr(step)}"
        )


@dataclass(frozen=True)
class Branches:
    """With probability `p`, one of `rows` runs, which is drawn by `weights` if there are several."""

    rows: Sequence[Sequence[Any]]
    weights: Sequence[float] | None = None
    p: float | None = None

    def ops(self, rows: Sequence[Sequence[Op]]) -> list[Op]:
        """Given each row as ops. Rows that do nothing become the chance that nothing runs."""
        if self.p is not None:
            return [RandomApply(rows[0], self.p)] if rows[0] else []
        choices = [row[0] if len(row) == 1 else RandomApply(row, 1) for row in rows if row]
        if len(choices) == len(rows):
            return [RandomChoice(choices, self.weights)]
        weights = [1.0] * len(rows) if self.weights is None else self.weights
        kept = [weight for weight, row in zip(weights, rows, strict=True) if row]
        return [RandomApply([RandomChoice(choices, kept)], sum(kept) / sum(weights))] if any(kept) else []


def check_limits(ops: Sequence[Op]) -> None:
    count = 0
    for _ in range(MAX_NESTING + 1):
        count, ops = count + len(ops), [inner for op in ops for inner in op.inner]
    if ops or count > MAX_OPS - _ROOM_FOR_LATER_OPS:
        raise Untranslatable("it holds too many steps, or nests them too deep")


def branches_of(step: Any) -> Branches | None:
    name = original_class(step)
    if type(step) is RandomApply or name in both("RandomApply", "container"):
        return Branches([list(step.transforms)], p=step.p)
    if type(step) is RandomChoice or name in both("RandomChoice", "container"):
        return Branches([[each] for each in step.transforms], step.p)
    if name in both("RandomOrder", "container"):
        if len(step.transforms) > _MAX_SHUFFLED:
            raise Untranslatable(f"it shuffles more than {_MAX_SHUFFLED} steps")
        return Branches(list(itertools.permutations(step.transforms)))
    return None
