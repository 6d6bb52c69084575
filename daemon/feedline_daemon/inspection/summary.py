"""What `feedline inspect` reports."""

from collections import Counter
from typing import Any

import numpy as np

from feedline_daemon.common.hashing import key_of
from feedline_daemon.imaging.limits import DEFAULT_MAX_PIXELS
from feedline_daemon.imaging.masks import BadImage, header_of
from feedline_daemon.imaging.seek_index import NO_INDEX, stored_indexes
from feedline_daemon.plan.permutation import permute
from feedline_daemon.store.in_place.store import InPlaceStore
from feedline_daemon.store.records import each_record
from feedline_daemon.store.schema import Field
from feedline_daemon.store.store import Store
from feedline_daemon.transform import undeclared_masks

from .annotations import summarise_annotations

_SAMPLED_IMAGES = 500
_LISTED_CLASSES = 100_000


def sample(store: Store, count: int) -> np.ndarray:
    """Always the same records, from all over the dataset."""
    records = store.manifest.records
    return np.sort(permute(np.arange(min(count, records)), records, key_of(0)))


def _spread(values: list[int]) -> dict[str, int]:
    return {"min": min(values), "median": int(np.median(values)), "max": max(values)}


def _images(store: Store, field: Field) -> dict[str, Any]:
    indices = sample(store, _SAMPLED_IMAGES)
    formats: Counter[str] = Counter()
    heights, widths, indexable = [], [], 0
    for record in each_record(store, [field], indices):
        if record.fault:
            formats["missing" if store.absent(field, np.array([record.index])) else "bad"] += 1
            continue
        cell = record.values[field.name]
        if isinstance(store, InPlaceStore):
            indexable += stored_indexes([cell], DEFAULT_MAX_PIXELS)[0] not in (b"", NO_INDEX)
        try:
            name, height, width = header_of(cell)[:3]
        except BadImage:
            formats["bad"] += 1
        else:
            formats[name] += 1
            heights.append(height)
            widths.append(width)
    described = store.manifest
    if isinstance(store, InPlaceStore):  # an image that can have an index gets one when it is first read
        (indexed, index_bytes), share = store.seek_index_totals(), indexable / len(indices)
    else:
        image_count = described.records * sum(f.is_picture and not f.many for f in described.fields)
        indexed, index_bytes = described.indexed_images, described.seek_bytes
        share = indexed / image_count
    return {
        "sampled": len(indices),
        "formats": dict(formats.most_common()),
        "height": _spread(heights) if heights else None,
        "width": _spread(widths) if widths else None,
        "seek_indexed": indexed,
        "seek_index_bytes": index_bytes,
        # Raw pixels need no decoding at all.
        "fast_path_share": min(1.0, share + formats["raw"] / len(indices)),
    }


def _labels(store: Store) -> dict[str, Any] | None:
    field = store.manifest.field("label")
    if field is None or field.kind not in ("int", "text") or field.many:
        return None
    absent = list(store.absent(field, np.arange(store.manifest.records)))
    if not len(labels := np.delete(store.load_column(field), absent)):
        return None
    values, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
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
    described, images = store.manifest, store.manifest.schema.annotated_image
    return {
        "layout": described.layout_name,
        "layout_details": described.layout,
        "records": described.records,
        "unreadable_records": described.unreadable_records,
        "bytes": sum(described.field_bytes.values()),
        "mean_record_bytes": described.mean_record_bytes,
        "shards": described.shard_count,
        "fingerprint": described.fingerprint,
        "notes": undeclared_masks.notes(store) + described.notes,
        "fields": {field.name: field.describe() for field in described.fields},
        "roles": {field.name: field.role for field in described.fields if field.role},
        "annotations": summarise_annotations(store, sample(store, _SAMPLED_IMAGES)),
        "field_bytes": described.field_bytes,
        "sequences": _sequences(store),
        "labels": _labels(store),
        "images": _images(store, images) if images else None,
    }
