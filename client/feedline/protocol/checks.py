"""Argument checks that return plain Python values, so that numpy scalars can go on the wire."""

import math
import numbers
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np

from .errors import UsageError


def integer(name: str, value: Any, low: int = 0, high: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        bounds = f"of at least {low}" if high == 2**63 - 1 else f"from {low} to {high}"
        raise UsageError(f"{name} must be an integer {bounds}, not {reprlib.repr(value)}")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise UsageError(f"{name} must be a finite number, not {reprlib.repr(value)}")
    if not low <= float(value) <= high:
        raise UsageError(f"{name} must be from {low} to {high}, not {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {reprlib.repr(value)}")
    return value


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{name} must be text, not {reprlib.repr(value)}")
    return str(value)
