"""What goes wrong with one stream is that stream's alone, and is laid to its true cause."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from faults.rigs import SPEC, flawed_workers
from faults.sources import SOURCES
from feedline import BadRecordError, DaemonError, UsageError, ops, samplers
from feedline_daemon import DatasetWriter
from feedline_daemon.serve.preparation.text_numbers import number_texts
from support import (
    TESTS_ON_PATH,
    Daemon,
    digests,
    needs_namespaces,
    photos,
    wait_until,
)


def stalling(source, method, folder):
    """The store of the dataset named "stalled" notes a call of this method, and waits until it is let go."""
    return f"""{source.store}
real = Store.{method}
def stalling(self, *arguments):
    while name_of(self) == "stalled" and not os.path.exists("{folder}/go"):
        open("{folder}/stuck", "w").close()
        time.sleep(0.05)
    return real(self, *arguments)
Store.{method} = stalling
"""


def waiting_op(folder):
    return f"""
def wait(sample, rng):
    while not os.path.exists("{folder}/go"):
        open("{folder}/stuck", "w").close()
        time.sleep(0.05)
    return sample
"""


def with_ops(folder, code, *names, timeout=20):
    (folder / "mine.py").write_text("import os, time\n" + code)
    registered = "".join(f'{name} = "mine:{name}"\n' for name in names)
    return f'worker_timeout = {timeout}\npython_path = ["{folder}"]\n[ops]\n{registered}'


@pytest.mark.parametrize("stuck", ["reader", "decoder"])
def test_a_stream_that_keeps_every_worker_stuck_holds_up_no_other(source, data, unbroken, tmp_path, stuck):
    paths = {"data": data, "stalled": source.write(tmp_path / "stalled", photos(60))}
    environment = flawed_workers(
        tmp_path, "reader", stalling(source, "read_images", tmp_path) if stuck == "reader" else "pass"
    )
    config = with_ops(tmp_path, waiting_op(tmp_path), "wait", timeout=600)
    with Daemon(paths, "--decoders", 1, env=environment, config=config) as daemon, daemon.left_as_found():
        with daemon.connect() as feed, ThreadPoolExecutor() as threads:
            slow = threads.submit(
                digests, feed.stream("stalled", batch_size=20, transform=[ops.Custom("wait")])
            )
            try:
                wait_until((tmp_path / "stuck").exists)
                assert threads.submit(digests, feed.stream("data", **SPEC)).result(60) == unbroken[:10]
                assert not slow.done()
            finally:
                (tmp_path / "go").touch()
            assert len(slow.result(60)) == 3
        wait_until(lambda: len(daemon.workers()) == 2)


@pytest.mark.parametrize("flaw", ["sys.exit(3)", "import PIL; PIL.__version__ = '0'"])
def test_a_stand_in_that_cannot_start_is_done_without(data, unbroken, tmp_path, flaw):
    environment = flawed_workers(tmp_path, "decoder", f'if os.path.exists("{tmp_path}/stuck"): {flaw}')
    config = with_ops(tmp_path, waiting_op(tmp_path), "wait", timeout=600)
    daemon = Daemon({"data": data}, "--decoders", 1, env=environment, config=config)
    with daemon, daemon.connect() as feed, ThreadPoolExecutor() as threads:
        threads.submit(feed.stream("data", batch_size=1, transform=[ops.Custom("wait")]).peek)
        try:
            wait_until((tmp_path / "stuck").exists)
            other = threads.submit(digests, feed.stream("data", **SPEC))
            wait_until(lambda: "going on without a stand-in" in daemon.log)
        finally:
            (tmp_path / "go").touch()
        assert other.result(60) == unbroken[:10]


@pytest.mark.parametrize("slow_once", ["op", "disk"])
def test_a_stream_that_was_slow_once_is_not_held_up_by_a_stuck_one(source, data, tmp_path, slow_once):
    code = f"""{waiting_op(tmp_path)}
once = [{2 * (slow_once == "op")}]
def loads(sample, rng):
    return time.sleep(once.pop() if once else 0) or sample
"""
    disk = f"""{source.store}
real, once = Store.read_images, [{2 * (slow_once == "disk")}]
def read(self, *arguments):
    time.sleep(once.pop() if once and name_of(self) == "other" else 0)
    return real(self, *arguments)
Store.read_images = read
"""
    paths = {"data": data, "other": source.write(tmp_path / "other", photos(12))}
    config = with_ops(tmp_path, code, "wait", "loads", timeout=600)
    environment = flawed_workers(tmp_path, "reader", disk)
    with Daemon(paths, "--decoders", 1, env=environment, config=config) as daemon, daemon.connect() as feed:
        stuck = feed.stream("data", batch_size=20, transform=[ops.Custom("wait"), ops.Resize((8, 8))])
        other = feed.stream("other", batch_size=4, prefetch=1, transform=[ops.Custom("loads")])
        with ThreadPoolExecutor() as threads:
            threads.submit(stuck.peek)
            try:
                wait_until((tmp_path / "stuck").exists)
                assert len(threads.submit(digests, other).result(25)) == 3
            finally:
                (tmp_path / "go").touch()


def test_a_stream_that_waited_for_its_index_has_saved_up_no_claim_on_the_workers(source, data, tmp_path):
    pending = f"""{source.store}
