"""Reading as a reader does."""

import numpy as np


class Staging:
    def __init__(self):
        self.data, self.size = bytearray(1 << 22), 0

    def allocate(self, more):
        start, self.size = self.size, self.size + more
        return start, memoryview(self.data)

    def cut(self, spans):
        return [bytes(self.data[start : start + length]) if length else b"" for start, length in spans]


def staged_indexes(store):
    """The seek index that a decoder would get for each record."""
    staging, records = Staging(), np.arange(store.manifest.records)
    return staging.cut(store.read_images(store.manifest.field("image"), records, staging.allocate, {})[:, 2:])
