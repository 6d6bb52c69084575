import os
import signal

import pytest

from faults.rigs import SPEC, flawed_workers
from feedline import UsageError, ops
from support import Daemon, digest, digests

COUNTING = """
from feedline_daemon.workers import decoder
run = decoder.Decoder.run
def counting(self, task):
    with open({tally!r}, "ab") as tally:
        tally.write(bytes(len(task.index)))
    return run(self, task)
decoder.Decoder.run = counting
"""
OPTIONS = SPEC | {"batch_size": 10, "prefetch": 2}


@pytest.fixture(scope="module")
def counted(datasets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharing")
    environment = flawed_workers(folder, "decoder", COUNTING.format(tally=str(folder / "tally")))
    with Daemon({"data": datasets["n101"]}, env=environment) as daemon:
        with daemon.connect() as feed:
            daemon.alone = digests(feed.stream("data", **OPTIONS), 3)
        daemon.decoded = lambda: (folder / "tally").stat().st_size
        yield daemon


def loops(feed, count, **options):
    streams = [feed.stream("data", **OPTIONS | options) for _ in range(count)]
    return [(batch for same in [stream] * 3 for batch in same) for stream in streams]


def test_four_streams_share_one_decode_and_none_sees_anothers_writes(counted):
    with counted.left_as_found(), counted.connect() as feed:
        before, seen = counted.decoded(), []
        for step in zip(*loops(feed, 4), strict=True):
            for batch in step:
                seen.append(digest(batch))
                batch["image"][:] = 0
        assert seen == [each for each in counted.alone for _ in range(4)]
        assert counted.decoded() - before <= 303 + 20


def test_one_that_falls_behind_or_leaves_stalls_nobody_nor_does_a_lost_worker(counted):
    with counted.left_as_found(), counted.connect() as feed:
        fast, slow, leaving = loops(feed, 3)
        seen = [digest(next(slow)), digest(next(leaving))][:1]
        del leaving
        for pid in counted.workers():
            os.kill(pid, signal.SIGKILL)
        assert list(map(digest, fast)) == counted.alone == seen + list(map(digest, slow))


def test_an_error_reaches_each_stream(counted):
    with counted.left_as_found(), counted.connect() as feed:
        for loop in loops(feed, 3, transform=[ops.RandomCrop(100)]):
            with pytest.raises(UsageError, match="does not fit"):
                next(loop)
