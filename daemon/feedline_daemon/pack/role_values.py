"""A caller's masks, boxes and keypoints as they are stored. These functions raise ValueError or BadImage."""

import numbers
import os
from typing import Any

import numpy as np
from msgspec.structs import replace

from feedline_daemon.imaging import masks
from feedline_daemon.store.schema import Field, make_field
from feedline_daemon.store.values import describe

from .images import read_file
from .pillow_files import is_pillow

_FILES = (str, os.PathLike, bytes, bytearray, memoryview)


def file_bytes(value: Any) -> Any:
    """What a path's file holds. Any other value stays as it is."""
    if not isinstance(value, str | os.PathLike):
        return value
    try:
        return read_file(os.fspath(value))
    except masks.BadImage as error:
        raise masks.BadImage(f"cannot read {os.fspath(value)!r}: {error}") from None


def _ids(value: Any, max_pixels: int) -> np.ndarray:
    if isinstance(value, _FILES):
        return masks.decode(bytes(file_bytes(value)), max_pixels)
    if is_pillow(value):
        try:
            return masks.ids_of(value)
        except OSError as error:
            raise masks.BadImage(str(error)) from None
    if not isinstance(value, list | tuple) or not value or isinstance(value[0], numbers.Real | np.bool_):
        return np.asarray(value)
    planes = [_ids(plane, max_pixels) for plane in value]
    if len(shapes := {plane.shape for plane in planes}) > 1:
        raise ValueError(f"its instances differ in size, {sorted(shapes)}; give each the size of the image")
    return np.stack(planes)


def mask_value(
    name: str, known: Field | None, value: Any, image_size: tuple[int, int], max_pixels: int
) -> tuple[Field, bytes]:
    """An empty list is no instances."""
    if value is None:
        raise ValueError("None cannot be stored; write zeros for an empty mask, or [] for no instances")
    if isinstance(value, _FILES):
        cell = masks.for_packing(bytes(file_bytes(value)), max_pixels)
    else:
        ids = _ids(value, max_pixels)
        cell = masks.encode(np.zeros((0, *image_size), np.uint8) if ids.shape[:1] == (0,) else ids)
    shape = () if masks.describe(cell, max_pixels).count is None else (None,)
    if known and known.shape != shape:
        forms: dict[tuple[int | None, ...], str] = {(): "[height, width]", (None,): "[n, height, width]"}
        raise ValueError(f"the mask is {forms[shape]}, and that of the first record was {forms[known.shape]}")
    return replace(make_field(name, "image"), shape=shape, role="mask"), cell


def _numbers(value: Any, form: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"its rows differ in length, and {form}") from None
    if array.dtype.kind not in "iuf":
        raise ValueError(f"{describe(value)} is not numbers, and {form}; for no objects, write []")
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def boxes_value(name: str, value: Any) -> tuple[Field, np.ndarray]:
    form = "boxes are [n, 4], as x1, y1, x2, y2 in pixels"
    boxes = _numbers(value, form)
    boxes = boxes.reshape(0, 4) if not boxes.size else boxes
    if boxes.shape[1:] != (4,):
        raise ValueError(f"its shape is {list(boxes.shape)}, and {form}")
    if not np.isfinite(boxes).all():
        raise ValueError(f"a box has NaN or infinity, and {form}")
    if len(reversed_rows := np.flatnonzero((boxes[:, 2:] < boxes[:, :2]).any(axis=1))):
        row = reversed_rows[0]
        raise ValueError(
            f"box {row}, {boxes[row].tolist()}, ends before it starts; {form}, "
            "so for x, y, width, height, add x and y to the last two"
        )
    return make_field(name, "array", dtype=np.float32, shape=(None, 4)).with_role("boxes"), boxes


def keypoints_value(name: str, known: Field | None, value: Any) -> tuple[Field, np.ndarray]:
    form = f"keypoints are [n, {known.shape[1] if known else 'k'}, 3], as x, y, visibility"
    points = _numbers(value, form)
    if points.shape[:1] == (0,) and known:
        points = points.reshape(0, *known.row_shape[1:])
    if points.shape == (0,):
        raise ValueError(
            "an empty list does not show how many points an object has; write np.zeros((0, k, 3))"
        )
    if points.shape[2:] != (3,) or not points.shape[1] or (known and known.shape[1] != points.shape[1]):
        raise ValueError(f"its shape is {list(points.shape)}, and {form}")
    if not np.isfinite(points).all():
        raise ValueError("a keypoint has NaN or infinity; write one that is not labelled as 0, 0, 0")
    field = make_field(name, "array", dtype=np.float32, shape=(None, *points.shape[1:]))
    return field.with_role("keypoints"), points
