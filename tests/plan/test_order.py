import numpy as np
import pytest

from feedline import StateError, UsageError
from feedline.protocol.address import Address, Shape
from feedline_daemon.common.hashing import derive, draw_keys, key_of
from feedline_daemon.plan.permutation import permute
from feedline_daemon.plan.population import Population
from feedline_daemon.plan.rank_plan import DealtPlan
from feedline_daemon.plan.sample_orders import Items
from feedline_daemon.plan.shuffle import ChunkShuffle, chunking


def plain_plan(order, shape, rank, last):
    return DealtPlan(Items(order, Population(order.length)), shape, rank, last, read_ahead=True)


def run(order, shape, last, epoch=0, history=(), stop=None):
    """For each rank, its batches."""
    plans = [plain_plan(order, shape, rank, last) for rank in range(shape.world_size)]
    (steps,) = {plan.steps(history) for plan in plans}
    first = sum(segment[3] for segment in history)
    return [
        [plan.rows(Address(epoch, history, step)) for step in range(first, stop or steps)] for plan in plans
    ]


def seen(ranks):
    return [index for batches in ranks for rows in batches for index in rows.index[rows.valid].tolist()]


def random_shape(rng):
    nodes = int(rng.integers(1, 4))
    return Shape(nodes * int(rng.integers(1, 4)), nodes, int(rng.integers(1, 12)))


def random_order(rng, length, pinned=False):
    chunk = int(rng.integers(1, 9))
    return ChunkShuffle(
        length, rng.random() < 0.8, int(rng.integers(99)), chunk, chunk * int(rng.integers(1, 9)), pinned
    )


@pytest.mark.parametrize("length", [1, 2, 7, 4096, 4097, 10_007, 65_536])
def test_a_permutation_is_one_and_its_inverse_undoes_it(length):
    positions = np.arange(length)
    permuted = permute(positions, length, key=5)
    assert sorted(permuted.tolist()) == positions.tolist()
    assert permute(permuted, length, key=5, inverse=True).tolist() == positions.tolist()


def test_a_long_permutation_keeps_no_trace_of_position():
    length = 100_000
    permuted = permute(np.arange(length), length, key=1)
    counts = np.histogram2d(np.arange(length), permuted, bins=10)[0]
    assert ((counts - 1000) ** 2 / 1000).sum() < 140  # chi-squared, 81 degrees of freedom
    assert abs(np.corrcoef(permuted[1:], permuted[:-1])[0, 1]) < 0.02


def test_orders_and_draws_are_frozen():
    assert permute(np.arange(10), 10, key=1).tolist() == [8, 4, 3, 7, 0, 1, 5, 9, 6, 2]
    assert permute(np.arange(5), 10**9, key=1).tolist() == [
        925500234,
        456671311,
        874217016,
        334026426,
        586181698,
    ]
    order = ChunkShuffle(1_281_167, True, 3, *chunking(1_281_167, 110_000, None, None))
    assert plain_plan(order, Shape(8, 2, 4), 5, "short").rows(Address(2, (), 777)).index.tolist() == [
        62302,
        462190,
        196336,
        429945,
    ]
    assert draw_keys(3, 2, np.array([9])).tolist() == [12330006548981558926]
    assert derive(key_of(1, 2), 3).tolist() == [key_of(1, 2, 3)]


def test_neighbouring_seeds_and_epochs_share_no_order():
    def order(seed, epoch):
        return tuple(ChunkShuffle(50, True, seed, 1, 50).at(epoch, 1, np.arange(50)).tolist())

    assert len({order(seed, epoch) for seed in range(6) for epoch in range(6)}) == 36


