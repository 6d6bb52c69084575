import hashlib
from collections import Counter

import numpy as np
import pytest

from feedline.protocol.cuts import Split
from feedline_daemon.plan.splitting import random_part, stratified_part


def parts_of(sizes, column=None, seed=0):
    splits = [Split(sizes, part, None, seed) for part in range(len(sizes))]
    return [random_part(each) if column is None else stratified_part(each, column) for each in splits]


def test_parts_are_disjoint_cover_everything_and_have_each_stratum_in_proportion():
    rng = np.random.default_rng(0)
    for seed in range(300):
        count = int(rng.choice([1, 2, 9, 100, 5000]))
        sizes = rng.multinomial(count, rng.dirichlet(np.full(rng.integers(1, 9), 0.7))).tolist()
        column = rng.zipf(rng.choice([1.05, 1.5, 3]), count) - 3
        for parts in (parts_of(sizes, seed=seed), stratified := parts_of(sizes, column, seed)):
            assert list(map(len, parts)) == sizes
            assert sorted(np.concatenate(parts)) == list(range(count))
            assert all((np.diff(part) > 0).all() for part in parts)
        for part in stratified:
            found = Counter(column[part].tolist())
            for value, size in Counter(column.tolist()).items():
                assert abs(found[value] * count - size * len(part)) <= count


@pytest.mark.parametrize(
    "column", [None, np.arange(40) // 10, np.arange(40)], ids=["plain", "tens", "singles"]
)
def test_every_record_is_as_likely_to_be_held_out(column):
    held_out = np.concatenate([parts_of([30, 10], column, seed)[1] for seed in range(600)])
    assert abs(np.bincount(held_out) - 150).max() < 45  # four deviations


def test_splits_are_frozen():
    small = [parts_of([6, 3, 3], column) for column in (None, np.arange(12) // 4)]
    assert [[part.tolist() for part in parts] for parts in small] == [
        [[2, 3, 4, 7, 8, 9], [1, 10, 11], [0, 5, 6]],
        [[2, 3, 4, 7, 8, 9], [1, 5, 10], [0, 6, 11]],
    ]
    large = [
        parts_of([70_001, 20_000, 10_000], column, 7) for column in (None, np.arange(100_001) ** 2 % 977)
    ]
    digests = [hashlib.sha256(np.concatenate(parts).astype("<i8")).hexdigest()[:16] for parts in large]
    assert digests == ["247fe0f9f1802179", "a78c6a105f1811e2"]
