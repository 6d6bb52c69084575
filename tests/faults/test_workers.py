import os
import signal

import numpy as np
import pytest

from faults.rigs import SPEC, flawed_workers, on_record
from feedline import BadRecordError, DatasetError, ops
from feedline_daemon import DatasetWriter
from support import Daemon, cli, digest, digests, is_running


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("role", ["reader", "decoder"])
def test_a_worker_lost_in_mid_batch_is_replaced_and_the_bytes_are_the_same(
    data, unbroken, tmp_path, role, number
):
    done = str(tmp_path / "done")
    once = f"os.path.exists({done!r}) or (open({done!r}, 'w'), os.kill(os.getpid(), {number:d}))"
    environment = flawed_workers(tmp_path, role, on_record(role, 77, once))
    with Daemon({"data": data}, "--decoders", 2, env=environment) as daemon, daemon.left_as_found():
        before = daemon.workers()
        with daemon.connect() as feed:
            assert digests(feed.stream("data", **SPEC), 3) == unbroken
        (lost,) = set(before) - set(daemon.workers())
        assert not is_running(lost) and sum(worker["restarts"] for worker in daemon.status()["workers"]) == 1


@pytest.mark.also_on("folder", "tars")
def test_all_workers_killed_at_once_again_and_again(sturdy, unbroken):
    with sturdy.left_as_found(), sturdy.connect() as feed:
        stream, seen = feed.stream("data", **SPEC), []
        for batch in (batch for _ in range(3) for batch in stream):
            seen.append(digest(batch))
            for pid in sturdy.workers() if batch.step == 2 else ():
                os.kill(pid, signal.SIGKILL)
        assert seen == unbroken


@pytest.mark.parametrize(
    ("role", "action", "cause"),
    [
        ("decoder", "os.kill(os.getpid(), signal.SIGSEGV)", "killed 3 fresh decoders"),
        ("decoder", "time.sleep(999)", "hung 3 fresh decoders"),
        ("reader", "os._exit(3)", "killed 3 fresh readers"),
    ],
)
def test_a_record_that_always_kills_its_worker_is_a_bad_record(source, data, tmp_path, role, action, cause):
    environment = flawed_workers(tmp_path, role, on_record(role, 33, action))
    config = f"worker_timeout = {1 if 'hung' in cause else 60}"
    with Daemon({"data": data}, env=environment, config=config) as daemon, daemon.left_as_found():
        with daemon.connect() as feed:
            options = SPEC | {"shuffle": False, "prefetch": 1}
            loop = iter(feed.stream("data", on_error="skip", **options))
            batches = [next(loop) for _ in range(3)]
            assert [index for batch in batches for index in batch.index[batch.valid]] == [
                *range(33),
                *range(34, 60),
            ]
            if "hung" not in cause:
                assert sum(worker["restarts"] for worker in daemon.status()["workers"]) in (4, 5)
                with pytest.raises(BadRecordError, match=f"'{source.key(33)}'.*{cause}"):
                    list(feed.stream("data", **options))
        assert repr(source.key(33)) in daemon.log and cause in daemon.log


@pytest.mark.parametrize("role", ["reader", "decoder"])
def test_a_deadly_record_is_found_among_many_tiny_batches_in_one_worker(tmp_path, role):
    with DatasetWriter(tmp_path / "data") as writer:
        writer.write_many(image=[np.full((4, 4, 3), number % 251, np.uint8) for number in range(2000)])
    environment = flawed_workers(tmp_path, role, on_record(role, 1501, "os._exit(3)"))
    with Daemon({"data": tmp_path / "data"}, "--decoders", 1, env=environment) as daemon:
        with daemon.connect() as feed:
            stream = feed.stream("data", batch_size=8, transform=[ops.CenterCrop(2)], on_error="skip")
            index, levels = np.hstack([(b.index[b.valid], b["image"][b.valid, 0, 0, 0]) for b in stream])
        assert index.tolist() == [*range(1501), *range(1502, 2000)] and (levels == index % 251).all()
        assert sum(worker["restarts"] for worker in daemon.status()["workers"]) <= 6


def test_a_read_that_never_ends_is_an_error_and_is_not_skipped(source, data, tmp_path):
    environment = flawed_workers(tmp_path, "reader", on_record("reader", 0, "time.sleep(999)"))
    with (
        Daemon({"data": data}, env=environment, config="worker_timeout = 1") as daemon,
        pytest.raises(DatasetError, match=f"(?s)check the disk.*'{source.key(0)}'"),
    ):
        daemon.connect().stream("data", batch_size=1, on_error="skip", prefetch=1).peek()


def test_a_worker_that_cannot_start_stops_the_daemon(data, tmp_path):
    environment = os.environ | flawed_workers(tmp_path, "decoder", "os._exit(7)")
    done = cli("serve", f"data={data}", "--endpoint", f"ipc://{tmp_path}/s", env=environment, code=1)
    assert "a decoder exited with 7 as it started" in done.stderr
