"""Whether a stored record's masks, boxes and keypoints fit its image, and turning them along with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline_daemon.imaging import masks
from feedline_daemon.imaging.description import BadImage, Header
from feedline_daemon.imaging.orientation import TRANSPOSES
from feedline_daemon.store.schema import Field, Schema

from .render import turns
from .render.moved_masks import MovedMasks
from .render.points import Boxes, Keypoints

Size = tuple[int, int]


def swaps_sides(header: Header) -> bool:
    return bool(turns.swaps_sides(np.array([header.orientation]), np.array([upright_size(header)]))[0])


def upright_size(header: Header) -> Size:
    return (header.width, header.height) if TRANSPOSES[header.orientation] else (header.height, header.width)


def needs_turn(role: str, size: Size, image: Header, *, exif: bool = True) -> bool:
    """For a mask or target, and an image that is delivered upright or as stored. Raises BadImage."""
    sizes = np.array([size])
    image_sizes = np.array([upright_size(image) if exif else (image.height, image.width)])
    fits, turned, _ = turns.match(role, sizes, image_sizes, np.array([swaps_sides(image)]))
    if not (fits | turned)[0]:
        raise BadImage(turns.misfit(f"the {role}", role, sizes[0], image_sizes[0]))
    return bool(turned[0])


def object_counts(schema: Schema, record: Mapping[str, Any]) -> dict[str, int]:
    """For each field that has a value for each object."""
    return {
        field.name: masks.describe(record[field.name], masks.NO_LIMIT).count or 0
        if field.is_instances
        else len(record[field.name])
        for field in schema.fields
        if field.is_instances or field.role in ("boxes", "keypoints", "objects")
    }


def checked_size(schema: Schema, record: Mapping[str, Any]) -> Size | None:
    """That of the masks, if there are any. Raises BadImage for a size or a count that does not fit."""
    counts = object_counts(schema, record)
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{count:,} in {name!r}" for name, count in counts.items())
        raise BadImage(
            f"its fields differ in the number of objects ({listed}); give each a value for every one"
        )
    image, sizes = schema.annotated_image, set()
    for field in schema.fields:
        if image is None or field.role not in ("mask", "target"):
            continue
        try:
            if field.role == "mask":
                sizes.add(size := masks.describe(record[field.name], masks.NO_LIMIT)[:2])
            else:
                size = upright_size(masks.header_of(record[field.name]))
            needs_turn(field.role, size, masks.header_of(record[image.name]))
        except BadImage as error:
            raise BadImage(f"in {field.name!r}, {error}") from None
    if len(sizes) > 1:
        raise BadImage("one of its masks is upright and another is not; give them one size")
    return next(iter(sizes), None)


def made_upright(schema: Schema, record: Mapping[str, Any], size: Size | None = None) -> dict[str, Any]:
    """Checks it as well. `size` is that of the image which was annotated, for where no mask shows it."""
    size, image = checked_size(schema, record) or size, schema.annotated_image
    if size and image:
        header = masks.header_of(record[image.name])
        if needs_turn("mask", size, header):
            return {**record} | {
                field.name: _turned(schema, field, record[field.name], header, exif=True)
                for field in schema.fields
                if field.role in ("mask", "boxes", "keypoints")
            }
    return dict(record)


def as_delivered(schema: Schema, field: Field, value: Any, image: Header, *, exif: bool) -> Any:
    """A field's value for an image whose EXIF swaps its sides, which is delivered upright or as stored."""
    if field.role == "mask":
        is_other = needs_turn("mask", masks.describe(value, masks.NO_LIMIT)[:2], image, exif=exif)
    else:
        is_other = schema.annotated_upright and not exif
    return _turned(schema, field, value, image, exif=exif) if is_other else value


def _turned(schema: Schema, field: Field, value: Any, image: Header, *, exif: bool) -> Any:
    """A mask, boxes or keypoints, by the moves that a stream makes."""
    sizes = np.array([upright_size(image) if exif else (image.height, image.width)])
    moves = turns.moves(np.ones(1, bool), np.array([image.orientation]), sizes, exif=exif)
    if field.role == "mask":
        moved = MovedMasks([memoryview(value)], masks.NO_LIMIT)
        for move in moves:
            moved.move(move)
        moved.write(0, None, ids := np.empty(moved.shape_of(0, None), moved.infos[0].dtype))
        return masks.encode(ids)
    points = Boxes([value]) if field.role == "boxes" else Keypoints([value], schema.mirrored_keypoints(field))
    for move in moves:
        points.turn(move)
    return points.of(0)


def wide_masks(schema: Schema, record: Mapping[str, Any]) -> set[str]:
    """Those with ids of 16 bits."""
    names = (field.name for field in schema.fields if field.role == "mask")
    return {name for name in names if masks.describe(record[name], masks.NO_LIMIT).dtype.itemsize > 1}
