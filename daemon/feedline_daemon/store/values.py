"""Choosing a field for Python values, and checking values against a field."""

import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from .fields import Field, make_field


class Encoded(bytes):
    """An image as it is stored: a file's bytes, or a raw cell."""


def field_for(name: str, value: Any) -> Field:
    """From one value. A list may differ in length from record to record; an array may not."""
    if isinstance(value, list | tuple):
        if not value:
            raise ValueError("an empty list does not show what it would hold")
        item = field_for(name, value[0])
        if item.many:
            item = field_for(name, np.asarray(value[0]))
        kind = "float" if item.kind == "int" and any(isinstance(each, float) for each in value) else item.kind
        shape = (None, *item.shape[1:]) if item.shape else ()
        return make_field(name, kind, dtype=item.dtype, shape=shape, many=True)
    if isinstance(value, Encoded):
        return make_field(name, "image")
    if isinstance(value, str):
        return make_field(name, "text")
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biufc":
        return make_field(
            name, "array", dtype=value.dtype, shape=value.shape if value.size else (None, *value.shape[1:])
        )
    if isinstance(value, np.ndarray | np.generic) and not value.ndim and value.dtype.kind in "biufU":
        return field_for(name, value.item())
    if isinstance(value, numbers.Real):
        return make_field(name, "int" if isinstance(value, numbers.Integral) else "float")
    raise ValueError(
        f"{describe(value)} is not an image, a number, text, an array of numbers, or a list of them"
    )


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype.name}{list(value.shape)}"
    if isinstance(value, numbers.Real):
        return reprlib.repr(value)
    return "an image" if isinstance(value, Encoded) else f"a value of type {type(value).__name__}"


def conform(field: Field, value: Any) -> Any:
    """The value as the field stores it. Raises ValueError rather than change a number or a shape."""
    if not field.many:
        return _conform_item(field, value)
    if not isinstance(value, list | tuple) and not (isinstance(value, np.ndarray) and value.ndim):
        raise ValueError(f"{describe(value)} is not a {field.describe()}")
    return [_conform_item(field, item) for item in value]


def _conform_item(field: Field, value: Any) -> Any:
    if field.dtype is None:
        if isinstance(value, Encoded if field.kind == "image" else str):
            return value
    elif type(value) is int and field.kind == "int" and -(2**63) <= value < 2**63:
        return value
    elif not isinstance(value, str | bytes):
        array, wanted = np.asarray(value), np.dtype(field.dtype)
        if not array.size and field.shape[:1] == (None,):
            return np.zeros((0, *field.row_shape[1:]), wanted)
        if array.dtype.kind in "biufc" and _has_shape(array, field.shape):
            if array.dtype == wanted or _survives(array, wanted):
                return array
            raise ValueError(f"{describe(value)} does not fit {field.describe()} without loss")
    raise ValueError(f"{describe(value)} is not {field.describe()}")


def _survives(array: np.ndarray, wanted: np.dtype) -> bool:
    """Floats may be rounded, but may not overflow."""
    if array.dtype.kind == "c" != wanted.kind:
        return False
    with np.errstate(all="ignore"):
        cast = array.astype(wanted)
    return (
        np.array_equal(np.isinf(cast), np.isinf(array))
        if wanted.kind in "fc"
        else np.array_equal(cast, array)
    )


def _has_shape(array: np.ndarray, shape: Sequence[int | None]) -> bool:
    return array.ndim == len(shape) and all(
        want in (None, got) for want, got in zip(shape, array.shape, strict=True)
    )
