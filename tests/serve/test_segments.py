"""Text and ragged fields travel in the slot, whichever way a batch is cut, joined, shared or sent."""

import multiprocessing

import numpy as np
import pytest

import feedline
from faults.rigs import flawed_workers
from feedline import UsageError, ops, samplers
from feedline.protocol import segments
from feedline_daemon import DatasetWriter
from feedline_daemon.ipc.shared_memory import SharedMemory
from support import Daemon, encoded, flip_a_bit, picture

RECORDS, DAMAGED = 300, range(32)
# Parts seem slow, so that each batch is cut into many.
SLOW = """
from feedline_daemon.ipc import channel
send = channel.Channel.send
def slowly(self, message):
    if hasattr(message, "seconds"):
        message.seconds = 0.06
    send(self, message)
channel.Channel.send = slowly
"""


def record(number):
    rng = np.random.default_rng(number)
    return {
        "image": encoded(picture(number, 16, 16)),
        "boxes": rng.random((number % 5, 4), np.float32),
        "words": [rng.integers(99, size=length) for length in range(1, 2 + number % 3)],
        "note": "é" * (number % 7),
    }


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("segments") / "data"
    with DatasetWriter(path, ragged=["boxes", "words"]) as writer:
        for number in range(RECORDS):
            writer.write(**record(number))
    for number in DAMAGED:
        flip_a_bit(path, record(number)["image"])
    return path


@pytest.fixture(scope="module", params=["whole", "cut"])
def daemon(request, data):
    flaw = flawed_workers(data.parent, "feedline_daemon.workers", SLOW) if request.param == "cut" else None
    arguments = "--decoders", 2, "--readers", 2, "--endpoint", "tcp://127.0.0.1:*"
    with Daemon({"data": data}, *arguments, env=flaw) as running:
        yield running


def plain(value):
    if isinstance(value, np.ndarray):
        assert value.flags.writeable
        return value.dtype, value.shape, value.tolist()
    return list(map(plain, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("over_tcp", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"fields": ["boxes", "words", "note"], "shuffle": True},
        {"fields": ["note", "boxes"], "sampler": samplers.Groups(3)},
        {},
        {"transform": [ops.CenterCrop(8)], "shuffle": True, "last": "pad"},
    ],
)
def test_each_row_has_its_own_values(daemon, options, over_tcp):
    def expected(index, name):
        return [expected(each, name) for each in index] if index.ndim else plain(record(int(index))[name])

    with feedline.connect(daemon.tcp if over_tcp else daemon.endpoint) as feed:
        streams = [feed.stream("data", batch_size=24, on_error="skip", **options) for _ in range(2)]
        # Two at once share their decode.
        for batch in (batch for pair in zip(*streams, strict=True) for batch in pair):
            for name in batch.keys() - {"image"}:
                assert len(batch[name]) == len(batch.index) and None not in map(plain, batch[name])
                if batch.valid.any():
                    assert plain(batch[name]) == expected(batch.index, name)


def test_lists_count_against_memory(tmp_path):
    with DatasetWriter(tmp_path / "data") as writer:
        writer.write_many(note=["x" * 400_000] + [""] * 999)
    with Daemon({"data": tmp_path / "data"}, config='memory = "2MiB"') as daemon, daemon.connect() as feed:
        assert not feed.status()["memory"]["batch_bytes"]
        with feed.stream("data", batch_size=4, prefetch=1) as stream:
            assert feed.status()["memory"]["batch_bytes"] < 20_000
            assert len(stream.peek()["note"][0]) == 400_000
            assert feed.status()["memory"]["batch_bytes"] > 4 * 400_000
            with pytest.raises(UsageError, match="one batch would take"):
                feed.stream("data", batch_size=5).peek()


@pytest.mark.parametrize(
    "values",
    [
        [],
        [[], []],
        ["a", "\udcff"],
        [np.zeros((0, 4), "f4"), np.ones((2, 4), "f4")],
        [np.ones(2, "u1"), np.ones(2, "i8")],
        [np.ones((1, 2)), np.ones((1, 3))],
        [np.array(1), np.array(2)],
        [[[np.arange(2)], []], [[np.arange(3), np.arange(0)]]],
        [["a", "b"], []],
    ],
)
def test_a_segment_gives_back_what_went_in(values):
    data = np.frombuffer(segments.encode({"field": values}), np.uint8)
    assert plain(segments.decode(data)["field"]) == plain(values)


def _reserve(memory, results):
    results.put([memory.reserve(1) for _ in range(20_000)])


def test_processes_never_reserve_the_same_bytes():
    context, memory = multiprocessing.get_context("fork"), SharedMemory.create("test")
    results = context.Queue()
    for _ in range(3):
        context.Process(target=_reserve, args=(memory, results)).start()
    assert sorted(offset for _ in range(3) for offset in results.get(timeout=60)) == list(range(60_000))
