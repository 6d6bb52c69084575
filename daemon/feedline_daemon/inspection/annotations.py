"""What `feedline inspect` reports of the fields that have a role, from a sample of the records."""

from typing import Any

import numpy as np

from feedline_daemon.imaging import masks
from feedline_daemon.store.records import each_record
from feedline_daemon.store.store import Store
from feedline_daemon.transform import record_fit

# Masks are decoded, which takes longer than the rest.
_DECODED_RECORDS = 100


def summarise_annotations(store: Store, indices: np.ndarray) -> dict[str, Any] | None:
    schema = store.manifest.schema
    if not (followers := [field for field in schema.fields if field.role]):
        return None
    if (image := schema.annotated_image) is None:
        return None
    ids: dict[str, set[int]] = {f.name: set() for f in followers if f.role == "mask" and not f.is_instances}
    counts: list[int] = []
    bad, step = 0, -(-len(indices) // _DECODED_RECORDS)
    scales: dict[str, set[int]] = {field.name: set() for field in followers if field.role == "target"}
    for row, record in enumerate(each_record(store, [image, *followers], indices)):
        try:
            if record.fault:
                raise masks.BadImage(record.fault)
            record_fit.checked_size(schema, record.values)
            for name, found in ids.items() if row % step == 0 else ():
                found.update(np.flatnonzero(np.bincount(masks.decode(record.values[name]).ravel())).tolist())
        except masks.BadImage:
            bad += 1
            continue
        counts += set(record_fit.object_counts(schema, record.values).values())
        for name, seen in scales.items():
            sides = [max(masks.header_of(record.values[each])[1:3]) for each in (name, image.name)]
            seen.add(sides[0] // sides[1])
    objects = None
    if counts:
        objects = {"mean": float(np.mean(counts)), "max": max(counts), "without": counts.count(0)}
    return {
        "sampled": len(indices),
        "bad": bad,
        "objects": objects,
        "mask_ids": {name: sorted(found) for name, found in ids.items()},
        "target_scales": {name: sorted(seen) for name, seen in scales.items()},
        "keypoint_pairs": schema.keypoint_pairs,
    }
