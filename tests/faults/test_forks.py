"""A decoder that has paid for a slow import is copied."""

import os
import signal

import numpy as np
import psutil
import pytest

import feedline
from feedline import ops
from support import digest, digests, is_running, photos, wait_until

SLOW_MODULE = """
import os, threading, time
with open(__file__ + ".imports", "a") as imports:
    print(os.getpid(), file=imports)
time.sleep(1.1)
"""


def decoders(feed, count):
    """Once those that were replaced have left."""

    def settled():
        found = [worker for worker in feed.status()["workers"] if worker["role"] == "decoder"]
        return (
            len(found) == count and all(each["ready"] for each in found) and {each["pid"] for each in found}
        )

    return wait_until(settled)


def used_by(stream, count):
    """The processes that make its samples, once there have been so many."""
    pids = set()
    wait_until(lambda: pids.update(*(batch["image"].tolist() for batch in stream)) or len(pids) >= count)
    return pids


@pytest.fixture
def slow_step(tmp_path, monkeypatch):
    """A step that imports a slow module and gives its process's id, and a function for who has imported."""

    def make(more=""):
        (tmp_path / "slow.py").write_text(SLOW_MODULE + more)
        monkeypatch.syspath_prepend(tmp_path)
        return (
            lambda image: __import__("slow").time.sleep(0.002) or os.getpid(),
            lambda: list(map(int, (tmp_path / "slow.py.imports").read_text().split())),
        )

    return make


def test_an_import_is_paid_once_and_the_original_and_its_copies_die_as_any_worker(data, slow_step):
    step, importers = slow_step()
    with feedline.local({"data": data}, decoders=3) as feed:
        before = decoders(feed, 3)
        stream = feed.stream("data", batch_size=10, transform=[step])
        pids, (original,) = used_by(stream, 3), importers()
        assert decoders(feed, 3) == pids and pids & before == {original}
        daemon = psutil.Process(original).parent()
        assert {child.pid for child in daemon.children(recursive=True)} == {
            worker["pid"] for worker in feed.status()["workers"]
        }

        options = {"batch_size": 10, "transform": [ops.RandomResizedCrop(8), lambda image: image.rotate(9)]}
        expected, loop = digests(feed.stream("data", **options)), iter(feed.stream("data", **options))
        seen, (killed, stopped) = [], sorted(pids - {original})
        for pid, number in ((killed, signal.SIGKILL), (original, signal.SIGKILL)):
            seen.append(digest(next(loop)))
            os.kill(pid, number)
            wait_until(lambda pid=pid: not psutil.pid_exists(pid))  # so it was reaped
        assert seen + list(map(digest, loop)) == expected and stopped in decoders(feed, 3)

        everyone = [child.pid for child in daemon.children(recursive=True)]
        os.kill(stopped, signal.SIGSTOP)
        daemon.kill()
        wait_until(lambda: not any(map(is_running, everyone)))


@pytest.mark.parametrize(
    "more", ["file = open(__file__)", "threading.Thread(target=time.sleep, args=[999], daemon=True).start()"]
)
def test_a_decoder_with_an_open_file_or_a_thread_is_not_copied(data, slow_step, more):
    step, importers = slow_step(more)
    with feedline.local({"data": data}, decoders=2) as feed:
        before = decoders(feed, 2)
        assert used_by(feed.stream("data", batch_size=10, transform=[step]), 2) == set(importers()) == before


def test_a_stream_goes_on_when_the_original_dies_as_it_is_copied(data, slow_step):
    step, importers = slow_step("os.register_at_fork(before=lambda: os._exit(9))")
    with feedline.local({"data": data}, decoders=2) as feed:
        assert used_by(feed.stream("data", batch_size=10, transform=[step]), 3) == set(importers())
        assert decoders(feed, 2) == set(importers()[1:])


def test_a_stream_whose_first_part_is_bad_still_spreads(source, tmp_path, slow_step):
    source.write(tmp_path / "data", images := photos(60))
    for image in images[:8]:
        source.spoil(tmp_path / "data", image)
    step, importers = slow_step()
    with feedline.local({"data": tmp_path / "data"}, decoders=2) as feed:
        stream = feed.stream("data", batch_size=16, transform=[step], on_error="skip")
        assert used_by(stream, 2) == decoders(feed, 2) and len(importers()) == 1


def test_torch_torchvision_and_timm_are_imported_once_and_torch_is_seeded(data):
    def step(image):
        import timm.data  # noqa: F401
        import torch
        from torchvision.transforms import functional

        noise = functional.gaussian_blur(torch.rand(3, 64, 64), [3, 3]).mean()
        return {"noise": noise, "pid": os.getpid()}

    with feedline.local({"data": data}, decoders=2) as feed:
        before = decoders(feed, 2)
        stream, pids, noises = feed.stream("data", batch_size=10, transform=[step]), set(), set()

        def is_spread():
            stream.set_epoch(0)
            batches = list(stream)
            pids.update(*(batch["image.pid"].tolist() for batch in batches))
            noises.add(tuple(np.concatenate([batch["image.noise"] for batch in batches])))
            return len(pids) == 2

        wait_until(is_spread, 150)
        assert is_spread() and len(pids & before) == 1
        assert len(noises) == 1 and len(set(*noises)) > 190