from feedline_daemon.store.io.byte_source import Pending
real = Store.read_images
def read(self, *arguments):
    if name_of(self) == "lost" and arguments[1][0] > 0 and not os.path.exists("{tmp_path}/go"):
        raise Pending("lost")
    return real(self, *arguments)
Store.read_images = read
"""
    code = f"""
def work(sample, rng):
    until = time.process_time() + 0.04
    while time.process_time() < until:
        pass
    return sample
def a(sample, rng): return print(end="a", file=open("{tmp_path}/turns", "a")) or work(sample, rng)
def b(sample, rng): return print(end="b", file=open("{tmp_path}/turns", "a")) or work(sample, rng)
"""
    (turns := tmp_path / "turns").touch()
    paths = {"data": data, "lost": source.write(tmp_path / "lost", photos(60))}
    config, environment = with_ops(tmp_path, code, "a", "b"), flawed_workers(tmp_path, "reader", pending)
    with Daemon(paths, "--decoders", 1, env=environment, config=config) as daemon, daemon.connect() as feed:

        def run(name, op, steps):
            options = {"batch_size": 1, "steps": steps, "prefetch": 32}
            return digests(feed.stream(name, transform=[ops.Custom(op)], **options))

        with ThreadPoolExecutor() as threads:
            running = [threads.submit(run, "lost", "a", 60), threads.submit(run, "data", "b", 110)]
            try:
                wait_until(lambda: turns.read_text().count("b") > 90, 60)
            finally:
                (tmp_path / "go").touch()
            assert [len(each.result(60)) for each in running] == [60, 110]
    assert "a" * 35 not in turns.read_text().rstrip("a")


def test_a_bad_record_whose_name_cannot_be_read_goes_by_its_number(source, tmp_path):
    source.spoil(source.write(tmp_path / "stalled", photos(8)), photos(4)[3])
    environment = flawed_workers(tmp_path, "serve", stalling(source, "name_record", tmp_path))
    with (
        Daemon({"data": tmp_path / "stalled"}, env=environment) as daemon,
        daemon.connect(timeout=20) as feed,
    ):

        def message():
            with pytest.raises(BadRecordError) as raised:
                feed.stream("data", batch_size=8).peek()
            return str(raised.value)

        assert message().startswith("record 3 of dataset")
        (tmp_path / "go").touch()
        wait_until(lambda: repr(source.key(3)) in message())


def test_a_daemon_that_runs_out_of_descriptors_says_so_and_recovers(data, unbroken):
    with Daemon({"data": data}) as daemon, daemon.connect() as feed:
        stream, victim = feed.stream("data", **SPEC), daemon.workers("decoder")[0]
        supervisor = psutil.Process(daemon.process.pid)
        limits = supervisor.rlimit(resource.RLIMIT_NOFILE)
        # poll() refuses more descriptors than the limit, so leave it that many.
        taken = set(map(int, os.listdir(f"/proc/{supervisor.pid}/fd")))
        supervisor.rlimit(resource.RLIMIT_NOFILE, (min(set(range(999)) - taken) - 2, limits[1]))
        with pytest.raises(DaemonError, match="out of file descriptors.*ulimit"):
            stream.peek()
        os.kill(victim, signal.SIGKILL)
        wait_until(lambda: "replacing it" in daemon.log)
        supervisor.rlimit(resource.RLIMIT_NOFILE, limits)
        assert digests(stream) == unbroken[:10]
        wait_until(lambda: daemon.status()["healthy"] and victim not in daemon.workers())


def test_a_fault_in_reading_ahead_spoils_no_record(source, data, unbroken, tmp_path):
    environment = flawed_workers(tmp_path, "reader", source.store + "Store.advise = lambda *_: os._exit(3)")
    with Daemon({"data": data}, env=environment) as daemon, daemon.connect() as feed:
        assert digests([feed.stream("data", prefetch=1, **SPEC).peek()]) == unbroken[:1]
        assert "exited with 3" in daemon.log


def test_the_kernel_never_reads_into_a_slot(tmp_path):
    """A killed reader's read may end long after the slot has been given to another batch."""
    rows = np.arange(4 * 4096, dtype=np.float32).reshape(4, -1)
    with DatasetWriter(tmp_path / "data") as writer:
        writer.write_many(row=rows)
    checking = """
import numpy, pathlib
from feedline_daemon.store.io.file_set import FileSet
FileSet._read_cached = lambda *_: 0
real = os.preadv
def checking(descriptor, buffers, *more):
    address = numpy.frombuffer(buffers[0], "u1").ctypes.data
    for line in pathlib.Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(each, 16) for each in line.split()[0].split("-"))
        assert not (start <= address < end and "feedline-batch" in line)
    return real(descriptor, buffers, *more)
os.preadv = checking
"""
    with Daemon({"data": tmp_path / "data"}, env=flawed_workers(tmp_path, "reader", checking)) as daemon:
        assert (daemon.connect().stream("data", batch_size=4).peek()["row"] == rows).all()


