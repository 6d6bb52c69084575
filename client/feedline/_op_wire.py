"""Transforms as they cross the wire, and what is known of their output before any image is seen."""

import dataclasses
import inspect
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _checks
from . import ops as declared
from ._errors import UsageError
from ._field_ops import FieldOp
from ._op_base import MAX_SIDE, height_and_width
from ._op_base import Op as Op

MAX_OPS = 64
_OP_TYPES: dict[str, type[Op]] = {name: getattr(declared, name) for name in declared.__all__}
_FLIPS = (declared.RandomHorizontalFlip, declared.RandomVerticalFlip)
_CROPS = (declared.RandomResizedCrop, declared.CenterCrop, declared.RandomCrop)


def to_wire(transform: object) -> list[dict]:
    """Check what the user passed as `transform=`, and turn it into plain lists and dicts."""
    if transform is None:
        return []
    given: Sequence[Any] = transform if isinstance(transform, list | tuple) else [transform]
    for op in given:
        if type(op) not in _OP_TYPES.values():
            raise UsageError(f"transform takes a list of feedline.ops, {_why_not_an_op(op)}")
    _check_order(given)
    return [_item_of(op) for op in given]


def from_wire(items: list[dict]) -> tuple[Op, ...]:
    """Rebuild a transform from untrusted input. Raises only UsageError."""
    if not isinstance(items, list | tuple):
        raise UsageError(f"a transform must be a list of ops, not {reprlib.repr(items)}")
    _check_count(items)
    ops = tuple(_op_of(item) for item in items)
    _check_order(ops)
    return ops


def output_size(ops: Sequence[Op]) -> tuple[int, int] | None:
    """The (height, width) of every result, or None where it depends on the image."""
    size = None
    for op in ops:
        if isinstance(op, _CROPS) or (isinstance(op, declared.Resize) and isinstance(op.size, tuple)):
            size = height_and_width("size", op.size)
        elif isinstance(op, declared.Custom):
            size = None
        elif isinstance(op, declared.Resize) and size is not None:
            height, width = fitted_sizes(op, np.array([size]))[0].tolist()
            size = height, width
            if height * width > MAX_SIDE**2:
                raise UsageError(f"{op} would give {height} x {width} pixels: set its max_size")
    return size


def output_itemsize(ops: Sequence[Op]) -> int:
    normalize = find_normalize(ops)
    if normalize is None:
        return 1
    return 2 if normalize.dtype == "float16" else 4


def check_color(ops: Sequence[Op], color: str) -> None:
    _checks.choice("color", color, ("rgb", "bgr", "gray"))
    normalize = find_normalize(ops)
    if color != "gray" or normalize is None:
        return
    for name in ("mean", "std"):
        values = getattr(normalize, name)
        if len(set(values)) > 1:
            raise UsageError(f"color='gray' has one channel, so give Normalize one {name}, not {values}")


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


def _item_of(op: Op) -> dict:
    arguments = dataclasses.asdict(op).items()
    plain = {name: list(value) if isinstance(value, tuple) else value for name, value in arguments}
    return {"op": type(op).__name__, **plain}


def _op_of(item: object) -> Op:
    if not isinstance(item, dict):
        raise UsageError(f"an op must be a map with its name under 'op', not {reprlib.repr(item)}")
    arguments = dict(item)
    name = _checks.choice("an op's name", arguments.pop("op", None), _OP_TYPES)
    try:
        return _OP_TYPES[name](**arguments)
    except (TypeError, OverflowError) as error:
        signature = ", ".join(inspect.signature(_OP_TYPES[name]).parameters)
        raise UsageError(f"{name} takes ({signature}), not {reprlib.repr(arguments)}") from error


def _check_count(ops: Sequence[object]) -> None:
    if len(ops) > MAX_OPS:
        raise UsageError(f"a transform has at most {MAX_OPS} ops, not {len(ops)}")


def _check_order(ops: Sequence[Op]) -> None:
    _check_count(ops)
    normalized = False
    for op in ops:
        if isinstance(op, FieldOp):
            continue
        if normalized and isinstance(op, declared.Normalize):
            raise UsageError("a transform has one Normalize at most: merge the two")
        if normalized and not isinstance(op, _FLIPS):
            raise UsageError(f"{type(op).__name__} works on uint8 pixels: put it before Normalize")
        normalized |= isinstance(op, declared.Normalize)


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
