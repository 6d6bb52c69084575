"""Repeated augmentation, against lists that are dealt one sample at a time."""

import random
from collections import Counter

import numpy as np
import pytest

from feedline import UsageError, samplers
from feedline.protocol.address import Address, Shape
from feedline_daemon.plan.population import Population
from feedline_daemon.plan.rank_plan import DealtPlan
from feedline_daemon.plan.sample_orders import RepeatedOrder
from feedline_daemon.plan.shuffle import ChunkShuffle
from support import AUGMENT


def cut(items, nodes):
    return [[items[place] for place in part] for part in np.array_split(np.arange(len(items)), nodes)]


def some_shape(rng):
    nodes = rng.randint(1, 3)
    return Shape(nodes * rng.randint(1, 4), nodes, rng.randint(1, 5))


@pytest.mark.parametrize("last", ["short", "pad", "drop"])
def test_a_nodes_ranks_take_its_copies_in_turn_through_any_changes_of_shape(last):
    rng, resumed = random.Random(last), 0
    for _ in range(120):
        length, n, epoch, shape = rng.randint(1, 200), rng.randint(1, 5), rng.randrange(4), some_shape(rng)
        shuffle = ChunkShuffle(length, True, rng.randrange(99), 3, 30, False)
        order = RepeatedOrder(shuffle, Population(length), n, shuffle=True)
        plain = cut(shuffle.at(epoch, shape.nodes, np.arange(length)).tolist(), shape.nodes)
        left = [each for part in plain for each in [(r, c) for r in part for c in range(n)][: len(part)]]
        history, first = (), 0
        while True:
            per_step, node_ranks = shape.world_size * shape.batch_size, shape.world_size // shape.nodes
            if last == "drop" and length < per_step:
                break
            full, tail = divmod(len(left), per_step)
            steps, parts = full + (tail > 0 and last != "drop"), cut(left, shape.nodes)
            for rank in range(shape.world_size):
                plan = DealtPlan(order, shape, rank, last, read_ahead=True)
                assert plan.steps(history) == first + steps
                own = parts[rank // node_ranks][rank % node_ranks :: node_ranks]
                for step in range(steps):
                    rows = plan.rows(Address(epoch, history, first + step))
                    pairs = list(zip(rows.index.tolist(), rows.occurrence.tolist(), strict=True))
                    expected = own[step * shape.batch_size :][: shape.batch_size]
                    assert rows.valid.tolist() == [row < len(expected) for row in range(len(pairs))]
                    assert len(pairs) == (shape.batch_size if last == "pad" else len(expected) or 1)
                    assert pairs == ((expected or pairs[:1]) * len(pairs))[: len(pairs)]
            if steps < 2:
                break
            taken = rng.randrange(1, steps)
            left = [each for part in parts for each in part[taken * node_ranks * shape.batch_size :]]
            history, first, shape = (*history, (*shape, taken)), first + taken, some_shape(rng)
            resumed += 1
    assert resumed > 100


def test_each_copy_has_draws_of_its_own_and_goes_to_another_rank(feed):
    options = {"batch_size": 8, "shuffle": True, "transform": AUGMENT, "sampler": samplers.Repeated(3)}
    ranks = [list(feed.stream("people", rank=rank, world_size=4, **options)) for rank in range(4)]
    rows = [
        [(r, image.tobytes()) for b in each for r, image in zip(b.index, b["image"], strict=True)]
        for each in ranks
    ]
    assert all(len({record for record, _ in each}) == 25 for each in rows)
    assert Counter(Counter(record for each in rows for record, _ in each).values()) == {3: 33, 1: 1}
    assert len({image for each in rows for _, image in each}) == 100


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "partition": "pinned"}])
def test_every_selected_record_comes_in_time(feed, options):
    options = options | {"fields": ["id"], "where": {"split": "val"}, "world_size": 2, "nodes": 2}
    streams = [
        feed.stream("people", batch_size=10, sampler=samplers.Repeated(), rank=n, **options) for n in (0, 1)
    ]
    epochs = 25 if "shuffle" in options else 3
    assert {n for stream in streams * epochs for batch in stream for n in batch["id"]} == set(
        range(0, 100, 5)
    )


def test_it_refuses_replacement_and_no_copies(feed):
    with pytest.raises(UsageError, match="leave out replacement=True"):
        feed.stream("people", batch_size=2, sampler=samplers.Repeated(), replacement=True)
    with pytest.raises(UsageError, match="Repeated's n"):
        samplers.Repeated(0)