@pytest.mark.parametrize(
    ("code", "timeout", "message"),
    [
        ("time.sleep(1.5)\ndef op(sample, rng): return sample", 1, None),
        (
            "once = [1.5]\ndef op(sample, rng): return time.sleep(once.pop() if once else 0) or sample",
            1,
            None,
        ),
        ("time.sleep(999)", 0.2, "importing the op 'op'.*worker_timeout"),
        ("os._exit(1)", 20, "importing the op 'op'.*killed 3 fresh decoders"),
    ],
)
def test_an_op_that_is_slow_to_load_is_waited_for_or_named(data, tmp_path, code, timeout, message):
    config = with_ops(tmp_path, code, "op", timeout=timeout)
    with Daemon({"data": data}, "--decoders", 1, config=config) as daemon, daemon.connect() as feed:
        stream = feed.stream("data", batch_size=1, fields=["label"], transform=[ops.Custom("op")], prefetch=1)
        with pytest.raises(UsageError, match=message) if message else contextlib.nullcontext():
            assert (
                stream.peek().valid.all()
                and "decoder" not in daemon.log.split("serving on")[1].split("\n", 1)[1]
            )


VANISHING = """
import fcntl, os, socket, struct, sys
import feedline
from faults.rigs import SPEC
from support import Daemon, wait_until

def set_loopback(flags):
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", flags))

assert os.readlink("/proc/self/ns/net") != os.readlink(f"/proc/{os.getppid()}/ns/net")
set_loopback(1)
with Daemon({"data": sys.argv[1]}, "--endpoint", "tcp://127.0.0.1:*") as daemon:
    stream = feedline.connect(daemon.tcp).stream("data", prefetch=64, **SPEC)
    stream.peek()
    set_loopback(0)
    wait_until(lambda: not daemon.status()["streams"], 25)
"""


@needs_namespaces
def test_a_trainer_that_vanishes_with_batches_in_flight_is_noticed(data, tmp_path):
    """Before keepalive, which begins after 30 s, could do that."""
    sooner = "from feedline_daemon.serve.frontend import transport\ntransport._VANISHED_SECONDS = 1"
    flaw = flawed_workers(tmp_path, "serve", sooner)["PYTHONPATH"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([flaw, TESTS_ON_PATH["PYTHONPATH"]])}
    command = ["unshare", "--net", sys.executable, "-c", VANISHING, data]
    subprocess.run(command, env=environment, check=True, timeout=120)


def test_ranks_that_open_at_once_read_a_column_once(tmp_path):
    with DatasetWriter(tmp_path / "stalled") as writer:
        writer.write_many(who=[f"p{number % 50}" for number in range(400)], split=["a", "b"] * 200)
    counting = f"""{stalling(SOURCES["packed"], "text_blocks", tmp_path)}
Store.text_blocks = lambda *given: print("read", given[1].name, file=sys.stderr) or stalling(*given)
"""
    with Daemon({"data": tmp_path / "stalled"}, env=flawed_workers(tmp_path, "serve", counting)) as daemon:
        options = {"batch_size": 8, "world_size": 8, "sampler": samplers.PK("who"), "where": {"split": "a"}}
        with ThreadPoolExecutor(8) as threads:
            opening = [
                threads.submit(daemon.connect().stream, "data", rank=rank, **options) for rank in range(8)
            ]
            wait_until(
                lambda: (
                    (tmp_path / "stuck").exists() and psutil.Process(daemon.process.pid).num_threads() > 10
                )
            )
            (tmp_path / "go").touch()
            assert {len(stream.result()) for stream in opening} == {4}
        assert (daemon.log.count("read who"), daemon.log.count("read split")) == (1, 1)


def test_texts_are_numbered_in_sorted_order():
    rng = np.random.default_rng(0)
    letters = np.array(["", "a", "B", "\0", "é", "\udc80", "\uffff", "\U0001f600"], object)
    texts = letters[rng.integers(8, size=(90_000, 7))].sum(axis=1).tolist()
    numbers, values = number_texts([texts[:100], texts[100:]])
    assert values.tolist() == sorted(set(texts)) and values[numbers].tolist() == texts
