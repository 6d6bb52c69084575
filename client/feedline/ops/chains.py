"""A transform as a whole: which ops it may hold, and in what order."""

from collections.abc import Iterator, Sequence

from .. import ops as declared
from ..protocol.errors import UsageError
from .base import Op
from .calls import Call
from .choices import MAX_NESTING, MAX_OPS
from .mask_type import MaskType
from .timm_crops import CropOrPad, ResizeKeepRatio, TrimBorder
from .translation import Translated, translated

OP_TYPES: dict[str, type[Op]] = {name: getattr(declared, name) for name in sorted(declared.__all__)}
# Those that only translation makes.
OP_TYPES |= {kind.__name__: kind for kind in (Call, CropOrPad, MaskType, ResizeKeepRatio, TrimBorder)}


def checked(transform: object, color: str = "rgb", after: Sequence[Op] = ()) -> Translated:
    """The ops of what the user passed as `transform=`, or as a view that runs `after` it."""
    ops = translated(transform, after)
    flat = list(flattened(ops))
    check_count(flat)
    _check_pixels(flat, gray=color == "gray")
    mixing = None
    for op in ops:
        if mixing and op.scope in ("image", "sample"):
            raise UsageError(
                f"{_name(mixing)} works on whole batches, so it comes last: put {_name(op)} before it"
            )
        mixing = op if op.scope == "batch" else mixing
    return ops


def _check_pixels(flat: Sequence[Op], *, gray: bool) -> None:
    to_floats = on_floats = None
    for op in flat:
        if op.float_type and to_floats:
            raise UsageError("a transform has one Normalize or Standardize at most: keep one")
        if op.domain == "uint8" and to_floats:
            raise UsageError(f"{_name(op)} works on uint8 pixels: put it before {_name(to_floats)}")
        if on_floats and op.scope == "image":
            raise UsageError(f"{_name(on_floats)} runs in Python on floats: put {_name(op)} before it")
        if to_floats and isinstance(op, Call):
            on_floats = op
        to_floats = op if op.float_type else to_floats
        gray |= op.leaves_one_channel
        op.check_pixels(floats=bool(to_floats), gray=gray)
    if isinstance(on_floats, Call) and not on_floats.is_last:
        raise UsageError(f"{_name(on_floats)} runs in Python on floats, so it must be the last step of all")


def _name(op: Op) -> str:
    return op.name if isinstance(op, Call) else type(op).__name__


def flattened(ops: Sequence[Op], depth: int = 0) -> Iterator[Op]:
    """Every op in the order that they run, each before those inside it."""
    for op in ops:
        check_depth(depth)
        if type(op) not in OP_TYPES.values():
            raise UsageError(
                f"{type(op).__name__} is none of feedline.ops, and a subclass of one has no implementation; "
                "write a function instead"
            )
        yield op
        yield from flattened(op.inner, depth + 1)


def check_count(ops: Sequence[object]) -> None:
    if len(ops) > MAX_OPS:
        raise UsageError(f"a transform has at most {MAX_OPS} ops, not {len(ops)}")


def check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise UsageError(f"RandomApply and RandomChoice nest at most {MAX_NESTING} deep")
