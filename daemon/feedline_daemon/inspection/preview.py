"""What `feedline inspect --preview` draws: some records as they are stored, with their annotations."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from feedline import UsageError, contact_sheet
from feedline.marks import class_name
from feedline_daemon.imaging import masks
from feedline_daemon.imaging.decode import BadImage, decode_image
from feedline_daemon.imaging.orientation import upright
from feedline_daemon.store.records import Record, each_record
from feedline_daemon.store.schema import Field
from feedline_daemon.store.store import Store
from feedline_daemon.transform import record_fit

from .summary import sample

_RECORDS = 32


def write_preview(store: Store, path: Path) -> None:
    if (image := store.manifest.schema.annotated_image) is None:
        raise UsageError("there is no image field to preview")
    caption = next(filter(None, map(store.manifest.field, ("label", "path", "key"))), None)
    followers = [field for field in store.manifest.fields if field.role]
    classes = store.manifest.classes or []
    fields = {field.name: field for field in filter(None, [image, caption, *followers])}
    tiles = []
    for record in each_record(store, list(fields.values()), sample(store, _RECORDS)):
        value = record.values[caption.name] if caption else None
        value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        line = class_name(value, classes) if caption else f"record {record.index}"
        with contextlib.suppress(BadImage):
            tiles.append(_tile(record, image, followers, line, classes))
    if not tiles:
        raise UsageError("none of the sampled images decodes; `feedline verify` names them")
    contact_sheet.write(path, tiles)


def _tile(
    record: Record, image: Field, followers: list[Field], line: str, classes: list[str]
) -> contact_sheet.Tile:
    cell = record.values[image.name]
    pictures, alerts = {image.name: decode_image(cell)}, []
    values: dict[str, Any] = {}
    for field in followers:
        try:
            value = _decoded(field, record.values[field.name], cell)
        except BadImage as error:
            alerts.append(f"{field.name}: {error}")
        else:
            (pictures if field.role == "target" else values)[field.name] = value
    tile = contact_sheet.Tile(list(pictures.values()), [line], alert="; ".join(alerts))
    roles: dict[str, str] = {field.name: field.role for field in followers if field.role}
    return contact_sheet.annotated(tile, list(pictures), [values] * len(pictures), roles, classes)


def _decoded(field: Field, stored: Any, image: bytes) -> Any:
    """Turned with the image, if it fits that only as it is stored."""
    if field.kind != "image":
        return stored
    is_mask = field.role == "mask"
    values = masks.decode(stored) if is_mask else decode_image(stored)
    is_planar = is_mask and values.ndim == 3
    values = np.moveaxis(values, 0, -1) if is_planar else values
    if record_fit.needs_turn(str(field.role), values.shape[:2], header := masks.header_of(image)):
        values = upright(values, header.orientation)
    return np.moveaxis(values, -1, 0) if is_planar else values
