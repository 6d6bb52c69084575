"""A stream's `roles` and `keypoint_pairs`, laid over its dataset's schema."""

from typing import cast

import numpy as np
from msgspec.structs import replace

from feedline import UsageError
from feedline.protocol.spec import Spec
from feedline_daemon.store.schema import OBJECT_NAMES, Field, Role, Schema

_NEEDS = {
    "mask": "one image in each record",
    "target": "one image in each record",
    "boxes": "numbers of shape [n, 4], as x1, y1, x2, y2",
    "keypoints": "numbers of shape [n, k, 3], as x, y, visibility",
    "objects": "an array or a list, with a value for each box",
}


def _fits(field: Field, role: str) -> bool:
    if role in ("mask", "target"):
        return field.kind == "image" and not field.many
    if role == "objects":
        return field.has_length
    if field.kind != "array" or field.many or np.dtype(field.dtype).kind not in "iuf":
        return False
    return (len(field.shape), field.shape[-1:]) == ((2, (4,)) if role == "boxes" else (3, (3,)))


def _with_role(field: Field, role: str, dataset: str) -> Field:
    if field.role not in (None, role):
        raise UsageError(
            f"roles: {field.name!r} of {dataset!r} was stored as {field.role!r}, so it cannot be {role!r}"
        )
    if not _fits(field, role):
        raise UsageError(
            f"roles: {field.name!r} of {dataset!r} is {field.describe()}, and the role {role!r} needs "
            f"{_NEEDS[role]}; write it in that form with feedline_daemon.DatasetWriter"
        )
    return replace(field, role=cast(Role, role))


def _declared_fields(schema: Schema, roles: dict[str, str], dataset: str) -> list[Field]:
    declared = {name: _with_role(schema.field(name, dataset), role, dataset) for name, role in roles.items()}
    if {"boxes", "keypoints"} & set(roles.values()):
        for field in schema.fields:
            if field.name in OBJECT_NAMES and not field.role and _fits(field, "objects"):
                declared.setdefault(field.name, replace(field, role="objects"))
    fields = [declared.get(field.name, field) for field in schema.fields]
    if not any(field.is_plain_image for field in fields):
        raise UsageError(
            f"roles: a field with a role follows its record's image, and that leaves {dataset!r} with no "
            "image; give the image itself no role"
        )
    return fields


def _check_pairs(fields: list[Field], pairs: tuple[tuple[int, int], ...], dataset: str) -> None:
    if not (keypoints := [field for field in fields if field.role == "keypoints"]):
        raise UsageError(
            f"keypoint_pairs is for keypoints, and {dataset!r} has none; name their field, as with "
            "roles={'keypoints': 'keypoints'}"
        )
    highest = max(map(max, pairs), default=-1)
    for field in keypoints:
        if highest >= (count := field.shape[1] or 0):
            raise UsageError(
                f"keypoint_pairs names the point {highest}, and {field.name!r} of {dataset!r} has the "
                f"points 0 to {count - 1}"
            )


def with_roles(schema: Schema, spec: Spec, dataset: str) -> Schema:
    """Doing it twice changes nothing. `dataset` is its name, for messages."""
    if spec.roles:
        schema = replace(schema, fields=_declared_fields(schema, dict(spec.roles), dataset))
    if spec.keypoint_pairs is not None:
        _check_pairs(schema.fields, pairs := tuple(spec.keypoint_pairs), dataset)
        schema = replace(schema, keypoint_pairs=list(pairs))
    return schema
