"""Numbering the texts of a column, in steps so short that the event loop's thread never waits for long."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

_SORTED_AT_ONCE = 1 << 15


def number_texts(blocks: Iterable[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct texts, and those texts in sorted order."""
    first_seen: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    as_seen = np.concatenate([np.fromiter(map(first_seen.__getitem__, block), np.int64) for block in blocks])
    unsorted, runs = iter(first_seen), []
    while run := sorted(itertools.islice(unsorted, _SORTED_AT_ONCE)):
        runs.append(run)
    texts, places = np.empty(len(first_seen), object), np.empty(len(first_seen), np.int64)
    for place, text in enumerate(heapq.merge(*runs)):
        texts[place], places[first_seen.pop(text)] = text, place
    return places[as_seen], texts
