"""Which fields a loader yields, and how they are grouped."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._stream.batch import Batch
from ..ops.python_steps import is_grouped
from ..protocol.errors import UsageError

# The fields of a dict that each sample gets: their names, or a mapping of its keys to them.
Group: TypeAlias = Mapping[str, str] | Sequence[str]
Fields: TypeAlias = Mapping[str, str | Group] | Sequence[str | Group]
# What a batch has beside its fields.
ATTRIBUTES = ("index", "valid")
USUAL = ("image", "label")
OF_OBJECTS = {"boxes", "keypoints", "objects"}


def checked_fields(fields: Any) -> Fields | None:
    def are_names(given: Any, *, may_nest: bool) -> bool:
        entries = entries_of(given) if isinstance(given, Mapping | list | tuple) else []
        return bool(entries) and all(
            isinstance(each, str) or (may_nest and are_names(each, may_nest=False)) for each in entries
        )

    if fields is not None and not are_names(fields, may_nest=True):
        raise UsageError(
            'fields must be a list of names such as ["image", "label"], or a mapping of keys to them such as '
            '{"pixel_values": "image", "labels": "label"}; an inner list or mapping, as in '
            f'["image", ["boxes", "labels"]], is a dict for each sample; not {fields!r}'
        )
    return fields


def entries_of(fields: Fields) -> list[Any]:
    return list(fields.values() if isinstance(fields, Mapping) else fields)


def names_in(fields: Fields) -> list[str]:
    groups = ([each] if isinstance(each, str) else entries_of(each) for each in entries_of(fields))
    return [name for group in groups for name in group]


def has_groups(fields: Fields) -> bool:
    return not all(isinstance(each, str) for each in entries_of(fields))


def default_fields(batch: Batch, roles: Mapping[str, str]) -> Fields:
    """The images, and what a model learns of them. Where that is not known, all that the batch has."""
    # A transform's list or dict comes as "image.0", "image.1" and so on.
    names = list(dict.fromkeys("image" if name.startswith("image.") else name for name in batch))
    images = [name for name in names if roles.get(name) == "image"]
    annotations = [name for name in names if roles.get(name, "image") != "image"]
    if len(images) != 1 or not annotations:
        return USUAL if set(USUAL) <= set(names) and not annotations else names
    if not is_grouped([roles[name] for name in annotations]):
        return images[0], annotations[0]
    return images[0], [name for name in names if name != images[0] and _has_rows(batch.get(name))]


def _has_rows(value: Any) -> bool:
    return isinstance(value, list) or np.ndim(value) > 0
