"""Transforms as they cross the wire, and what is known of their output before any image is seen."""

import dataclasses
import inspect
import itertools
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import _checks
from . import ops as declared
from ._errors import UsageError
from ._field_ops import FieldOp
from ._op_base import MAX_SIDE, FinalOp, height_and_width
from ._op_base import Op as Op

MAX_OPS = 64  # counting those inside a RandomApply
MAX_NESTING = 4
_OP_TYPES: dict[str, type[Op]] = {name: getattr(declared, name) for name in declared.__all__}
_FLIPS = (declared.RandomHorizontalFlip, declared.RandomVerticalFlip)
_ERASERS = (declared.RandomErasing, declared.Cutout)
_CROPS = (declared.RandomResizedCrop, declared.CenterCrop, declared.RandomCrop)


def to_wire(transform: object) -> list[dict]:
    """Check what the user passed as `transform=`, and turn it into plain lists and dicts."""
    if transform is None:
        return []
    given: Sequence[Any] = transform if isinstance(transform, list | tuple) else [transform]
    for op in _flattened(given):
        if type(op) not in _OP_TYPES.values():
            raise UsageError(f"transform takes a list of feedline.ops, {_why_not_an_op(op)}")
    _check_order(given)
    return [_item_of(op) for op in given]


def from_wire(items: list[dict]) -> tuple[Op, ...]:
    """Rebuild a transform from untrusted input. Raises only UsageError."""
    if not isinstance(items, list | tuple):
        raise UsageError(f"a transform must be a list of ops, not {reprlib.repr(items)}")
    ops = _ops_of(items, depth=0)
    _check_order(ops)
    return ops


def output_size(ops: Sequence[Op]) -> tuple[int, int] | None:
    """The (height, width) of every result, or None where it depends on the image or on a draw."""
    return _size_after(ops, None)


def output_itemsize(ops: Sequence[Op]) -> int:
    normalize = find_normalize(ops)
    if normalize is not None and normalize.dtype == "float16":
        return 2
    return 4 if any(isinstance(op, FinalOp) for op in ops) else 1


def check_color(ops: Sequence[Op], color: str) -> None:
    _checks.choice("color", color, ("rgb", "bgr", "gray"))
    if color != "gray":
        return
    for op in itertools.dropwhile(lambda op: not isinstance(op, FinalOp), _flattened(ops)):
        names = ("mean", "std") if isinstance(op, declared.Normalize) else ()
        for name in ("value",) if isinstance(op, _ERASERS) else names:
            values = getattr(op, name)
            if isinstance(values, tuple) and len(set(values)) > 1:
                raise UsageError(
                    f"color='gray' has one channel, so give {type(op).__name__} one {name}, not {values}"
                )


def find_normalize(ops: Sequence[Op]) -> declared.Normalize | None:
    return next((op for op in ops if isinstance(op, declared.Normalize)), None)


