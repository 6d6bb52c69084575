"""The daemon that a process's loaders share."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from feedline import DatasetError, UsageError
from feedline._shared_daemon import Hold, ImageList
from feedline_daemon.common.processes import usable_cores
from feedline_daemon.store.in_place.building import alone
from feedline_daemon.store.in_place.cache import Indexes
from feedline_daemon.store.sources.options import SourceOptions
from feedline_daemon.store.sources.registry import find_source
from support import digests, is_running, photos, start_python, wait_until, write_files

pytestmark = pytest.mark.usefixtures("own_shared_daemon")

FORKING = """
import json, os, sys
from feedline._shared_daemon import Hold

def pids(hold):
    assert len(list(hold.feed.stream(hold.name, batch_size=4))) == 2
    status = hold.feed.status()
    return [status["pid"], *(worker["pid"] for worker in status["workers"])]

first = Hold(sys.argv[1])
before = pids(first)
if not (child := os.fork()):
    assert not first.is_own
    first.release()
    print(json.dumps(pids(Hold(sys.argv[1]))), flush=True)
    sys.exit()
assert os.waitpid(child, 0)[1] == 0 and first.is_own
assert pids(first) == before
print(json.dumps(before), flush=True)
"""


def stream_of(hold, **options):
    return hold.feed.stream(hold.name, batch_size=2, prefetch=1, **options)


def decoders(feed):
    return sum(worker["role"] == "decoder" for worker in feed.status()["workers"])


def is_served(feed, name):
    try:
        return bool(feed.dataset(name))
    except UsageError:
        return False


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, {f"{'ab'[n % 2]}/{n}.jpg": photo for n, photo in enumerate(photos(12))})
    return tmp_path


def test_datasets_come_and_go_while_a_stream_runs(datasets, folder):
    first = Hold(datasets["n8"])
    feed, pid, expected = first.feed, first.feed.status()["pid"], digests(stream_of(first))
    loop = iter(stream_of(first))
    seen = digests([next(loop)])
    with ThreadPoolExecutor() as threads:
        others = list(threads.map(Hold, [folder, folder, datasets["copies"]]))
    assert [len(feed.dataset(each.name)) for each in others] == [12, 12, 24]
    with pytest.raises(DatasetError, match="absent does not exist"):
        Hold(folder / "absent")
    others[0].release()
    wait_until(lambda: not is_served(feed, others[0].name))
    assert len(digests(stream_of(others[1]))) == 6
    names = [each.name for each in others]
    others.clear()
    wait_until(lambda: not any(is_served(feed, name) for name in names))
    assert seen + digests(loop) == expected and feed.status()["pid"] == pid


def test_a_new_hold_sees_the_files_as_they_are_now(folder):
    old = Hold(folder)
    write_files(folder, {"a/new.jpg": photos(1)[0]})
    new = Hold(folder)
    assert [len(each.feed.dataset(each.name)) for each in (old, new)] == [12, 13]


def test_decoders_follow_the_largest_wish_within_the_cores(datasets, monkeypatch):
    cores = usable_cores()
    small = Hold(datasets["copies"], workers=0)
    feed, expected = small.feed, digests(stream_of(small))
    wait_until(lambda: decoders(feed) == 1)
    loop = iter(stream_of(small))
    seen = digests([next(loop)])
    for name, value in {"RANK": "0", "WORLD_SIZE": "1024", "LOCAL_WORLD_SIZE": "1024"}.items():
        monkeypatch.setenv(name, value)
    of_one_rank = Hold(datasets["n8"], workers=500)
    assert decoders(of_one_rank.feed) == 1
    monkeypatch.undo()
    large = Hold(datasets["n8"], workers=2)
    assert decoders(feed) == min(2, cores)
    seen += digests([next(loop)])
    large.release()
    assert seen + digests(loop) == expected
    wait_until(lambda: decoders(feed) == 1)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_holds_outlast_their_daemon(datasets, folder, how):
    listed = Hold(ImageList(folder, [(folder / "a/0.jpg", label) for label in range(9)]))
    lost, dropped = Hold(folder / "b"), Hold(datasets["n8"])
    feed, expected = listed.feed, digests(stream_of(listed))
    loop = iter(stream_of(listed))
    seen = digests([next(loop)])
    dropped.release()
    (folder / "b").rename(folder / "moved")
    os.kill(pid := feed.status()["pid"], how)
    if how != signal.SIGHUP:
        wait_until(lambda: not is_running(pid))
        with pytest.raises(DatasetError, match="does not exist"):
            feed.dataset(lost.name)
    assert seen + digests(loop) == expected
    wait_until(lambda: not is_served(feed, dropped.name))


def test_a_slow_source_holds_up_no_other_and_may_be_interrupted(datasets, folder):
    other = Hold(datasets["n8"])
    indexes = Indexes.of(*find_source(folder), SourceOptions())

    def interrupt(_seconds):
        patch.undo()
        added = Hold(datasets["n8"])
        assert digests(stream_of(other)) == digests(stream_of(added))
        raise KeyboardInterrupt

    with alone(indexes.keys, indexes.subject), pytest.MonkeyPatch.context() as patch:
        patch.setattr("feedline._shared_daemon.time", SimpleNamespace(sleep=interrupt))
        with pytest.raises(KeyboardInterrupt):
            Hold(folder)
    again = Hold(folder)
    assert len(again.feed.dataset(again.name)) == 12 and not is_served(again.feed, str(folder))


def test_a_fork_has_its_own_and_each_ends_with_its_process(datasets):
    with start_python(FORKING, datasets["n8"]) as caller:
        childs, parents = (json.loads(caller.stdout.readline()) for _ in range(2))
    assert caller.returncode == 0 and not set(childs) & set(parents)
    wait_until(lambda: not any(map(is_running, childs + parents)))


def test_long_subsets_are_taken_and_do_not_pile_up(datasets):
    hold = Hold(datasets["copies"])
    whole, daemon = hold.feed.dataset(hold.name), psutil.Process(hold.feed.status()["pid"])
    sizes = []
    for epoch in range(10):
        places = np.sort(np.random.default_rng(epoch).integers(0, 24, 2_200_000))
        with hold.feed.stream(whole.subset(places), batch_size=4, fields=["label"], prefetch=1) as stream:
            assert next(iter(stream)).index.tolist() == places[:4].tolist()
        sizes.append(daemon.memory_info().rss)
    # Each epoch's lists take over 40 MB.
    assert min(sizes[-2:]) - max(sizes[:4]) < 130 << 20