@pytest.mark.parametrize("seed", range(150))
def test_every_record_is_valid_once_and_ranks_take_equal_steps(seed):
    rng = np.random.default_rng(seed)
    length, shape = int(rng.integers(1, 300)), random_shape(rng)
    last = ("short", "pad", "drop", "fill")[seed // 2 % 4]
    order = random_order(rng, length, pinned=seed % 2 == 0)
    whole = shape.world_size * shape.batch_size
    if last == "drop" and length < whole:
        with pytest.raises(UsageError, match="leaves no step"):
            run(order, shape, last)
        return
    ranks = run(order, shape, last, epoch=seed)
    indices = seen(ranks)
    assert len(set(indices)) == len(indices) == (length // whole * whole if last == "drop" else length)
    for batches in ranks:
        sizes = [len(rows.index) for rows in batches]
        assert set(sizes if last != "short" else sizes[:-1]) <= {shape.batch_size} and sizes[-1] >= 1
        assert all(
            rows.index.min() >= 0 and max(rows.index.max(), rows.ahead.max()) < length for rows in batches
        )


@pytest.mark.parametrize("length", [1, 5, 24, 25, 30, 35])
def test_filled_batches_gather_into_the_order_and_then_its_beginning(length):
    order = ChunkShuffle(length, True, 3, 1, length)
    gathered = [rows for step in zip(*run(order, Shape(3, 1, 4), "fill"), strict=True) for rows in step]
    index, valid = (np.concatenate([getattr(rows, name) for rows in gathered]) for name in ("index", "valid"))
    assert index.tolist() == np.resize(order.at(0, 1, np.arange(length)), len(index)).tolist()
    assert valid.tolist() == [row < length for row in range(len(valid))]


@pytest.mark.parametrize("seed", range(100))
def test_an_epoch_goes_on_over_other_shapes_with_each_record_once(seed):
    rng = np.random.default_rng(seed)
    length = int(rng.integers(200, 900))
    order, history, indices = random_order(rng, length), (), []
    for _ in range(3):
        shape, first = random_shape(rng), sum(segment[3] for segment in history)
        left = plain_plan(order, shape, 0, "short").steps(history) - first
        if left > 1:
            taken = int(rng.integers(1, left))
            indices += seen(run(order, shape, "short", history=history, stop=first + taken))
            history += ((*shape, taken),)
    indices += seen(run(order, random_shape(rng), "short", history=history))
    assert sorted(indices) == list(range(length))


def test_a_history_that_overruns_the_epoch_is_refused():
    with pytest.raises(StateError, match="does not fit"):
        plain_plan(ChunkShuffle(10, True, 0, 1, 10), Shape(1, 1, 2), 0, "short").steps(((2, 1, 5, 1),))


def test_a_node_reads_only_its_own_chunks_a_window_at_a_time():
    ranks = run(ChunkShuffle(8000, True, 0, 10, 200), Shape(4, 4, 20), "short")
    chunks = [np.concatenate([rows.index for rows in batches]) // 10 for batches in ranks]
    assert [len(set(node.tolist())) for node in chunks] == [200] * 4
    assert {len(set(window.tolist())) for node in chunks for window in node.reshape(-1, 200)} == {20}


def test_reading_ahead_covers_the_next_window_and_the_next_epoch():
    order, shape = ChunkShuffle(1000, True, 0, 10, 200), Shape(1, 1, 50)
    batches = run(order, shape, "short")[0] + run(order, shape, "short", epoch=1)[0]
    for start in range(0, 20, 4):
        ahead = np.concatenate([rows.ahead for rows in batches[start : start + 4]])
        assert set(ahead.tolist()) == set(seen([batches[start + 4 : start + 8]]))


@pytest.mark.parametrize(("window", "nodes", "goes_on"), [(1000, 1, False), (999, 1, True), (1000, 2, True)])
def test_data_that_stays_cached_is_read_ahead_for_one_epoch(window, nodes, goes_on):
    plan = plain_plan(ChunkShuffle(1000, True, 0, 1, window), Shape(2, nodes, 50), 0, "short")
    assert [plan.rows(Address(epoch, (), 3)).ahead is not None for epoch in (7, 8)] == [True, goes_on]


@pytest.mark.parametrize("length", [1_281_167, 8 * 19_456 + 500])
def test_class_sorted_data_is_mixed_nearly_as_well_as_by_a_full_shuffle(length):
    plan = plain_plan(
        ChunkShuffle(length, True, 0, *chunking(length, 110_000, None, None)), Shape(1, 1, 256), 0, "drop"
    )
    steps = np.linspace(0, plan.steps() - 1, 40).astype(int).tolist()
    ours = [len(set((plan.rows(Address(0, (), step)).index * 1000 // length).tolist())) for step in steps]
    full = 1000 * (1 - (1 - 1 / 1000) ** 256)
    assert np.mean(ours) >= 0.85 * full
