"""What `feedline inspect` reports."""

import contextlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from feedline import UsageError

from .. import rawimage
from ..hashing import key_of
from ..imaging.decode import BadImage, decode_image, raw_pixels
from ..imaging.header import read_header
from ..imaging.limits import DEFAULT_MAX_PIXELS
from ..plan.permutation import permute
from ..store.dataset import Store
from ..store.fields import Field
from ..store.records import each_record
from .sheet import write_sheet

_SAMPLED_IMAGES = 500
_PREVIEW_IMAGES = 32
_LISTED_CLASSES = 100_000


def sample(store: Store, count: int) -> np.ndarray:
    """Always the same records, from all over the dataset."""
    records = store.manifest.records
    return np.sort(permute(np.arange(min(count, records)), records, key_of(0)))


def _image_field(store: Store) -> Field | None:
    return next((field for field in store.manifest.fields if field.kind == "image" and not field.many), None)


def _spread(values: list[int]) -> dict[str, int]:
    return {"min": min(values), "median": int(np.median(values)), "max": max(values)}


def _images(store: Store, field: Field) -> dict[str, Any]:
    indices = sample(store, _SAMPLED_IMAGES)
    formats: Counter[str] = Counter()
    heights, widths = [], []
    for record in each_record(store, [field], indices):
        cell = record.values[field.name]
        try:
            if cell.startswith(rawimage.MAGIC):
                name, height, width = "raw", *raw_pixels(cell, 2**62).shape[:2]
            else:
                name, height, width, _ = read_header(cell, 2**62)
        except BadImage:
            formats["bad"] += 1
        else:
            formats[name] += 1
            heights.append(height)
            widths.append(width)
    described = store.manifest
    image_count = described.records * sum(f.kind == "image" and not f.many for f in described.fields)
    return {
        "sampled": len(indices),
        "formats": dict(formats.most_common()),
        "height": _spread(heights) if heights else None,
        "width": _spread(widths) if widths else None,
        "seek_indexed": described.indexed_images,
        "seek_index_bytes": described.seek_bytes,
        # Raw pixels need no decoding at all.
        "fast_path_share": min(1.0, described.indexed_images / image_count + formats["raw"] / len(indices)),
    }


def _labels(store: Store) -> dict[str, Any] | None:
    field = store.manifest.field("label")
    if field is None or field.kind not in ("int", "text") or field.many:
        return None
    values, codes, counts = np.unique(store.load_column(field), return_inverse=True, return_counts=True)
    # Changes of label from one record to the next: the fewest possible, and those of a random order.
    changes, fewest = np.count_nonzero(np.diff(codes)), len(values) - 1
    by_chance = len(codes) - float((counts**2).sum()) / len(codes)
    clumping = (by_chance - changes) / (by_chance - fewest) if by_chance - fewest > 1e-9 else 0.0
    return {
        "classes": len(values),
        "records_per_class": _spread(counts.tolist()),
        "counts": {
            _class_name(store, value): count
            for value, count in zip(values[:_LISTED_CLASSES].tolist(), counts.tolist(), strict=False)
        },
        "clumping": round(max(0.0, clumping), 3),
    }


def _sequences(store: Store) -> dict[str, Any] | None:
    if (edges := store.sequence_edges()) is None:
        return None
    return {"count": len(edges) - 1, "length": _spread(np.diff(edges).tolist())}


def _class_name(store: Store, label: Any) -> str:
    classes = store.manifest.classes or []
    label = label.tolist() if isinstance(label, np.generic | np.ndarray) else label
    return classes[label] if isinstance(label, int) and 0 <= label < len(classes) else str(label)


def summarise(store: Store) -> dict[str, Any]:
    described, images = store.manifest, _image_field(store)
    return {
        "layout": described.origin.reading.layout if described.origin else "packed",
        "layout_details": described.layout,
        "records": described.records,
        "unreadable_records": len(described.origin.unreadable) if described.origin else 0,
        "bytes": sum(described.field_bytes.values()),
        "mean_record_bytes": described.mean_record_bytes,
        "shards": 1 if described.origin else len(described.shards),
        "fingerprint": described.fingerprint,
        "fields": {field.name: field.describe() for field in described.fields},
        "field_bytes": described.field_bytes,
        "sequences": _sequences(store),
        "labels": _labels(store),
        "images": _images(store, images) if images else None,
    }


def write_preview(store: Store, path: Path) -> None:
    if (field := _image_field(store)) is None:
        raise UsageError("there is no image field to preview")
    caption = next(filter(None, map(store.manifest.field, ("label", "path", "key"))), None)
    images, captions = [], []
    for record in each_record(store, [field, *filter(None, [caption])], sample(store, _PREVIEW_IMAGES)):
        with contextlib.suppress(BadImage):
            images.append(decode_image(record.values[field.name], max_pixels=DEFAULT_MAX_PIXELS))
            captions.append(_class_name(store, record.values[caption.name]) if caption else str(record.index))
    if not images:
        raise UsageError("none of the sampled images decodes; `feedline verify` names them")
    write_sheet(path, images, captions)
