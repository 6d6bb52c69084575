"""What several datasets hold together: the fields that they agree on, and one list of classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xxhash
from msgspec.structs import replace

from feedline.protocol.choice import SOURCE

from .manifest import FORMAT, Manifest
from .schema import Field, make_field

LABEL = "label"
OBJECT_LABELS = "labels"
SOURCE_FIELD = make_field(SOURCE, "int")


class Joined(NamedTuple):
    manifest: Manifest
    # For each member, the joint number of each of its classes. Empty where all labels stay as they are.
    class_numbers: list[np.ndarray]
    # Why each field that a member has and the join lacks is so.
    conflicts: dict[str, str]


def join(names: Sequence[str], members: Sequence[Manifest]) -> Joined:
    """`names` are for messages."""
    named = dict(zip(names, members, strict=True))
    classes, class_numbers = _joint_classes(members)
    conflicts, fields = {}, []
    for name in dict.fromkeys(field.name for member in members for field in member.fields):
        if conflict := _conflict(name, named, renumbers=bool(class_numbers)):
            conflicts[name] = conflict
        else:
            own = [field for member in members if (field := member.field(name))]
            fields.append(next((field for field in own if field.storage == "cells"), own[0]))
    records = sum(member.records for member in members)
    field_bytes: Counter[str] = Counter()
    for member in members:
        field_bytes.update(member.field_bytes)
    vocabulary = members[0].vocabulary
    manifest = Manifest(
        format=FORMAT,
        fingerprint=xxhash.xxh3_128_hexdigest(" ".join(member.fingerprint for member in members).encode()),
        records=records,
        fields=fields if SOURCE in conflicts else [*fields, SOURCE_FIELD],
        field_bytes={SOURCE: 0, **field_bytes},
        shards=[],
        columns={},
        classes=classes or None,
        vocabulary=vocabulary if all(member.vocabulary == vocabulary for member in members) else None,
        longest={
            name: max(member.longest[name] for member in members)
            for name in members[0].longest
            if all(name in member.longest for member in members)
        },
        wide_masks=sorted({name for member in members for name in member.wide_masks}),
        keypoint_pairs=members[0].keypoint_pairs,
        annotated_upright=all(member.annotated_upright for member in members),
    )
    return Joined(manifest, class_numbers, conflicts)


def _joint_classes(members: Sequence[Manifest]) -> tuple[list[str], list[np.ndarray]]:
    """The first member's classes keep their numbers, and new names follow as they come."""
    lists = [member.classes for member in members if member.classes]
    if all(each == lists[0] for each in lists):
        return lists[0] if lists else [], []
    joint: dict[tuple[str, int], int] = {}
    numbers = []
    for member in members:
        seen: Counter[str] = Counter()  # namesakes in one dataset, such as ImageNet's two cranes, stay apart
        own = []
        for name in member.classes or ():
            seen[name] += 1
            own.append(joint.setdefault((name, seen[name]), len(joint)))
        numbers.append(np.array(own, np.int64))
    return [name for name, _ in joint], numbers


def _conflict(name: str, members: Mapping[str, Manifest], *, renumbers: bool) -> str | None:
    fields = {dataset: field for dataset, member in members.items() if (field := member.field(name))}
    first, field = next(iter(fields.items()))
    if name == SOURCE:
        return f"{first!r} has a field {name!r} of its own, and each joined batch gets one"
    for dataset in members:
        if dataset not in fields:
            return f"{first!r} has the field {name!r} and {dataset!r} has not"
        if replace(fields[dataset], storage=field.storage) != field:
            return (
                f"{name!r} is {field.describe()} in {first!r} and {fields[dataset].describe()} in {dataset!r}"
            )
    if field.role == "keypoints":
        orders = {dataset: member.schema.mirrored_keypoints(field) for dataset, member in members.items()}
        if other := next((dataset for dataset in members if orders[dataset] != orders[first]), None):
            return f"{name!r} has other keypoint_pairs in {first!r} than in {other!r}"
    if renumbers and (conflict := _class_conflict(field, members)):
        return conflict
    holds_words = field.is_ragged and str(field.dtype)[1] in "iu"
    if holds_words and any(member.vocabulary != members[first].vocabulary for member in members.values()):
        return f"{name!r} may hold word numbers, and the vocabularies differ"
    return None


def _has_labels(member: Manifest) -> bool:
    of_objects = member.field(OBJECT_LABELS)
    return bool(member.field(LABEL) or (of_objects and of_objects.role == "objects"))


def _class_conflict(field: Field, members: Mapping[str, Manifest]) -> str | None:
    """Where the members' classes differ, so that numbers must change."""
    if field.name == OBJECT_LABELS and field.role == "objects":
        return f"the classes differ, and {field.name!r} keeps each dataset's own numbers for them"
    if field.name != LABEL:
        unlabelled = (name for name, member in members.items() if member.classes and not _has_labels(member))
        may_count = field.kind == "int" or (field.role == "objects" and str(field.dtype)[1] in "iu")
        if may_count and (dataset := next(unlabelled, None)):
            return f"the classes differ, and as {dataset!r} has no {LABEL!r}, {field.name!r} may count them"
        return None
    if field.kind in ("array", "float"):
        return f"the classes differ, and {LABEL!r} is {field.describe()}, which cannot be renumbered"
    if field.kind == "int" and (
        dataset := next((name for name, m in members.items() if not m.classes), None)
    ):
        return f"the classes differ, and {dataset!r} has no class names to renumber its {LABEL!r} by"
    return None
