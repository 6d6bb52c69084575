"""Counter-based randomness. Orders and draws rest on these bits, so they are frozen."""

import numpy as np

_DRAWS = 3  # the plan numbers its other uses of a seed around this
_MASK = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15
_FIRST, _SECOND = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def mix(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser: a bijection of uint64 arrays that spreads every bit."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(_FIRST)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(_SECOND)
    return values ^ (values >> np.uint64(31))


def key_of(*parts: int) -> int:
    """Hash a few integers into one key. Unlike a sum, neighbouring seeds share nothing."""
    key = 0
    for part in parts:
        key = (key + (part + 1) * _GOLDEN) & _MASK
        key = ((key ^ (key >> 30)) * _FIRST) & _MASK
        key = ((key ^ (key >> 27)) * _SECOND) & _MASK
        key ^= key >> 31
    return key


def derive(keys: np.ndarray | int, counters: np.ndarray | int) -> np.ndarray:
    """One more step of `key_of`, for arrays that broadcast against each other."""
    steps = np.atleast_1d(counters).astype(np.uint64) + np.uint64(1)
    return mix(np.asarray(keys, np.uint64) + steps * np.uint64(_GOLDEN))


def uniform(keys: np.ndarray) -> np.ndarray:
    """A float64 in [0, 1) for each key."""
    return (keys >> np.uint64(11)) * 2.0**-53


def draw_keys(seed: int, epoch: int, index: np.ndarray, occurrence: np.ndarray | int = 0) -> np.ndarray:
    """The source of every random draw for each of these records."""
    return derive(derive(key_of(seed, epoch, _DRAWS), index), occurrence)