def fitted_sizes(op: declared.Resize, sizes: np.ndarray) -> np.ndarray:
    """What a Resize makes of each (height, width), rounding down as torchvision does."""
    if isinstance(op.size, tuple):
        return np.broadcast_to(op.size, sizes.shape)
    if isinstance(op.size, int):
        sizes = sizes * op.size // sizes.min(axis=1, keepdims=True)
    if op.max_size is not None:
        longer = sizes.max(axis=1, keepdims=True)
        capped = np.maximum(sizes * op.max_size // longer, 1)
        sizes = capped if op.size is None else np.where(longer > op.max_size, capped, sizes)
    return sizes


def _size_after(ops: Sequence[Op], size: tuple[int, int] | None) -> tuple[int, int] | None:
    for op in ops:
        if isinstance(op, _CROPS) or (isinstance(op, declared.Resize) and isinstance(op.size, tuple)):
            size = height_and_width("size", op.size)
        elif isinstance(op, declared.RandomApply):
            applied = _size_after(op.transforms, size)
            size = applied if op.p == 1 or applied == size else None
        elif size is None or isinstance(op, declared.Custom | declared.RandomScale):
            size = None
        elif isinstance(op, declared.RandomRotation):
            size = None if op.expand else size
        elif isinstance(op, declared.Pad):
            left, top, right, bottom = np.asarray(op.padding).tolist()
            size = size[0] + top + bottom, size[1] + left + right
        elif isinstance(op, declared.Resize):
            height, width = fitted_sizes(op, np.array([size]))[0].tolist()
            size = height, width
            if height * width > MAX_SIDE**2:
                raise UsageError(f"{op} would give {height} x {width} pixels: set its max_size")
    return size


def _flattened(ops: Sequence[Op], depth: int = 0) -> Iterator[Op]:
    """Every op in the order that they run, each RandomApply before its contents."""
    _check_depth(depth)
    for op in ops:
        yield op
        if isinstance(op, declared.RandomApply):
            yield from _flattened(op.transforms, depth + 1)


def _item_of(op: Op) -> dict:
    if isinstance(op, declared.RandomApply):
        return {"op": "RandomApply", "transforms": [_item_of(inner) for inner in op.transforms], "p": op.p}
    arguments = dataclasses.asdict(op).items()
    plain = {name: list(value) if isinstance(value, tuple) else value for name, value in arguments}
    return {"op": type(op).__name__, **plain}


def _ops_of(items: Sequence[object], depth: int) -> tuple[Op, ...]:
    _check_depth(depth)
    _check_count(items)
    ops = tuple(_op_of(item, depth) for item in items)
    _check_count(list(_flattened(ops)))  # at every level, so that a wide tree is given up early
    return ops


def _op_of(item: object, depth: int) -> Op:
    if not isinstance(item, dict):
        raise UsageError(f"an op must be a map with its name under 'op', not {reprlib.repr(item)}")
    arguments = dict(item)
    name = _checks.choice("an op's name", arguments.pop("op", None), _OP_TYPES)
    if name == "RandomApply" and isinstance(arguments.get("transforms"), list | tuple):
        arguments["transforms"] = _ops_of(arguments["transforms"], depth + 1)
    try:
        return _OP_TYPES[name](**arguments)
    except (TypeError, OverflowError) as error:
        signature = ", ".join(inspect.signature(_OP_TYPES[name]).parameters)
        raise UsageError(f"{name} takes ({signature}), not {reprlib.repr(arguments)}") from error


def _check_count(ops: Sequence[object]) -> None:
    if len(ops) > MAX_OPS:
        raise UsageError(f"a transform has at most {MAX_OPS} ops, not {len(ops)}")


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise UsageError(f"RandomApply nests at most {MAX_NESTING} deep")


def _check_order(ops: Sequence[Op]) -> None:
    flat = list(_flattened(ops))
    _check_count(flat)
    final = None
    for op in flat:
        if isinstance(op, FinalOp):
            if final:
                raise UsageError("a transform has one Normalize or Standardize at most: keep one")
            final = type(op).__name__
        elif final and not isinstance(op, (*_FLIPS, *_ERASERS, declared.RandomApply, FieldOp)):
            raise UsageError(f"{type(op).__name__} works on uint8 pixels: put it before {final}")
        elif not final and isinstance(op, _ERASERS) and not _suits_uint8(op.value):
            raise UsageError(
                f"on uint8 pixels, {type(op).__name__}'s value is in whole levels from 0 to 255, "
                f"not {op.value}; for normalized units, put it after Normalize"
            )


def _suits_uint8(value: object) -> bool:
    return not isinstance(value, tuple) or all(level in range(256) for level in value)


def _why_not_an_op(value: object) -> str:
    kind = value if isinstance(value, type) else type(value)
    name = kind.__name__
    if value is kind and kind in _OP_TYPES.values():
        return f"not the class {name}: call it, as in ops.{name}(...)"
    if kind.__module__.startswith("torchvision"):
        if name in _OP_TYPES:
            return f"not torchvision's {name}: use feedline.ops.{name}, which takes the same arguments"
        if name == "Compose":
            return "not torchvision's Compose: pass a plain list, such as [ops.Resize(256), ...]"
        if name in ("ToTensor", "PILToTensor", "ToImage", "ToDtype"):
            return (
                f"not torchvision's {name}: leave it out. Batches are arrays already, "
                "and ops.Normalize(0, 1) gives floats from 0 to 1"
            )
    remedy = f"The ops are {', '.join(_OP_TYPES)}; for anything else, register a function and use ops.Custom"
    if callable(value):
        return f"which run in the daemon, so it cannot take {getattr(value, '__name__', name)}. {remedy}"
    return f"not {reprlib.repr(value)}. {remedy}"
