"""Random numbers from each image's key. They are frozen: a key always gives these."""

import functools
import itertools
import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from feedline_daemon.common.hashing import derive, uniform

_QUANTILES = 1 << 16
_NORMAL = NormalDist()
_LEAST_FRACTION = 2.0**-53


def fractions(keys: np.ndarray, count: int) -> np.ndarray:
    """[n, count] numbers in [0, 1), stored by column as sizes are."""
    return uniform(derive(keys, np.arange(count)[:, None])).T


def between(bounds: ArrayLike | None, draws: np.ndarray) -> np.ndarray:
    """Stretch fractions over (low, high), or each column over its own such pair."""
    low, high = np.asarray(bounds).T
    return low + (high - low) * draws


def scaled_in_float32(sides: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Rounded down from the product that torchvision forms, which may be a pixel more than float64's."""
    return np.asarray(np.multiply(sides, factors, dtype=np.float32).astype(np.int64))


def random_corner(draws: np.ndarray, room: np.ndarray) -> np.ndarray:
    return (draws * (room + 1)).astype(np.int64)


def normal(fraction: float) -> float:
    """The standard normal number that has this share of all below it."""
    return _NORMAL.inv_cdf(fraction or _LEAST_FRACTION)


def beta(key: np.ndarray, alpha: float) -> float:
    """One draw from Beta(alpha, alpha)."""
    return float(dirichlet(key, 2, alpha)[0, 0])


def dirichlet(keys: np.ndarray, count: int, alpha: float) -> np.ndarray:
    """[n, count] shares that sum to 1 in each row: those of gamma variates in their sum."""
    logs = _log_gamma_variates(derive(keys.reshape(-1, 1), np.arange(count)).ravel(), alpha).reshape(
        -1, count
    )
    variates = np.exp(logs - logs.max(axis=1, keepdims=True))
    return np.asarray(variates / variates.sum(axis=1, keepdims=True))


def _log_gamma_variates(keys: np.ndarray, alpha: float) -> np.ndarray:
    """By Marsaglia and Tsang's method for alpha + 1. Logarithms keep a small alpha's from vanishing."""
    scale, logs, waiting = alpha + 2 / 3, np.empty(len(keys)), list(range(len(keys)))
    for attempt in itertools.count():
        draws = fractions(derive(keys[waiting], attempt), 3).clip(_LEAST_FRACTION).tolist()
        tried, waiting = waiting, []
        for row, (quantile, test, shrink) in zip(tried, draws, strict=True):
            deviation = normal(quantile)
            cube = (1 + deviation / math.sqrt(9 * scale)) ** 3
            if cube > 0 and math.log(test) < deviation**2 / 2 + scale * (1 - cube + math.log(cube)):
                logs[row] = math.log(scale * cube) + math.log(shrink) / alpha
            else:
                waiting.append(row)
        if not waiting:
            break
    return logs


def words(key: int, shape: tuple[int, ...]) -> np.ndarray:
    """Even uint16 noise, four values from each hash."""
    count = math.prod(shape)
    return derive(key, np.arange(-(-count // 4))).view("<u2")[:count].reshape(shape)


@functools.cache
def normal_quantiles() -> np.ndarray:
    """A table that turns `words` into standard normal noise, which ends at 4.3 deviations."""
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    return np.array(list(map(_NORMAL.inv_cdf, shares.tolist())), np.float32)
