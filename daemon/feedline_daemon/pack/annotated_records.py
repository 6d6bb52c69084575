"""The records of a DatasetWriter whose fields have roles. A record is checked as a whole."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline import BadRecordError, UsageError
from feedline.protocol.roles import checked_keypoint_pairs
from feedline_daemon.imaging.masks import BadImage, header_of
from feedline_daemon.store.packed.writer import StoreWriter
from feedline_daemon.store.schema import OBJECT_NAMES, Field, Role, Schema, make_field
from feedline_daemon.transform import record_fit

from . import role_values
from .checked_values import CheckedValues, blaming

_log = logging.getLogger("feedline")

_ARGUMENTS = {"mask": "masks", "target": "targets"}


class CheckedRecord(NamedTuple):
    fields: dict[str, Field]
    stored: dict[str, Any]
    seek_indexes: dict[str, bytes]


def roles_by_name(named: Mapping[Role, Collection[str]]) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for role, names in named.items():
        for name in [names] if isinstance(names, str) else names:
            if roles.setdefault(name, role) != role:
                raise UsageError(f"{name!r} is named as {roles[name]} and as {role}; a field has one role")
    return roles


def checked_pairs(pairs: Any, roles: Mapping[str, Role]) -> list[tuple[int, int]] | None:
    if pairs is None:
        return None
    if "keypoints" not in roles.values():
        raise UsageError("keypoint_pairs is for keypoints; name their field, as in keypoints=['keypoints']")
    return list(checked_keypoint_pairs(pairs))


class AnnotatedRecords:
    def __init__(
        self,
        roles: dict[str, Role],
        pairs: Sequence[tuple[int, int]] | None,
        checked: CheckedValues,
        max_pixels: int,
    ) -> None:
        self._roles, self._pairs = roles, checked_pairs(pairs, roles)
        self._checked, self._max_pixels = checked, max_pixels
        self._has_objects = not {"boxes", "keypoints"}.isdisjoint(roles.values())
        self._wide_masks: set[str] = set()
        # The fields without a role that have had a value for each object in every record so far.
        self._candidates: list[Field] | None = None

    def check(self, number: int, known: Mapping[str, Field], given: Mapping[str, Any]) -> CheckedRecord:
        if absent := [name for name in self._roles if name not in given]:
            role = self._roles[absent[0]]
            raise UsageError(
                f"{_ARGUMENTS.get(role, role)}= names {absent[0]!r}, and record {number} has {list(given)}"
            )
        fields: dict[str, Field] = {}
        stored, seek_indexes = {}, {}
        for name, value in given.items():
            if self._roles.get(name) not in ("mask", "boxes", "keypoints"):
                fields[name], stored[name], seek_indexes[name] = self._plain(
                    number, name, known.get(name), value
                )
        if (image := Schema(list(fields.values())).annotated_image) is None:
            raise UsageError(
                f"fields with a role follow an image, and record {number} has none; write a file's bytes "
                "or uint8 pixels as `image`, and give that field no role"
            )
        size = record_fit.upright_size(header_of(stored[image.name]))
        for name in [name for name in given if name not in fields]:
            with blaming(number, name):
                fields[name], stored[name] = self._annotation(name, known.get(name), given[name], size)
        fields = {name: fields[name] for name in known or given}
        schema = Schema(list(fields.values()), keypoint_pairs=self._pairs)
        if not known:
            self._check_fields(schema)
        try:
            return CheckedRecord(fields, record_fit.made_upright(schema, stored), seek_indexes)
        except BadImage as error:
            raise BadRecordError(f"record {number}: {error}") from None

    def _annotation(self, name: str, known: Field | None, value: Any, size: tuple[int, int]) -> Any:
        if self._roles[name] == "mask":
            return role_values.mask_value(name, known, value, size, self._max_pixels)
        if self._roles[name] == "boxes":
            return role_values.boxes_value(name, value)
        return role_values.keypoints_value(name, known, value)

    def _plain(self, number: int, name: str, known: Field | None, value: Any) -> tuple[Field, Any, bytes]:
        role = self._roles.get(name)
        is_usual = self._has_objects and name in OBJECT_NAMES and not role
        if role == "target":
            with blaming(number, name):
                value = role_values.file_bytes(value)
            known = known or make_field(name, "image").with_role(role)
        elif is_usual and not known and isinstance(value, list | tuple) and (name == "area" or not value):
            known = make_field(name, "float" if name == "area" else "int", many=True).with_role("objects")
        field, stored, seek_index = self._checked.value(number, name, known, value)
        if not known and (role == "objects" or (is_usual and field.has_length)):
            if not field.has_length:
                raise UsageError(
                    f"record {number}, field {name!r}: objects= needs a list or an array with a value "
                    f"for each box, not {field.describe()}"
                )
            if not field.many:
                # An empty array is of floats unless told otherwise, which labels are not.
                is_untyped = is_usual and name != "area" and not stored.size and stored.dtype.kind == "f"
                dtype = np.int64 if is_untyped else field.dtype
                field = make_field(name, "array", dtype=dtype, shape=(None, *field.shape[1:]))
            field = field.with_role("objects")
        return field, stored, seek_index

    def _check_fields(self, schema: Schema) -> None:
        has_instances = any(field.is_instances for field in schema.fields)
        if "objects" in self._roles.values() and not self._has_objects and not has_instances:
            raise UsageError(
                "objects= is for fields beside boxes, keypoints or instance masks; name those too"
            )
        highest = max(map(max, self._pairs or ()), default=0)
        for field in schema.fields:
            if field.role == "keypoints" and highest >= field.row_shape[1]:
                raise UsageError(
                    f"keypoint_pairs names the point {highest}, and {field.name!r} has the points "
                    f"0 to {field.row_shape[1] - 1}"
                )

    def note_written(self, record: CheckedRecord) -> None:
        schema = Schema(list(record.fields.values()))
        self._wide_masks |= record_fit.wide_masks(schema, record.stored)
        if self._has_objects:
            (count,) = set(record_fit.object_counts(schema, record.stored).values())
            if self._candidates is None:
                self._candidates = [field for field in schema.fields if not field.role and field.has_length]
            self._candidates = [each for each in self._candidates if len(record.stored[each.name]) == count]

    def finish(self, store: StoreWriter) -> dict[str, Any]:
        """Gives the fields that were found their role, and returns the details for the manifest."""
        for field in self._candidates or ():
            if not field.is_regular and store.records > 1:
                store.amend(field.with_role("objects"))
            else:
                _log.warning(
                    "DatasetWriter: %r is as long as the boxes, perhaps by chance, so it will not lose a "
                    "value when a crop drops a box; if it should, pass objects=[%r]",
                    field.name,
                    field.name,
                )
        return {
            "wide_masks": sorted(self._wide_masks),
            "keypoint_pairs": self._pairs,
            "annotated_upright": "mask" in self._roles.values(),
        }
