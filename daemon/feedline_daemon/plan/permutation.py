"""Seeded permutations that can be evaluated at any position, without being built."""

import functools
import math

import numpy as np

from feedline_daemon.common.hashing import derive, key_of, mix

# Up to here a table is cheap, and a Feistel network on so few values would be visibly uneven.
_TABLE_LENGTH = 4096
_ROUNDS = 6
# Up to here, looking up a round's shifts is quicker than hashing and dividing for each position.
_LISTED_WIDTH = 2048


@functools.lru_cache(maxsize=256)
def _table(length: int, key: int) -> np.ndarray:
    return np.argsort(derive(key, np.arange(length)), kind="stable")


def _shifts(others: np.ndarray, size: int, key: int, number: int) -> np.ndarray:
    """How far a round moves one half of each value, given the other half."""
    hashed = mix(others.astype(np.uint64) + np.uint64(key_of(key, number)))
    return (hashed % np.uint64(size)).astype(np.int64)


@functools.lru_cache(maxsize=32)
def _listed_shifts(sizes: tuple[int, int], key: int) -> list[np.ndarray]:
    return [_shifts(np.arange(max(sizes)), sizes[number % 2], key, number) for number in range(_ROUNDS)]


def _feistel(values: np.ndarray, length: int, key: int, *, inverse: bool) -> np.ndarray:
    """A permutation of the smallest near-square grid that holds `length` values."""
    width = math.isqrt(length - 1) + 1
    sizes = -(-length // width), width
    listed = _listed_shifts(sizes, key) if width <= min(_LISTED_WIDTH, 4 * len(values) + 256) else None
    values = values.astype(np.int64, copy=False)
    halves = [rows := values // width, values - rows * width]
    for number in reversed(range(_ROUNDS)) if inverse else range(_ROUNDS):
        side, size = number % 2, sizes[number % 2]
        others = halves[1 - side]
        shift = listed[number].take(others) if listed else _shifts(others, size, key, number)
        moved = halves[side] + (size - shift if inverse else shift)
        halves[side] = moved - moved // size * size  # numpy is several times slower at %
    return halves[0] * width + halves[1]


def permute(positions: np.ndarray, length: int, key: int, *, inverse: bool = False) -> np.ndarray:
    """Where the permutation of range(length) that `key` names sends these positions."""
    if length <= _TABLE_LENGTH:
        table = _table(length, key)
        return (np.argsort(table) if inverse else table)[positions]
    values = _feistel(positions, length, key, inverse=inverse)
    # The grid's few spare values walk on along their cycle until they are back in range.
    while len(outside := np.flatnonzero(values >= length)):
        values[outside] = _feistel(values[outside], length, key, inverse=inverse)
    return values


def permute_each(positions: np.ndarray, lengths: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Like `permute`, but each position has a permutation of its own length and key."""
    width = np.ceil(np.sqrt(lengths)).astype(np.uint64)
    sizes = (lengths.astype(np.uint64) + width - np.uint64(1)) // width, width
    halves = list(np.divmod(positions.astype(np.uint64), width))
    for number in range(_ROUNDS):
        side = number % 2
        halves[side] = (halves[side] + mix(halves[1 - side] + derive(keys, number)) % sizes[side]) % sizes[
            side
        ]
    values = (halves[0] * width + halves[1]).astype(np.int64)
    if len(outside := np.flatnonzero(values >= lengths)):
        values[outside] = permute_each(values[outside], lengths[outside], keys[outside])
    return values
