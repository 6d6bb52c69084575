"""From an op's declaration to its implementation, which lies in the module of the same family."""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

from feedline.ops.base import Op

T = TypeVar("T")

_IMPLEMENTATIONS: dict[type[Op], Any] = {}


def implements(*kinds: type[Op]) -> Callable[[T], T]:
    """An image op's implementation takes (op, recording, keys). A batch op's takes a WholeBatch in place of
    the recording, and a FieldOp's is a FieldStep.
    """

    def register(implementation: T) -> T:
        _IMPLEMENTATIONS.update(dict.fromkeys(kinds, implementation))
        return implementation

    return register


def implementation_of(kind: type[Op]) -> Any:
    """Families load on first use, so that a process loads only those of its streams."""
    if kind not in _IMPLEMENTATIONS:
        importlib.import_module(f".{kind.__module__.rpartition('.')[2]}", __package__)
    assert kind in _IMPLEMENTATIONS, f"nothing in transform/ops has @implements(ops.{kind.__name__})"
    return _IMPLEMENTATIONS[kind]
