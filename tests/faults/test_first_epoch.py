"""Faults while the first epoch keeps its seek indexes change no batch, and lose no index for good."""

import os
import shutil
import signal

import pytest

from faults.rigs import SPEC, flawed_workers
from feedline_daemon.store.in_place.seek_files import SeekFiles
from support import Daemon, digest, digests, photos, wait_until

pytestmark = pytest.mark.only_on("folder", "tars")

# Each of the first decoders dies at a later point: in an append, after one, and among the table's slots.
DIES_WHILE_KEEPING = """
from feedline_daemon.store.in_place import seek_files
append, place_for, placed = seek_files.SeekFiles._append, seek_files._place_for, []
def die_once(where, before=lambda: None):
    if not os.path.exists(f"{folder}/{{where}}"):
        open(f"{folder}/{{where}}", "w").close()
        before()
        os.kill(os.getpid(), signal.SIGKILL)
def appending(self, log, data):
    if len(placed) > 20:
        die_once("torn", lambda: append(self, log, data[: len(data) // 2]))
        die_once("appended", lambda: append(self, log, data))
    return append(self, log, data)
def placing(*arguments):
    placed.append(1)
    if len(placed) > 30 and os.path.exists("{folder}/appended"):
        die_once("placed")
    return place_for(*arguments)
seek_files.SeekFiles._append, seek_files._place_for = appending, placing
"""


def kept(cache):
    """How many of the photos have a sound index."""
    images = photos(200)

    def count(folder):
        return (
            SeekFiles(folder)
            .read(images, lambda size: (0, memoryview(bytearray(size))))[:, 1]
            .astype(bool)
            .sum()
        )

    return sum(map(count, cache.glob("*/")))


def test_decoders_killed_as_they_write_indexes(data, unbroken, cache, tmp_path):
    environment = flawed_workers(tmp_path, "decoder", DIES_WHILE_KEEPING.format(folder=tmp_path))
    with Daemon({"data": data}, "--decoders", 1, env=environment) as daemon, daemon.left_as_found():
        with daemon.connect() as feed:
            assert digests(feed.stream("data", **SPEC), 3) == unbroken
        assert sum(worker["restarts"] for worker in daemon.status()["workers"]) == 3
    assert kept(cache) == 200


def test_all_is_killed_and_the_cache_is_purged_in_mid_epoch(data, unbroken, cache):
    with Daemon({"data": data}, "--decoders", 2) as daemon, daemon.connect() as feed:
        stream, seen = feed.stream("data", prefetch=2, **SPEC), []
        for batch in stream:
            seen.append(digest(batch))
            if batch.step == 1:
                for pid in daemon.workers():
                    os.kill(pid, signal.SIGKILL)
            elif batch.step == 3:
                daemon.kill()
                assert 0 < kept(cache) < 200
                daemon.start()
            elif batch.step == 5:
                shutil.rmtree(cache, ignore_errors=True)  # a decoder may be adding to it
        assert seen + digests(stream, 2) == unbroken
        wait_until(lambda: digests(stream) and kept(cache) == 200)
