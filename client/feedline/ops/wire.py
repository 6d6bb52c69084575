"""Ops as they cross the wire: maps with the class's name under "op"."""

import inspect
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

from ..protocol import checks
from ..protocol.code import Code, refuse
from ..protocol.errors import UsageError
from .base import Op
from .chains import OP_TYPES, check_count, check_depth, flattened

_INNER, _CODE = "transforms", "code"

# Each takes the step's name first. One gives the file that it has put the code in, the other its code.
SendCode = Callable[[str, Code], str]
LoadCode = Callable[[str, str], Code]


def to_wire(ops: Sequence[Op], send: SendCode = refuse) -> list[dict[str, Any]]:
    items = [{"op": type(op).__name__, **op.wire_arguments()} for op in ops]
    for op, item in zip(ops, items, strict=True):
        if op.inner:
            item[_INNER] = to_wire(op.inner, send)
        if isinstance(item.get(_CODE), Code):
            reason = f" ({item['reason']})" if item.get("reason") else ""
            item[_CODE] = send(item["name"] + reason, item[_CODE])
    return items


def from_wire(items: object, load: LoadCode | None = None, depth: int = 0) -> tuple[Op, ...]:
    """Rebuild ops from untrusted input. Raises only UsageError. Without `load`, no code is read."""
    if not isinstance(items, list | tuple):
        raise UsageError(f"a transform must be a list of ops, not {reprlib.repr(items)}")
    check_depth(depth)
    check_count(items)
    ops = tuple(_op_of(item, load, depth) for item in items)
    check_count(list(flattened(ops)))  # at every level, so that a wide tree is given up early
    return ops


def _op_of(item: object, load: LoadCode | None, depth: int) -> Op:
    if not isinstance(item, dict):
        raise UsageError(f"an op must be a map with its name under 'op', not {reprlib.repr(item)}")
    arguments = dict(item)
    name = checks.choice("an op's name", arguments.pop("op", None), OP_TYPES)
    if _INNER in arguments:
        arguments[_INNER] = from_wire(arguments[_INNER], load, depth + 1)
    if load and _CODE in arguments:
        arguments[_CODE] = load(arguments["name"], arguments[_CODE])
    try:
        return OP_TYPES[name].of_wire_arguments(arguments)
    except (TypeError, OverflowError) as error:
        signature = ", ".join(inspect.signature(OP_TYPES[name]).parameters)
        raise UsageError(f"{name} takes ({signature}), not {reprlib.repr(arguments)}") from error
