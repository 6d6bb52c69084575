"""Noticing an image field that holds masks and has no role, whose ids ops would blend."""

import contextlib
import io
import warnings

import numpy as np
from PIL import PngImagePlugin

from feedline_daemon.common import raw_image
from feedline_daemon.imaging.decode import BadImage, raw_pixels
from feedline_daemon.imaging.header import read_header
from feedline_daemon.store.joined import JoinedStore
from feedline_daemon.store.schema import Field, Schema
from feedline_daemon.store.store import Store

_RECORDS = 6
_MAX_PIXELS = 1 << 24
_SIDE = 256
# A mask has very few values, or some more that lie in flat regions. A smooth photo has many.
_VERY_FEW, _FEW, _FLAT = 8, 150, 0.85


def _stored_values(cell: bytes) -> np.ndarray | None:
    """[height, width, bands]. This runs in the supervisor, so only raw pixels and PNG are decoded."""
    with (
        contextlib.suppress(BadImage, OSError, SyntaxError, ValueError),
        warnings.catch_warnings(action="ignore"),
    ):
        if cell.startswith(raw_image.MAGIC):
            return np.atleast_3d(raw_pixels(cell, _MAX_PIXELS))
        if read_header(cell, _MAX_PIXELS).format == "PNG":
            return np.atleast_3d(np.asarray(PngImagePlugin.PngImageFile(io.BytesIO(cell))))
    return None


def _regions(cell: bytes) -> int:
    """How many ids it has, or 0 if it does not look like a mask."""
    if (values := _stored_values(cell)) is None:
        return 0
    rows = values[:: -(-len(values) // _SIDE)].astype(np.int64)
    ids = rows @ (1 << 8 * np.arange(rows.shape[2]))
    count = len(np.unique(ids))
    is_flat = np.count_nonzero(ids[:, 1:] == ids[:, :-1]) >= _FLAT * ids[:, 1:].size
    return count if count <= min(_VERY_FEW, ids.size // 4) or (count <= _FEW and is_flat) else 0


def candidates(schema: Schema) -> list[Field]:
    """A mask follows an image, so a lone image field is none, and nor is the one called "image"."""
    images = [field for field in schema.fields if field.is_plain_image]
    return [field for field in images if field.name != "image"] if len(images) > 1 else []


def looks_like_masks(store: Store | JoinedStore, field: Field) -> bool:
    """By a few records from all over."""
    counts = []
    for index in np.unique(np.linspace(0, store.manifest.records - 1, _RECORDS).astype(np.int64))[:, None]:
        faults = store.known_faults(index)
        (cell,) = store.read_list(field, index, faults)
        if cell and not faults:
            counts.append(_regions(cell))
            if not counts[-1]:
                return False
    return max(counts, default=0) > 1


def note(field: Field, dataset: str = "") -> str:
    where = f" of {dataset!r}" if dataset else ""
    return (
        f"{field.name!r}{where} looks like a mask and has no role, so it is read as colours, and ops blend "
        f"its values. If it is one, open streams with roles={{{field.name!r}: 'mask'}}"
    )


def notes(store: Store) -> list[str]:
    return [note(field) for field in candidates(store.manifest.schema) if looks_like_masks(store, field)]
