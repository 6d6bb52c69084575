"""Copies to a GPU, against a stand-in that makes them late."""

import dataclasses
import itertools
import threading
from collections import OrderedDict, namedtuple

import pytest
import torch

from feedline import Batch, DaemonError, UsageError, ops
from feedline._stream import devices
from feedline._stream.transfers import Transfers
from stand_in_cuda import Stream, cuda  # noqa: F401

# ruff: noqa: F811

OPTIONS = {"batch_size": 4, "shuffle": True, "last": "drop", "transform": [ops.RandomResizedCrop(128)]}


def overwritten(stream):
    """Each batch's images are gone when the next is asked for, as with the quickest of daemons."""
    for batch in stream:
        yield batch
        batch["image"].fill(0)


WAYS = {
    "device": lambda stream: Transfers(map(Batch.torch, stream), device="cuda"),
    "to": lambda stream: (batch.to("cuda", non_blocking=True) for batch in overwritten(stream)),
    "pinned": lambda stream: (
        devices.map_leaves(
            lambda leaf: leaf.to("cuda", non_blocking=True) if torch.is_tensor(leaf) else leaf, batch
        )
        for batch in Transfers(map(Batch.torch, stream), pin_memory=True)
    ),
}


@pytest.fixture
def stream(feed):
    with feed.stream("n101", prefetch=2, **OPTIONS) as stream:
        yield stream


def is_intact(cuda, stream, way, *, keep=False, quick_copies=False):
    """Whether kernels that run as late as they can see the epoch's images and indices."""
    expected = [torch.tensor(array) for batch in stream for array in (batch["image"], batch.index)]
    stream.set_epoch(0)
    kernels, kept = [], []
    for batch in way(stream):
        kernels += [cuda.launch(batch["image"]), cuda.launch(batch.index)]
        kept += [batch["image"], batch.index] * keep
        if quick_copies:
            cuda.finish_copies()
    seen = [kernel() for kernel in kernels] + [cuda.read(tensor) for tensor in kept]
    return all(torch.equal(*pair) for pair in zip(seen, expected * (1 + keep), strict=True))


@pytest.mark.parametrize("habit", [{}, {"keep": True}, {"quick_copies": True}], ids=str)
@pytest.mark.parametrize("way", WAYS)
def test_late_copies_and_late_kernels_see_the_right_bytes(cuda, stream, way, habit):
    assert is_intact(cuda, stream, WAYS[way], **habit)
    assert (cuda.default in cuda.copies) == (way == "pinned")


@pytest.mark.parametrize(
    ("owner", "name", "without"),
    [
        (Stream, "wait_event", lambda stream, event: None),
        (torch.Tensor, "record_stream", lambda tensor, stream: None),
        (
            torch.Tensor,
            "pin_memory",
            lambda tensor: tensor if tensor.ndim == 4 else tensor.block_of_its_own(),
        ),
    ],
)
def test_the_stand_in_exposes_a_missing_precaution(cuda, stream, monkeypatch, owner, name, without):
    monkeypatch.setattr(torch.Tensor, "block_of_its_own", torch.Tensor.pin_memory, raising=False)
    monkeypatch.setattr(owner, name, without)
    assert not is_intact(cuda, stream, WAYS["to"], quick_copies=name == "record_stream")


@pytest.mark.parametrize("way", ["device", "to"])
def test_memory_is_bounded_though_the_host_never_waits(cuda, stream, way):
    for _ in range(3):
        for batch in WAYS[way](stream):
            cuda.launch(batch["image"])
    images = [block for block in cuda.blocks if len(block.memory) == batch["image"].nbytes]
    on_host = sum(block.pool is None for block in images)
    assert on_host <= 4 and len(images) - on_host <= 6


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"pin_memory": True}, {"device": "cpu"}], ids=str)
def test_a_state_is_that_of_the_batch_handed_over(cuda, stream, options):
    expected = [stream.state_dict(), *(stream.state_dict() for _ in stream)]
    stream.set_epoch(0)
    loop = Transfers(map(Batch.torch, stream), state=stream.state_dict, **options)
    states, leads = [loop.state], []
    for _ in loop:
        states.append(loop.state)
        leads.append(loop.is_ahead)
        assert loop.is_ahead == (loop.state != stream.state_dict())
    assert states == expected and stream.epoch == 1
    assert leads == [options != {"device": "cpu"}] * 24 + [False]


