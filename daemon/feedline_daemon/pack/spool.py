"""Shuffling a source that can be read only from front to back."""

import pickle
import tempfile
from array import array
from collections.abc import Iterator
from pathlib import Path

from feedline import DatasetError

from .source import Entry, Source


def spooled(source: Source, order: list[int], folder: Path) -> Iterator[Entry]:
    """Through a file in `folder` that has no name, so only this process ever writes or loads it."""
    try:
        with tempfile.TemporaryFile(dir=folder) as spool:
            starts = array("q")
            for entry in source.entries(list(range(source.count))):
                starts.append(spool.tell())
                pickle.dump(entry, spool, pickle.HIGHEST_PROTOCOL)
            for place in order:
                spool.seek(starts[place])
                yield pickle.load(spool)
    except OSError as error:
        raise DatasetError(
            f"cannot write in {folder}: {error.strerror}; --shuffle needs room there for a second copy"
        ) from None
