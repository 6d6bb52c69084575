"""Which places a part of a split takes. Users' validation sets rest on this, so it is frozen."""

import numpy as np

from feedline import UsageError
from feedline.protocol.cuts import Split
from feedline_daemon.common.hashing import derive, key_of

from .permutation import permute

_SPLITS = 12
_PLACES_AT_ONCE = 1 << 16
_MAX_STRATA_TIMES_PARTS = 1 << 25


def _key(split: Split) -> int:
    # With the length, so that a part's own split has nothing to do with the first.
    return key_of(split.seed, split.given, _SPLITS)


def _shuffled(split: Split, start: int, stop: int) -> np.ndarray:
    places = np.arange(start, stop)
    for first in range(0, len(places), _PLACES_AT_ONCE):
        block = places[first : first + _PLACES_AT_ONCE]
        block[:] = permute(block, split.given, _key(split))
    return places


def random_part(split: Split) -> np.ndarray:
    """In rising order."""
    start = sum(split.sizes[: split.part])
    return np.sort(_shuffled(split, start, start + split.taken))


def stratified_part(split: Split, column: np.ndarray) -> np.ndarray:
    """In rising order. Each stratum is shuffled, and gives the parts their quotas in turn."""
    strata = np.unique(column, return_counts=True)[1]
    if len(strata) * len(split.sizes) > _MAX_STRATA_TIMES_PARTS:
        raise UsageError(
            f"{split.stratify!r} has {len(strata):,} values, too many to stratify {len(split.sizes)} parts"
        )
    shuffled = _shuffled(split, 0, split.given)
    grouped = shuffled[np.argsort(column[shuffled], kind="stable")]
    before, quotas = _quotas(split, strata)
    firsts = np.cumsum(strata) - strata + before
    return np.sort(grouped[np.arange(split.taken) + (firsts - np.cumsum(quotas) + quotas).repeat(quotas)])


def _quotas(split: Split, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each stratum gives to the earlier parts, and to this one: its exact share, to within one.

    Shares are rounded down, and each part then takes one more from the strata that have the most left over.
    Such a rounding always exists, and by Ryser's theorem this order finds one.
    """
    left_over = strata - sum(strata * size // split.given for size in split.sizes)
    before = quotas = np.zeros_like(strata)
    for part, size in enumerate(split.sizes[: split.part + 1]):
        before = before + quotas
        quotas, remainders = np.divmod(strata * size, split.given)
        lots = derive(key_of(_key(split), part), np.arange(len(strata)))
        chosen = np.lexsort((lots, -remainders, -left_over))[: size - quotas.sum()]
        quotas[chosen] += 1
        left_over[chosen] -= 1
    return before, quotas
