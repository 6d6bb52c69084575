"""The seek indexes that are built for one part, because its JPEGs came without."""

from collections.abc import Mapping

import numpy as np


class NewIndexes:
    """Each cell is indexed once, however many views and pipelines it has."""

    def __init__(self) -> None:
        # By the buffer's id. The buffer is held, so that no other gets that id.
        self._built: dict[int, tuple[np.ndarray, dict[int, bytes]]] = {}

    def of(self, data: np.ndarray) -> Mapping[int, bytes]:
        """The stored index or NO_INDEX of each JPEG that was tried, by the offset of its cell in `data`."""
        return self._built[id(data)][1] if id(data) in self._built else {}

    def build(self, data: np.ndarray, cells: list[list[int]], max_pixels: int) -> list[bytes]:
        """What `stored_indexes` gives for each cell, which is an offset and a length."""
        from feedline_daemon.imaging.seek_index import stored_indexes  # which readers do without

        known = self.of(data)
        missing = {start: data[start : start + length] for start, length in cells if start not in known}
        indexes = stored_indexes(list(missing.values()), max_pixels)
        if built := {start: index for start, index in zip(missing, indexes, strict=True) if index}:
            known = {**known, **built}
            self._built[id(data)] = data, known
        return [known.get(start, b"") for start, _ in cells]
