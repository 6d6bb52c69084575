import hashlib
from dataclasses import replace

import numpy as np

from feedline.protocol.address import Address, Shape
from feedline_daemon.plan.mixture import Mixture, member_seed
from feedline_daemon.plan.population import Population
from feedline_daemon.plan.rank_plan import MixedPlan
from feedline_daemon.plan.sample_orders import Items
from feedline_daemon.plan.shuffle import ChunkShuffle


def mixture(lengths, shares, *, shuffle=True, seed=0):
    orders = [
        ChunkShuffle(length, shuffle, member_seed(seed, member), min(length, 8), min(length, 256))
        if share
        else None
        for member, (length, share) in enumerate(zip(lengths, shares, strict=True))
    ]
    return Mixture(tuple(orders), tuple(np.cumsum([0, *lengths[:-1]]).tolist()), tuple(shares), shuffle, seed)


def random_mixture(rng, sizes):
    lengths = rng.choice(sizes, rng.integers(1, 6)).tolist()
    shares = rng.choice([0, 1, 30, 70, 1000], len(lengths)).tolist()
    shares[0] += not any(shares)
    return lengths, mixture(lengths, shares, shuffle=bool(rng.integers(4)), seed=int(rng.integers(99)))


def dealt(mixed, shape, last, epoch, history=(), stop=None):
    """The valid rows and their keys, step by step and rank by rank."""
    items = Items(mixed, Population(1 << 30))
    plans = [MixedPlan(items, shape, rank, last) for rank in range(shape.world_size)]
    (steps,) = {plan.steps(history) for plan in plans}
    first = sum(segment[3] for segment in history)
    rows = [
        plan.rows(Address(epoch, history, step)) for step in range(first, stop or steps) for plan in plans
    ]
    return [
        pair for each in rows for pair in zip(each.index[each.valid], each.keys()[each.valid], strict=True)
    ]


def check_passes(items, lengths, mixed):
    for first, length in zip(mixed.firsts, lengths, strict=True):
        own = items[(first <= items) & (items < first + length)] - first
        for start in range(0, len(own), length):
            one_pass = own[start : start + length].tolist()
            assert len(set(one_pass)) == len(one_pass)
            assert mixed.shuffle or one_pass == list(range(len(one_pass)))


def test_members_run_on_through_whole_passes_and_any_stretch_has_the_weights():
    rng = np.random.default_rng(0)
    for _ in range(40):
        lengths, mixed = random_mixture(rng, [1, 2, 7, 100, 1500, 5000])
        items = np.concatenate([mixed.draws(epoch, np.arange(mixed.length))[0] for epoch in range(3)])
        check_passes(items, lengths, mixed)
        members = np.searchsorted(mixed.firsts, items, side="right") - 1
        for member, share in enumerate(mixed.shares):
            expected = np.arange(1, len(items) + 1) * share / sum(mixed.shares)
            assert abs(np.cumsum(members == member) - expected).max() <= (len(lengths) + 1 if share else 0)
        some = rng.integers(0, 2 * mixed.length, 50)
        assert mixed.draws(1, some)[0].tolist() == items[mixed.length + some].tolist()


def test_any_ranks_and_nodes_take_the_one_sequence_also_after_changes_of_shape():
    rng = np.random.default_rng(1)
    shapes = [Shape(1, 1, 7), Shape(4, 2, 3), Shape(6, 3, 2), Shape(2, 2, 5)]
    for _ in range(30):
        mixed = random_mixture(rng, [40, 41, 100])[1]
        first, second, third = (shapes[each] for each in rng.choice(4, 3))
        last = rng.choice(["short", "pad", "drop"])
        whole = dealt(mixed, first, last, 0) + dealt(mixed, first, last, 1)
        history = ((*first, 1), (*second, 1))
        resumed = [
            *dealt(mixed, first, last, 2, stop=1),
            *dealt(mixed, second, last, 2, history[:1], stop=2),
            *dealt(mixed, third, last, 2, history),
        ]
        items, keys = zip(*whole, *resumed, strict=True)
        assert list(items) == mixed.draws(0, np.arange(len(items)))[0].tolist()
        assert len(set(keys)) == len(keys)
        assert last == "drop" or len(items) == 3 * mixed.length


def test_repeated_draws_come_in_a_row_and_skip_nothing():
    plain = mixture([10, 31], [1, 1])
    rows = [
        pair for epoch in range(4) for pair in dealt(replace(plain, repeats=3), Shape(1, 1, 4), "drop", epoch)
    ]
    items, keys = zip(*rows, strict=True)
    assert list(items) == plain.draws(0, np.arange(len(items)) // 3)[0].tolist()
    assert len(set(keys)) == len(keys)


def test_neither_members_nor_passes_share_an_order_and_a_rank_gets_every_member():
    items = mixture([50, 50], [1, 1]).draws(0, np.arange(200))[0]
    passes = [*items[items < 50].reshape(2, -1), *items[items >= 50].reshape(2, -1) - 50]
    assert len({tuple(each) for each in passes}) == 4
    assert 30 < (items[::2] < 50).sum() < 70


def test_what_is_read_ahead_is_needed_later():
    mixed, positions = mixture([3000, 5000], [1, 1]), np.arange(2000)
    assert set(mixed.ahead(0, 1, positions)) <= set(mixed.draws(0, np.arange(500, 3100))[0])
    assert (replace(mixed, lead=64).ahead(0, 1, positions) == mixed.draws(0, positions + 64)[0]).all()


def test_mixtures_are_frozen_and_build_nothing_of_their_length():
    assert mixture([3, 5], [7, 3]).draws(1, np.arange(8))[0].tolist() == [3, 2, 1, 0, 4, 7, 2, 0]
    items = mixture([2**40, 900, 10**6], [5, 1, 4], seed=3).draws(2**59, 2**39 + np.arange(5000))[0]
    assert hashlib.sha256(items.astype("<i8")).hexdigest()[:16] == "62e82d6662d5b410"
