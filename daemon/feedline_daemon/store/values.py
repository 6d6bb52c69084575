"""Choosing a field for Python values, and checking values against a field."""

import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import DatasetError

from .schema import Field, Kind, make_field


class Encoded(bytes):
    """An image as it is stored: a file's bytes, or a raw cell."""


class Misfit(ValueError):
    """A value that does not fit `field` or, where that is None, any field."""

    def __init__(self, message: str, field: Field | None = None, value: Any = None) -> None:
        super().__init__(message)
        self.field, self.value = field, value


def field_for(name: str, value: Any) -> Field:
    """From one value. A list may differ in length from record to record; an array may not."""
    if isinstance(value, list | tuple):
        if not value:
            raise Misfit("an empty list does not show what it would hold", None, value)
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
    raise Misfit(
        f"{describe(value)} is not an image, a number, text, an array of numbers, or a list of them",
        None,
        value,
    )


def widened(name: str, known: Field | None, value: Any) -> Field | None:
    """The field that takes this value as well. Raises ValueError where none does."""
    if type(value) is int and known and known.kind == "int" and -(2**63) <= value < 2**63:
        return known
    if isinstance(value, list) and not value and (known is None or known.many):
        return known
    found = field_for(name, value)
    if known is None or found == known:
        conform(found, value)
        return found
    if {known.kind, found.kind} <= {"int", "float"}:
        kind: Kind = "float" if "float" in (known.kind, found.kind) else "int"
        return make_field(name, kind, many=known.many or found.many)
    if known.kind == found.kind == "array" and (known.dtype, known.many) == (found.dtype, found.many):
        if known.shape[1:] == found.shape[1:]:
            return make_field(
                name, "array", dtype=known.dtype, shape=(None, *known.shape[1:]), many=known.many
            )
        raise DatasetError(
            f"its field {name!r} has arrays of {list(known.shape)} and of {list(found.shape)}, "
            "and only the first length may vary; write the records with feedline_daemon.DatasetWriter"
        )
    raise ValueError(f"its {name!r} is {found.describe()}, where others have {known.describe()}")


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray) and not value.ndim:
        return describe(value.item())
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype.name}{list(value.shape)}"
    if isinstance(value, numbers.Real | None):
        return reprlib.repr(value)
    return "an image" if isinstance(value, Encoded) else f"a value of type {type(value).__name__}"


def conform(field: Field, value: Any) -> Any:
    """The value as the field stores it. Raises ValueError rather than change a number or a shape."""
    if not field.many:
        return _conform_item(field, value)
    if not isinstance(value, list | tuple) and not (isinstance(value, np.ndarray) and value.ndim):
        raise Misfit(f"{describe(value)} is not a {field.describe()}", field, value)
    return [_conform_item(field, item) for item in value]


def _conform_item(field: Field, value: Any) -> Any:
    if field.dtype is None:
        if isinstance(value, Encoded if field.kind == "image" else str):
            return value
    elif type(value) is int and field.kind == "int" and -(2**63) <= value < 2**63:
        return value
    elif not isinstance(value, str | bytes):
        try:
            array, wanted = np.asarray(value), np.dtype(field.dtype)
        except ValueError:
            raise Misfit(f"{describe(value)} is not {field.describe()}", field, value) from None
        if not array.size and field.shape[:1] == (None,):
            return np.zeros((0, *field.row_shape[1:]), wanted)
        if array.dtype.kind in "biufc" and _has_shape(array, field.shape):
            if array.dtype == wanted or _survives(array, wanted):
                return array
            raise Misfit(f"{describe(value)} does not fit {field.describe()} without loss", field, value)
    raise Misfit(f"{describe(value)} is not {field.describe()}", field, value)


def is_rounded(value: Any, dtype: str) -> bool:
    """Whether storing a value that conforms changes it."""
    if not isinstance(value, np.ndarray) or value.dtype == dtype or np.dtype(dtype).kind not in "fc":
        return False
    with np.errstate(all="ignore"):
        stored = value.astype(dtype)
        back = (stored if value.dtype.kind == "c" else stored.real).astype(value.dtype)
    return not np.array_equal(back, value, equal_nan=True)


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
