"""What `feedline shards` reports: each node's records, bytes and files."""

from typing import Any

import numpy as np

from feedline_daemon.plan.assignment import runs_of_node
from feedline_daemon.plan.shuffle import ChunkShuffle
from feedline_daemon.store.store import Store

_RECORDS_AT_ONCE = 1 << 20
# A node's classes differ when this share of its records would need another label to match the whole.
_SKEW = 0.1


def _stored_bytes(store: Store) -> np.ndarray:
    """A running total over the records, from 0."""
    described = store.manifest
    in_columns = sum(
        described.field_bytes[field.name] for field in described.fields if field.storage != "cells"
    )
    sizes = np.zeros(described.records + 1, np.int64)
    for start in range(0, described.records, _RECORDS_AT_ONCE):
        indices = np.arange(start, min(start + _RECORDS_AT_ONCE, described.records))
        sizes[indices + 1] = store.cell_bytes(indices)
    return np.cumsum(sizes) + np.arange(described.records + 1) * (in_columns // described.records)


def _mixes_differ(store: Store, runs: list[tuple[np.ndarray, np.ndarray]]) -> bool:
    field = store.manifest.field("label")
    if field is None or field.kind != "int" or field.many:
        return False
    _, codes, counts = np.unique(store.load_column(field), return_inverse=True, return_counts=True)
    for starts, stops in runs:
        if len(own := codes[starts[0] : stops[0]] if len(starts) else codes[:0]):
            expected = counts * len(own) / len(codes)
            distance = np.abs(np.bincount(own, minlength=len(counts)) - expected).sum() / 2
            by_chance = 0.6 * np.sqrt(expected).sum()
            if distance > _SKEW * len(own) + by_chance:
                return True
    return False


def describe(store: Store, order: ChunkShuffle, epoch: int, nodes: int) -> dict[str, Any]:
    runs = [runs_of_node(order, epoch, nodes, node) for node in range(nodes)]
    totals = _stored_bytes(store)
    warnings = []
    if order.pinned and _mixes_differ(store, runs):
        warnings.append(
            "pinning would leave the nodes with different classes, as the records are not stored in a random "
            "order; repack with `feedline pack lmdb --shuffle`, or use the partition rotate"
        )
    listed = [
        {
            "node": node,
            "records": int((stops - starts).sum()),
            "bytes": int((totals[stops] - totals[starts]).sum()),
            "shards": store.shards_holding(starts, stops),
        }
        for node, (starts, stops) in enumerate(runs)
    ]
    partition = "pinned" if order.pinned else "rotate"
    return {"partition": partition, "seed": order.seed, "epoch": epoch, "nodes": listed, "warnings": warnings}


def files_of(store: Store, node: dict[str, Any]) -> list[str]:
    """Relative to the dataset."""
    return [*store.files_for_every_node(), *node["shards"]]
