"""`sampler=` and `where=` as they cross the wire."""

import dataclasses
import os
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import samplers
from . import checks
from .declarations import Declaration, needed_arguments
from .errors import UsageError

_SAMPLERS = {name: getattr(samplers, name) for name in samplers.__all__}


def checked_sampler(sampler: Any) -> Declaration:
    if type(sampler) not in _SAMPLERS.values():
        raise UsageError(
            f"sampler must be one of feedline.samplers ({', '.join(_SAMPLERS)}), as in samplers.PK(k=4), "
            f"not {reprlib.repr(sampler)}"
        )
    return sampler


def sampler_to_wire(sampler: Declaration) -> dict[str, Any]:
    return {"sampler": type(sampler).__name__, **needed_arguments(sampler)}


def comparable_order(order: Mapping[str, Any]) -> dict[str, Any]:
    """With its sampler's defaults filled in, so that the orders of different releases compare equal."""
    if "sampler" not in order:
        return dict(order)
    sampler = sampler_from_wire(order["sampler"])
    return {**order, "sampler": {"sampler": type(sampler).__name__, **dataclasses.asdict(sampler)}}


def sampler_from_wire(item: object) -> Declaration:
    if not isinstance(item, dict):
        raise UsageError(f"a sampler must be a map with its name under 'sampler', not {reprlib.repr(item)}")
    arguments = dict(item)
    name = checks.choice("a sampler's name", arguments.pop("sampler", None), _SAMPLERS)
    try:
        return _SAMPLERS[name](**arguments)
    except (TypeError, OverflowError):
        raise UsageError(f"{name} does not take {reprlib.repr(arguments)}") from None


def checked_where(where: Any) -> dict[str, list[Any]]:
    if not isinstance(where, Mapping):
        raise UsageError(
            f'where must be a mapping such as {{"split": ["train", "restval"]}}, not {reprlib.repr(where)}'
        )
    return {checks.text("each name in where", name): _values(name, given) for name, given in where.items()}


def _values(name: str, given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    several = (
        given if isinstance(given, Iterable) and not isinstance(given, str | bytes | os.PathLike) else [given]
    )
    values = [value.item() if isinstance(value, np.generic) else value for value in several]
    if not values or not all(
        isinstance(v, str | float) or (isinstance(v, int) and abs(v) < 2**63) for v in values
    ):
        raise UsageError(f"where[{name!r}] must be one or more numbers or texts, not {reprlib.repr(given)}")
    return [int(value) if isinstance(value, bool) else value for value in values]
