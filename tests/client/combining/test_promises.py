"""Parts, joins and mixes keep the plain stream's promises."""

import os
import shutil
import signal

import pytest

import feedline
from client.combining.data import rows_of
from feedline import StateError, UsageError, ops, samplers
from support import AUGMENT, Daemon, digest, digests, through_json, wait_until

KINDS = {
    "split": lambda pets: pets.split([0.8, 0.2], stratify="label")[0],
    "subset": lambda pets: pets.subset([n * n % 30 for n in range(25)]),
    "join": lambda pets: [pets.split([0.5, 0.5])[1], "farm"],
    "mix": lambda pets: {pets.subset(range(11)): 0.7, "farm": 0.3},
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def open_stream(feed, kind, **more):
    options = {"batch_size": 4, "shuffle": True, "seed": 3, "transform": AUGMENT} | more
    return feed.stream(KINDS[kind](feed.dataset("pets")), **options)


@pytest.fixture(scope="module")
def second(paths):
    with Daemon({name: paths[name] for name in ("pets", "farm")}, "--decoders", 1) as daemon:
        yield daemon


@each_kind
def test_the_same_bytes_from_a_pool_and_when_resumed_at_any_step(served, second, feed, kind):
    stream, states, expected = open_stream(feed, kind), [], []
    for batch in (batch for _ in range(2) for batch in stream):
        expected.append(digest(batch))
        states.append(through_json(stream.state_dict()))
    with feedline.connect([served.tcp, second.endpoint]) as pool:
        assert digests(open_stream(pool, kind), 2) == expected
        resumed = open_stream(pool, kind)
        for state, following in zip(states, expected[1:], strict=False):
            resumed.load_state_dict(state)
            assert digest(next(iter(resumed))) == following


@each_kind
@pytest.mark.parametrize("sampler", [None, samplers.Repeated(2)], ids=["plain", "repeated"])
def test_an_epoch_goes_on_under_other_ranks_with_equal_steps(feed, kind, sampler):
    def ranks(count, nodes, batch_size):
        shape = {"world_size": count, "nodes": nodes, "batch_size": batch_size}
        return [open_stream(feed, kind, rank=rank, sampler=sampler, **shape) for rank in range(count)]

    before, after = ranks(4, 2, 2), ranks(3, 3, 3)
    expected = [row for stream in ranks(4, 2, 2) for row in rows_of(stream, "path", "image")]
    batches = [next(iter(stream)) for stream in before]
    for stream in after:
        stream.load_state_dict(before[0].state_dict())
    rest = [list(stream) for stream in after]
    assert len(set(map(len, rest))) == 1
    batches += [batch for own in rest for batch in own]
    assert sorted(rows_of(batches, "path", "image")) == sorted(expected)


def test_a_state_fits_only_its_own_choice(feed):
    pets = feed.dataset("pets")
    half, other_half = pets.split([0.5, 0.5])
    choices = [
        *(
            "pets",
            half,
            other_half,
            pets.split([0.5, 0.5], seed=1)[0],
            pets.split([15, 15], stratify="label")[0],
        ),
        *(pets.subset([1, 2, 4]), pets.subset([1, 4, 2]), pets.subset(range(3)), pets.subset(range(1, 4))),
        *(["pets", "farm"], ["farm", "pets"], [half, "farm"], [other_half, "farm"]),
        *({"pets": 7, "farm": 3}, {"pets": 3, "farm": 7}),
    ]
    streams = [feed.stream(each, batch_size=2, fields=["id"]) for each in choices]
    for saved in streams:
        for stream in (stream for stream in streams if stream is not saved):
            with pytest.raises(StateError):
                stream.load_state_dict(saved.state_dict())
    with pytest.raises(StateError, match="weights was '0.7, 0.3' and is '0.3, 0.7'"):
        streams[-1].load_state_dict(streams[-2].state_dict())
    feed.stream({pets: 0.3, "farm": 0.7}, batch_size=2).load_state_dict(streams[-1].state_dict())


def test_equal_choices_share_a_decode_survive_their_workers_and_leave_nothing(second):
    mixing = {"transform": [*AUGMENT, ops.MixUp()]}
    with second.left_as_found(), second.connect() as feed:
        expected = {kind: digests(open_stream(feed, kind, **mixing)) for kind in KINDS}
        wait_until(lambda: not feed.status()["streams"])
        loops = [(kind, iter(open_stream(feed, kind, **mixing))) for kind in KINDS for _ in range(2)]
        assert [stream["sharing"] for stream in feed.status()["streams"]] == [2] * 8
        firsts = [digest(next(loop)) for _, loop in loops]
        for pid in second.workers():
            os.kill(pid, signal.SIGKILL)
        for first, (kind, loop) in zip(firsts, loops, strict=True):
            assert [first, *map(digest, loop)] == expected[kind]


def test_a_join_outlives_a_reload_that_drops_a_member(paths, tmp_path):
    def config(*names):
        return "\n".join(f'[datasets.{name}]\npath = "{tmp_path / name}"' for name in names)

    for name in ("pets", "farm"):
        shutil.copytree(paths[name], tmp_path / name)
    with Daemon({}, "--decoders", 1, config=config("pets", "farm")) as daemon, daemon.connect() as feed:
        stream = open_stream(feed, "mix")
        expected = digests(stream)
        daemon.config.write_text(config("pets"))
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded" in daemon.log)
        stream.set_epoch(0)
        assert digests(stream) == expected
        with pytest.raises(UsageError, match="no dataset 'farm'"):
            open_stream(feed, "mix")


def test_a_dataset_that_is_sorted_by_class_gets_one_note(paths, caplog):
    coarse = {"batch_size": 8, "shuffle": True, "chunk_bytes": 80, "shuffle_window": 8}
    with feedline.local({name: paths[name] for name in ("sorted", "unsorted")}, decoders=1) as feed:
        feed.stream("unsorted", **coarse)
        for change in ({"shuffle": False}, {"shuffle_window": None}, {"rank": 1, "world_size": 2}):
            feed.stream("sorted", **coarse | change)
        feed.stream(feed.dataset("sorted").subset([n * 251 % 600 for n in range(600)]), **coarse)
        assert not caplog.messages
        for datasets in ({"sorted": 1, "unsorted": 1}, "sorted"):
            feed.stream(datasets, **coarse)
            (note,) = caplog.messages
            assert "'sorted' is large and sorted by class" in note and "--shuffle" in note
