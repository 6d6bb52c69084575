"""The plan of aspect buckets, on random sizes and shapes."""

from fractions import Fraction

import numpy as np
import pytest

from feedline import UsageError
from feedline.protocol.address import Address
from feedline.protocol.spec import Spec
from feedline_daemon.plan.buckets import BucketPlan, nearest_buckets
from feedline_daemon.plan.population import Identities, Population

BUCKETS = [(32, 96), (48, 64), (56, 56), (64, 48), (96, 32), (112, 112)]


def epoch_of(nearest, epoch=0, **options):
    """Each step's rows on each rank."""
    groups, population = Identities.of(nearest), Population(len(nearest))
    specs = [Spec(rank=rank, **options) for rank in range(options["world_size"])]
    plans = [BucketPlan(BUCKETS, groups, population, spec) for spec in specs]
    (steps,) = {plan.steps() for plan in plans}
    return [[plan.rows(Address(epoch, (), step)) for plan in plans] for step in range(steps)]


def test_the_nearest_bucket_is_that_of_exact_fractions():
    def distance(size, bucket):
        factors = (
            Fraction(size[0] * bucket[1], size[1] * bucket[0]),
            Fraction(size[0] * size[1], bucket[0] * bucket[1]),
        )
        return [max(factor, 1 / factor) for factor in factors]

    sizes = np.random.default_rng(0).integers(1, 200, (500, 2))
    expected = [min(BUCKETS, key=lambda bucket: distance(size, bucket)) for size in sizes.tolist()]
    assert [BUCKETS[number] for number in nearest_buckets(sizes, BUCKETS)] == expected
    assert set(expected) == set(BUCKETS)


@pytest.mark.parametrize("last", ["short", "pad", "fill", "drop"])
def test_every_record_comes_once_in_a_batch_of_its_bucket(last):
    random = np.random.default_rng(1)
    for seed in range(40):
        world_size, batch_size = random.integers(1, 7, 2).tolist()
        nearest = random.choice(
            len(BUCKETS), random.integers(1, 120), p=random.dirichlet([0.5] * len(BUCKETS))
        )
        counts = np.bincount(nearest)
        options = {"world_size": world_size, "batch_size": batch_size, "last": last, "seed": seed}
        full_steps = (counts // batch_size).sum() // world_size
        if last == "drop" and not full_steps:
            with pytest.raises(UsageError, match="leaves no step"):
                epoch_of(nearest, **options)
            continue
        steps = epoch_of(nearest, shuffle=seed % 4 > 0, **options)
        batches = [rows for step in steps for rows in step]
        seen = np.concatenate([rows.index[rows.valid] for rows in batches]).tolist()
        assert len(seen) == len(set(seen))
        assert len(seen) == (full_steps * world_size * batch_size if last == "drop" else len(nearest))
        for rows in batches:
            assert {BUCKETS[number] for number in nearest[rows.index]} == {rows.bucket}
            assert len(rows.index) == batch_size or (last == "short" and 0 < len(rows.index) < batch_size)
        left = counts % (world_size * batch_size)
        shared = [rows for step in steps if len({rows.bucket for rows in step}) > 1 for rows in step]
        if last != "drop":  # ranks differ only for the records that are too few to give each one
            assert sum(rows.valid.sum() for rows in shared) <= left[left < world_size].sum()
            assert sum(not rows.valid.any() for rows in batches) < world_size


def test_the_order_is_frozen_and_new_each_epoch():
    nearest, options = np.arange(11) % 3, {"world_size": 2, "batch_size": 2, "shuffle": True, "seed": 5}
    first, second = (
        [[rows.index.tolist() for rows in step] for step in epoch_of(nearest, epoch, **options)]
        for epoch in (0, 1)
    )
    assert first == [[[10, 1], [7, 4]], [[6, 3], [9, 0]], [[2, 8], [5]]]
    assert second != first
