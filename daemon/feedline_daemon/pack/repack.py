"""An LMDB database, or a dataset, as a source to pack."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from feedline_daemon.store.opening import open_store
from feedline_daemon.store.records import each_record
from feedline_daemon.store.sources.options import SourceOptions

from .source import Entry, Source, SourceSequences


def _image(cell: Any) -> Any:
    """One that was missing when it was packed stays so."""
    return list(map(_image, cell)) if isinstance(cell, list) else cell or None


def read_store(path: Path | str, source_options: SourceOptions) -> Source:
    store = open_store(path, source_options)
    described = store.manifest
    images = [field.name for field in described.fields if field.kind == "image"]

    def entries(order: list[int]) -> Iterator[Entry]:
        for index, values, fault in each_record(store, described.fields, np.array(order)):
            name = values.get("key", values.get("path", index))
            stored = {image: _image(values.pop(image)) for image in images}
            yield Entry(f"{path}, record {name!r}", stored, values, fault)

    folder = path if isinstance(path, Path) and path.is_dir() else None
    notes = [f"{path} has the layout {described.layout}"]
    source = Source(
        described.fields, described.records, entries, described.classes, described.vocabulary, folder, notes
    )
    source.keypoint_pairs, source.annotated_upright = described.keypoint_pairs, described.annotated_upright
    if (edges := store.sequence_edges()) is not None:
        source.sequences = SourceSequences(store.sequence_names(), edges)
    if described.has_all_values and all(field.storage != "cells" for field in described.fields):
        source.columns = lambda places: store.read(described.fields, places)[0]
    return source
