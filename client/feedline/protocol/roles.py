"""What a stream may say of its fields: how each follows the image, and which keypoints a flip swaps."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .checks import choice, integer, text
from .errors import UsageError

ROLES = ("mask", "target", "boxes", "keypoints", "objects")
_MAX_FIELDS = _MAX_KEYPOINTS = 4096


def checked_roles(roles: Any) -> dict[str, str] | None:
    """Sorted, so that equal streams have equal specs."""
    if not isinstance(roles, Mapping):
        raise UsageError(
            f'roles must map fields to roles, as in {{"seg": "mask"}}, not {reprlib.repr(roles)}'
        )
    integer("the number of roles", len(roles), 0, _MAX_FIELDS)
    names = sorted(text("each field in roles", name) for name in roles)
    return {name: choice(f"the role of {reprlib.repr(name)}", roles[name], ROLES) for name in names} or None


def checked_keypoint_pairs(pairs: Any) -> tuple[tuple[int, int], ...]:
    pairs = pairs.tolist() if isinstance(pairs, np.ndarray) else pairs
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    ):
        raise UsageError(
            "keypoint_pairs must list the points that a flip swaps, as in [(1, 2), (3, 4)], or be [] for "
            f"none, not {reprlib.repr(pairs)}"
        )
    integer("the number of keypoint_pairs", len(pairs), 0, _MAX_KEYPOINTS)
    points = [integer("each of keypoint_pairs", each, 0, _MAX_KEYPOINTS) for pair in pairs for each in pair]
    if len(set(points)) < len(points):
        raise UsageError(f"keypoint_pairs may name each point once, not as in {reprlib.repr(pairs)}")
    return tuple(sorted((min(pair), max(pair)) for pair in zip(points[::2], points[1::2], strict=True)))
