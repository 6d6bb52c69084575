"""Every sampler keeps the plain stream's promises."""

import os
import signal

import pytest

import feedline
from feedline import StateError, ops, samplers
from support import AUGMENT, digest, digests, through_json

PEOPLE = {"name": "people", "transform": AUGMENT}
STREAMS = {
    "pk": PEOPLE | {"sampler": samplers.PK(k=4)},
    "pairs": PEOPLE | {"sampler": samplers.Pairs("name")},
    "balanced": PEOPLE | {"sampler": samplers.Balanced()},
    "weighted": PEOPLE | {"sampler": samplers.Weighted("weight")},
    "proxy": PEOPLE | {"sampler": samplers.ProxyWindows("label", 45, repeats=2, fraction=0.5)},
    "repeated": PEOPLE | {"sampler": samplers.Repeated(3)},
    "by-group": PEOPLE | {"sampler": samplers.ByGroup("label")},
    "buckets": PEOPLE
    | {"sampler": samplers.Buckets([(16, 24), (24, 16)]), "transform": ops.FitBucket("random")},
    "groups": PEOPLE | {"sampler": samplers.Groups(2), "views": 2},
    "windows": {"name": "speech", "sampler": samplers.Windows(5, offsets={"phone": 2})},
    "steps": PEOPLE | {"steps": 4, "where": {"split": "val"}},
    "replacement": PEOPLE
    | {"replacement": True, "transform": [*AUGMENT, ops.Captions(2), ops.FixLength("rows", 2)]},
}
each_stream = pytest.mark.parametrize("options", STREAMS.values(), ids=STREAMS)


def open_stream(feed, options, **more):
    return feed.stream(**{"batch_size": 16, "shuffle": True, "seed": 3, "prefetch": 2} | options | more)


@pytest.fixture(scope="module")
def lone_worker(served):
    with feedline.local(served.paths, decoders=1) as feed:
        yield feed


@each_stream
def test_the_same_bytes_on_any_workers_and_transport_and_new_ones_each_epoch(
    served, feed, lone_worker, options
):
    expected = digests(open_stream(lone_worker, options), 2)
    with feedline.connect(served.tcp) as remote:
        assert digests(open_stream(feed, options), 2) == digests(open_stream(remote, options), 2) == expected
    stream = open_stream(feed, options)
    first, second = ([batch.index.tolist() for batch in stream] for _ in range(2))
    assert first != second


@each_stream
def test_ranks_take_equal_steps(feed, options):
    streams = [open_stream(feed, options, rank=rank, world_size=4, nodes=2) for rank in range(4)]
    assert len({len(stream) for stream in streams} | {len(list(stream)) for stream in streams}) == 1


@each_stream
def test_resuming_at_every_step(feed, options):
    stream, states, expected = open_stream(feed, options), [], []
    for batch in (batch for _ in range(2) for batch in stream):
        expected.append(digest(batch))
        states.append(through_json(stream.state_dict()))
    resumed = open_stream(feed, options)
    for state, following in zip(states, expected[1:], strict=False):
        resumed.load_state_dict(state)
        assert digest(next(iter(resumed))) == following
    with pytest.raises(StateError, match="another order"):
        feed.stream(options["name"], batch_size=16, shuffle=True, seed=3).load_state_dict(states[0])


def test_all_survive_the_loss_of_their_workers(served, feed):
    expected = {name: digests(open_stream(feed, options)) for name, options in STREAMS.items()}
    loops = {name: iter(open_stream(feed, options)) for name, options in STREAMS.items()}
    seen = {name: [digest(next(loop))] for name, loop in loops.items()}
    for pid in served.workers():
        os.kill(pid, signal.SIGKILL)
    assert {name: seen[name] + list(map(digest, loop)) for name, loop in loops.items()} == expected
