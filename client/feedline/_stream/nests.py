"""Applying a function to whatever lies in nested lists, tuples, mappings and dataclasses."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """New containers of the same types. What has a `to` method knows its own parts, and is a leaf."""
    if hasattr(value, "_map_leaves"):
        return value._map_leaves(function)
    if hasattr(value, "to"):
        return function(value)
    if isinstance(value, Mapping):
        items = {name: map_leaves(function, item) for name, item in value.items()}
        if not isinstance(value, MutableMapping):
            return type(value)(items)  # type: ignore[call-arg]
        mapping = copy.copy(value)
        for name, item in items.items():
            mapping[name] = item
        return mapping
    if isinstance(value, list | tuple):
        parts = [map_leaves(function, item) for item in value]
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(record, field.name, map_leaves(function, getattr(value, field.name)))
        return record
    return function(value)
