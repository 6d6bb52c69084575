"""A batch's image fields, turned back into pictures that one can look at."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ops import Custom, Normalize, Whiten
from ..ops.base import Op
from ..ops.calls import Call
from ..protocol.spec import Spec

_CHANNELS = (1, 3, 4)
# More of its values than this outside 0 to 255 show that a Python step has rescaled an image.
_MOST_OUT_OF_RANGE = 0.05


@dataclass(frozen=True)
class Picture:
    field: str
    pixels: np.ndarray  # uint8 HWC RGB
    # Its scale is unknown, so its least value is black and its greatest white.
    is_stretched: bool
    is_finite: bool
    # Where it lies along the row's leading axes: of a sample's records, and of views.
    place: tuple[int, ...]


def image_fields(
    batch: Mapping[str, Any], spec: Spec, stored: Mapping[str, str], roles: Mapping[str, str]
) -> dict[str, list]:
    """The fields that may hold images, with the ops that made each view. `stored` has the dataset's types."""
    made = {name: [spec.transform] for name, kind in stored.items() if kind in ("image", "list of image")}
    targets = [name for name, role in roles.items() if role == "target"]
    made |= {name: [spec.transform] for name in targets}
    for view, transforms in spec.named_views.items():
        names = [view, *(name for name in targets if _is_part(name, view))]
        made |= {name: [(*spec.transform, *ops) for ops in transforms] for name in names}
    has_custom = any(isinstance(op, Custom) for op in spec.transform)
    fields = {}
    for name, values in batch.items():
        is_annotation = roles.get(name, "image") not in ("image", "target")
        if is_annotation or (spec.collate == "pad" and name.endswith(".size")):
            continue
        # A Python step that returns a list or a dict makes fields such as "image.0".
        if source := next((each for each in (name, *made) if each in made and _is_part(name, each)), None):
            fields[name] = made[source]
        elif has_custom and name not in stored and getattr(values, "ndim", 0) > 3:
            fields[name] = [()]
    return fields


def _is_part(name: str, source: str) -> bool:
    return name == source or name.startswith(f"{source}.")


def pictures(name: str, value: Any, transforms: Sequence[Sequence[Op]], spec: Spec) -> Iterator[Picture]:
    """Those in one row of a field. The innermost of its leading axes runs over `transforms`."""
    for number, (place, image) in enumerate(_images(value, (), planar=spec.layout == "nchw")):
        ops = transforms[number % len(transforms)]
        image = image[..., ::-1] if spec.color == "bgr" else image
        levels = _levels(name, image[..., :3].astype(np.float32), image.dtype, ops)
        is_stretched = levels is None
        levels = _stretched(image[..., :3]) if levels is None else levels
        pixels = np.nan_to_num(levels).round().clip(0, 255).astype(np.uint8)
        pixels = np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
        yield Picture(name, pixels, is_stretched, bool(np.isfinite(image).all()), place)


def _images(
    value: Any, place: tuple[int, ...], *, planar: bool
) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """As HWC. A Python step may return either layout, a bare plane, or something that is no image."""
    if isinstance(value, list) or np.ndim(value) > 3:
        for number, item in enumerate(value):
            yield from _images(item, (*place, number), planar=planar)
    elif np.ndim(value) >= 2 and value.size and value.dtype.kind in "biuf":
        value = np.atleast_3d(value)
        if value.shape[0] in _CHANNELS and (planar or value.shape[2] not in _CHANNELS):
            yield place, np.moveaxis(value, 0, -1)
        elif value.shape[2] in _CHANNELS:
            yield place, value
        else:
            yield from ((place, plane) for plane in value[..., None])


def _levels(name: str, image: np.ndarray, dtype: np.dtype, ops: Sequence[Op]) -> np.ndarray | None:
    """From 0 to 255, or None where the ops do not tell how."""
    to_floats = next((op for op in ops if op.float_type), None)
    whitening = [op for op in ops if isinstance(op, Whiten) and op.field == name]
    if dtype == np.uint8:
        return image
    if whitening:
        for op in reversed(whitening):
            std = _like(image, op.std)
            image = image * np.where(std == 0, 1, std) + _like(image, op.mean)
        return image
    if isinstance(to_floats, Normalize):
        image = image * _like(image, to_floats.std) + _like(image, to_floats.mean)
    elif to_floats:
        return None
    is_python = not to_floats or any(isinstance(op, Call) and op.is_last for op in ops)
    if is_python and np.mean((image < -0.01) | (image > 1.01)) > _MOST_OUT_OF_RANGE:
        return None
    return 255 * image


def _like(image: np.ndarray, given: Any) -> np.ndarray:
    """A number, or one for each channel, pixel or element, so that it broadcasts against an HWC image."""
    values = np.asarray(given, np.float32)
    return values[..., None] if values.ndim in (0, 2) else values[..., : image.shape[2]]


def _stretched(image: np.ndarray) -> np.ndarray:
    image = image.astype(np.float64)
    finite = image[np.isfinite(image)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    return (image.clip(low, high) - low) * (255 / (high - low or 1))
