"""The order of records, for the peers that leave it to their user."""

from collections.abc import Iterator

import numpy as np


def endless_batches(records: int, batch_size: int) -> Iterator[np.ndarray]:
    """One sequence for all epochs, so that workers neither restart nor run dry between them."""
    random = np.random.default_rng(0)
    while True:
        yield from random.permutation(records).reshape(-1, batch_size)
