import pytest

from feedline import StateError, samplers
from support import digests, through_json


def ranks(feed, shape, state=None, **options):
    world_size, nodes, batch_size = shape
    arguments = {
        "batch_size": batch_size,
        "world_size": world_size,
        "nodes": nodes,
        "shuffle": True,
        "prefetch": 2,
    }
    streams = [
        feed.stream("n101", rank=rank, fields=["label"], **arguments, **options) for rank in range(world_size)
    ]
    for stream in streams if state else ():
        stream.load_state_dict(state)
    return streams


@pytest.mark.parametrize(
    "options", [{}, {"last": "pad", "chunk_bytes": 4000, "shuffle_window": 3}, {"sampler": samplers.Pairs()}]
)
def test_an_epoch_over_four_shapes_has_each_record_once_and_later_ones_are_fresh(feed, options):
    state, seen = None, []
    for shape, steps in [((4, 2, 3), 2), ((3, 3, 5), 1), ((1, 1, 7), 3), ((2, 2, 4), None)]:
        streams = ranks(feed, shape, state, **options)
        taken = [[batch for _, batch in zip(range(steps or 99), stream, strict=False)] for stream in streams]
        assert len(set(map(len, taken))) == 1
        seen += [
            int(row.flat[0]) for batches in taken for batch in batches for row in batch.index[batch.valid]
        ]
        state = through_json(streams[0].state_dict())
    assert sorted(seen) == list(range(101)) and (state["epoch"], state["history"]) == (1, [])
    fresh = ranks(feed, shape, **options)[1]
    fresh.set_epoch(1)
    assert digests(streams[1]) == digests(fresh)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partition": "pinned"}, "pinned.*number of nodes"),
        ({"sampler": samplers.PK(k=2)}, "PK cannot"),
        ({"steps": 5}, "steps="),
    ],
)
def test_what_cannot_change_shape_in_mid_epoch_says_so(feed, options, message):
    stream = ranks(feed, (2, 2, 4), **options)[0]
    next(iter(stream))
    with pytest.raises(StateError, match=message):
        ranks(feed, (1, 1, 4), stream.state_dict(), **options)
    stream.set_epoch(1)
    assert ranks(feed, (1, 1, 4), stream.state_dict(), **options)[0].epoch == 1


def test_pinned_nodes_keep_their_records_when_the_batch_size_changes(feed):
    before = ranks(feed, (2, 2, 4), partition="pinned")
    seen = [next(iter(stream)).index.tolist() for stream in before]
    for node, stream in enumerate(ranks(feed, (2, 2, 7), before[0].state_dict(), partition="pinned")):
        seen[node] += [index for batch in stream for index in batch.index[batch.valid].tolist()]
    assert list(map(sorted, seen)) == [list(range(51)), list(range(51, 101))]
