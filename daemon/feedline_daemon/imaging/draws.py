"""Random numbers from each image's key. They are frozen: a key always gives these."""

import functools
import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from ..hashing import derive, uniform

_QUANTILES = 1 << 16


def fractions(keys: np.ndarray, count: int) -> np.ndarray:
    """[n, count] numbers in [0, 1), stored by column as sizes are."""
    return uniform(derive(keys, np.arange(count)[:, None])).T


def between(bounds: ArrayLike | None, draws: np.ndarray) -> np.ndarray:
    """Stretch fractions over (low, high), or each column over its own such pair."""
    low, high = np.asarray(bounds).T
    return low + (high - low) * draws


def random_corner(draws: np.ndarray, room: np.ndarray) -> np.ndarray:
    return (draws * (room + 1)).astype(np.int64)


def words(key: int, shape: tuple[int, ...]) -> np.ndarray:
    """Even uint16 noise, four values from each hash."""
    count = math.prod(shape)
    return derive(key, np.arange(-(-count // 4))).view("<u2")[:count].reshape(shape)


@functools.cache
def normal_quantiles() -> np.ndarray:
    """A table that turns `words` into standard normal noise, which ends at 4.3 deviations."""
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())), np.float32)
