import pytest

from feedline import StateError, UsageError
from support import AUGMENT, digest, digests, through_json


@pytest.fixture
def open_stream(feed):
    defaults = {"name": "n101", "batch_size": 16, "shuffle": True, "seed": 1, "transform": AUGMENT}
    return lambda **options: feed.stream(**defaults | options)


def take(stream, steps):
    loop = iter(stream)
    return [digest(next(loop)) for _ in range(steps)]


def rest(stream, epochs=2):
    return [digest(batch) for _ in range(stream.epoch, epochs) for batch in stream]


def test_restoring_at_every_step_gives_the_unbroken_run(open_stream):
    unbroken = open_stream()
    states, expected = [unbroken.state_dict()], []
    for _ in range(2):
        for batch in unbroken:
            expected.append(digest(batch))
            states.append(through_json(unbroken.state_dict()))
    for done, state in enumerate(states):
        with open_stream() as resumed:
            resumed.load_state_dict(state)
            assert (resumed.epoch, resumed.state_dict()) == (done // 7, state)
            assert rest(resumed) == expected[done:]


def test_restoring_twice_in_one_epoch(open_stream):
    stream, run = open_stream(), []
    for steps in (2, 3):
        run += take(stream, steps)
        state, stream = stream.state_dict(), open_stream()
        stream.load_state_dict(state)
        stream.set_epoch(0)
    assert run + rest(stream) == digests(open_stream(), 2)


def test_one_ranks_state_serves_all(open_stream):
    first, second = (open_stream(rank=rank, world_size=2) for rank in range(2))
    take(first, 2)
    second.load_state_dict(first.state_dict())
    assert digests(second) == digests(open_stream(rank=1, world_size=2))[2:]


def test_a_loop_after_a_break_is_a_whole_new_epoch(open_stream):
    stream = open_stream()
    iter(stream)
    assert (stream.epoch, len(stream)) == (0, 7)
    for _ in stream:
        assert stream.epoch == 1
        break
    assert (stream.state_dict()["epoch"], stream.state_dict()["step"]) == (0, 1)
    assert [(batch.epoch, batch.step) for batch in stream] == [(1, step) for step in range(7)]


def test_a_newer_loop_or_a_move_invalidates_an_iterator(open_stream):
    stream = open_stream()
    older, newer = iter(stream), iter(stream)
    next(older)
    assert next(newer).epoch == 1
    with pytest.raises(UsageError, match="out of date"):
        next(older)
    stream.set_epoch(0)
    with pytest.raises(UsageError, match="out of date"):
        next(newer)


def test_set_epoch_moves_to_the_start_of_any_other_epoch(open_stream):
    expected, stream = digests(open_stream(), 3), open_stream()
    take(stream, 2)
    stream.load_state_dict(stream.state_dict())
    stream.set_epoch(2)
    assert digests(stream) == expected[14:]
    stream.set_epoch(0)
    assert digests(stream) == expected[:7]


def test_peek_consumes_nothing(open_stream):
    expected, stream = digests(open_stream(), 2), open_stream()
    stream.peek()["image"][:] = 0
    assert stream.epoch == 0
    for number, batch in enumerate(stream):
        assert (digest(batch), digest(stream.peek())) == (expected[number], expected[number + 1])
        if number == 2:
            break
    assert digest(stream.peek()) == expected[7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 2}, "seed was 1 and is 2"),
        ({"shuffle": False}, "shuffle was True"),
        ({"name": "n9"}, "other data"),
    ],
)
def test_state_from_elsewhere_is_refused_with_what_differs(open_stream, options, message):
    with pytest.raises(StateError, match=message):
        open_stream(**options).load_state_dict(open_stream().state_dict())


@pytest.mark.parametrize(
    "change",
    [
        {"version": 99},
        {"step": 99},
        {"step": -1},
        {"epoch": "1"},
        {"history": [[1]]},
        {"order": 3},
        {"shape": {}},
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(open_stream, change):
    stream = open_stream()
    before = stream.state_dict()
    for state in (before | change, None, {}):
        with pytest.raises(StateError):
            stream.load_state_dict(state)
    assert stream.state_dict() == before


def test_a_closed_stream_says_so(open_stream):
    with open_stream() as stream:
        pass
    with pytest.raises(UsageError, match="closed"):
        list(stream)