@pytest.mark.parametrize("error", [DaemonError, KeyboardInterrupt, torch.OutOfMemoryError])
def test_no_batch_is_lost_to_an_error(cuda, error):
    taken = []

    def source(call):
        if call == 3 and error is torch.OutOfMemoryError:
            cuda.failures = 1
        elif call == 3:
            raise error
        taken.append(torch.tensor([len(taken)]))
        return taken[-1]

    loop, seen = Transfers(map(source, itertools.count()), device="cuda", state=lambda: len(taken)), []
    with pytest.raises(error):
        for batch in loop:
            seen.append(cuda.read(batch).item())
    assert loop.state == len(seen) and (error is not DaemonError or seen == [0, 1, 2])
    assert seen + [cuda.read(next(loop)).item() for _ in range(6 - len(seen))] == list(range(6))


def test_no_batch_is_lost_when_the_state_cannot_be_read(cuda):
    states = map((6).__floordiv__, [6, 3, 0, 2, 1])
    loop = Transfers(iter("abc"), device="cuda", state=states.__next__)
    with pytest.raises(ZeroDivisionError):
        next(loop)
    assert [(batch, loop.state) for batch in loop] == [("a", 2), ("b", 3), ("c", 6)]


@pytest.mark.parametrize("steps", [3, 25])
@pytest.mark.parametrize("close", [True, False])
def test_leaving_a_loop_releases_its_thread_and_memory(cuda, stream, close, steps):
    before = set(threading.enumerate())
    loop = WAYS["device"](stream)
    for _ in range(steps):
        next(loop)
    (thread,) = set(threading.enumerate()) - before
    if close:
        loop.close()
        with pytest.raises(UsageError, match="out of date"):
            next(loop)
    else:
        del loop
    thread.join(30)
    assert not thread.is_alive() and not cuda.held()


Pair = namedtuple("Pair", ["left", "right"])


@dataclasses.dataclass(frozen=True)
class Record:
    value: torch.Tensor


def test_any_nesting_keeps_its_types(cuda):
    one = torch.ones(1)
    nest = [Pair(one.expand(2), "text"), OrderedDict(a=(one, None)), Record(one), Batch(x=one)]
    (moved,) = Transfers(iter([nest]), device="cuda:1")
    assert list(map(type, moved)) == list(map(type, nest))
    assert moved[0].right == "text" and moved[1]["a"][1] is None and nest[1]["a"][0] is one
    for tensor in (moved[0].left, moved[1]["a"][0], moved[2].value, moved[3]["x"]):
        assert tensor.device == torch.device("cuda", 1) and cuda.read(tensor).eq(1).all()


def test_a_batch_is_pinned_and_cast(cuda, feed):
    batch = feed.stream("n8", batch_size=8, transform=[ops.Normalize([0.5] * 3, [0.25] * 3)]).peek()
    pinned = batch.pin_memory()
    assert pinned["image"].is_pinned() and pinned.valid.is_pinned() and pinned["path"] == batch["path"]
    moved = pinned.to("cuda", torch.float16, non_blocking=True)
    assert torch.equal(cuda.read(moved["image"]), batch.torch()["image"].half())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_pinning_does_nothing_and_other_devices_get_plain_copies():
    nest = [torch.ones(2)]
    loop = Transfers(iter([nest, nest]), pin_memory=True)
    assert next(loop) is nest and not loop.is_ahead
    assert next(Transfers(iter([nest]), device="meta", pin_memory=True))[0].is_meta
