"""An LMDB database, or a dataset, as a source to pack."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..store.foreign.options import Reading
from ..store.opening import open_store
from ..store.records import each_record
from .source import Entry, Sequences, Source


def read_store(path: Path, reading: Reading) -> Source:
    store = open_store(path, reading)
    described = store.manifest
    images = [field.name for field in described.fields if field.kind == "image" and not field.many]

    def entries(order: list[int]) -> Iterator[Entry]:
        for index, values, fault in each_record(store, described.fields, np.array(order)):
            name = values.get("key", values.get("path", index))
            yield Entry(
                f"{path}, record {name!r}", {image: values.pop(image) for image in images}, values, fault
            )

    folder = path if path.is_dir() else None
    notes = [f"{path} has the layout {described.layout}"]
    source = Source(
        described.fields, described.records, entries, described.classes, described.vocabulary, folder, notes
    )
    if (edges := store.sequence_edges()) is not None:
        source.sequences = Sequences(store.sequence_names(), edges)
    if described.origin is None and all(field.storage != "cells" for field in described.fields):
        source.columns = lambda places: store.read(described.fields, places)[0]
    return source
