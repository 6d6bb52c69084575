import contextlib
import json
import os
import signal
import subprocess
import sys

import msgpack
import numpy as np
import pytest
import zmq

from faults.rigs import SPEC
from feedline import UsageError
from feedline.ops import wire
from feedline_daemon.serve.frontend import requests
from support import ROOT, Daemon, digests, needs_namespaces, needs_root, start_python, wait_until

PREAMBLE = f"""
import json, os, sys
sys.path.insert(0, {str(ROOT / "tests")!r})
import feedline
from faults.rigs import SPEC
"""
DIGESTS = PREAMBLE + "from support import digest, digests\n"

HUNDRED = (
    PREAMBLE
    + """
for _ in range(100):
    if os.fork() == 0:
        loop = iter(feedline.connect(sys.argv[1]).stream("data", prefetch=1, **SPEC))
        held = next(loop), next(loop)
        os.write(1, b"%d\\n" % os.getpid())
        sys.stdin.read()
        os._exit(0)
for _ in range(100):
    os.wait()
"""
)


def test_all_is_reclaimed_from_a_hundred_killed_trainers(sturdy):
    with sturdy.left_as_found(), start_python(HUNDRED, sturdy.endpoint) as parent:
        trainers = [int(parent.stdout.readline()) for _ in range(100)]
        assert len(sturdy.status()["streams"]) == 100 and sturdy.status()["memory"]["batch_bytes"] > 300e6
        for pid in trainers:
            os.kill(pid, signal.SIGKILL)
    assert sturdy.status()["memory"]["batch_bytes"] == 0


PAUSING = (
    DIGESTS
    + """
stream = feedline.connect(sys.argv[1], timeout=5).stream("data", **SPEC)
seen = digests(stream)
os.kill(os.getpid(), 19)
print(json.dumps(seen + digests(stream, 2)))
"""
)


@pytest.mark.parametrize("transport", ["endpoint", "tcp"])
def test_a_stopped_trainer_holds_up_nobody_and_resumes_where_it_was(sturdy, unbroken, transport):
    with sturdy.left_as_found(), start_python(PAUSING, getattr(sturdy, transport)) as trainer:
        try:
            wait_until(lambda: os.waitid(os.P_PID, trainer.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
            with sturdy.connect() as feed:
                assert digests(feed.stream("data", **SPEC), 3) == unbroken
            # Long enough for its last activity to leave the status's window.
            wait_until(lambda: [stream["samples_per_second"] for stream in sturdy.status()["streams"]] == [0])
        finally:
            trainer.send_signal(signal.SIGCONT)
        assert json.loads(trainer.stdout.readline()) == unbroken


FORKING = (
    DIGESTS
    + """
stream = feedline.connect(sys.argv[1]).stream("data", **SPEC)
loop = iter(stream)
held = next(loop)
before, (done, tell) = digest(held), os.pipe()
if os.fork() == 0:
    os.read(done, 1)
    print(json.dumps([digest(held), *map(digest, loop)]), flush=True)
    sys.exit(0)
del held
seen = [before, *map(digest, loop), *digests(stream)]
os.write(tell, b".")
assert os.wait()[1] == 0
print(json.dumps(seen + digests(stream)))
"""
)


@pytest.mark.parametrize("transport", ["endpoint", "tcp"])
def test_a_trainer_and_its_fork_both_go_on_and_keep_their_batches(sturdy, unbroken, transport):
    with sturdy.left_as_found(), start_python(FORKING, getattr(sturdy, transport)) as trainer:
        assert list(map(json.loads, trainer.stdout)) == [unbroken[:10], unbroken]


OTHER_USER = (
    DIGESTS
    + """
import numpy.testing, zmq.utils.garbage
os.setgroups([int(sys.argv[2])]), os.setgid(65534), os.setuid(65534)
try:
    feed = feedline.connect(sys.argv[1], timeout=float(sys.argv[3]))
    stream = feed.stream("data", **SPEC)
    print(json.dumps([digests(stream, 3), feed.status()["streams"][0]["transport"]]))
except feedline.DaemonError as error:
    print(error)
"""
)


@needs_root
def test_another_user_is_admitted_by_the_configured_group_alone(data, sturdy, unbroken):
    def run(daemon, group, timeout):
        daemon.directory.chmod(0o755)
        with start_python(OTHER_USER, daemon.endpoint, group, timeout) as trainer:
            return trainer.stdout.read()

    assert "permission" in run(sturdy, 4242, 1)
    with Daemon({"data": data}, config="group = 4242") as daemon, daemon.left_as_found():
        assert "permission" in run(daemon, 4243, 1)
        assert json.loads(run(daemon, 4242, 60)) == [unbroken, "shared memory"]


SMALL_SHM = (
    DIGESTS
    + """
with feedline.local({"data": sys.argv[1]}) as feed:
    stream = feed.stream("data", batch_size=200, transform=[feedline.ops.Resize((400, 400))])
    distinct, size = len(set(digests(stream, 3))), stream.peek()["image"].nbytes
    print(distinct, size, feed.status()["streams"][0]["transport"])
"""
)


@needs_namespaces
def test_batches_larger_than_dev_shm(data):
    script = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", sys.executable, "-c", SMALL_SHM, data]
    assert subprocess.check_output(command, text=True, timeout=120) == "3 96000000 shared memory\n"


def request(kind, **keys):
    return msgpack.packb({"protocol": 1, "type": kind, **keys})


def opening(**spec):
    return request("open", stream_id=os.urandom(16), dataset="data", spec={"batch_size": 2, **spec})


BAD_REQUESTS = [
    ([b""], "malformed"),
    ([b"\xc1junk"], "malformed"),
    ([b"\x91" * 100_000], "malformed"),
    ([request("ping"), b"more"], "malformed"),
    ([request("launch")], "'launch'"),
    ([request("ping", padding=bytes(9 << 20))], "the limit is 8,388,608"),
    ([msgpack.packb({"protocol": 99, "type": "status"})], "speaks protocol 99"),
    ([request("describe", dataset="/etc/passwd")], "no dataset"),
    ([opening(batch_size=10**12)], "batch_size"),
    (
        [opening(batch_size=10**6, last="pad", transform=[{"op": "Resize", "size": [999, 999]}])],
        "lower batch_size",
    ),
    ([opening(transform=[{"op": "os.system"}])], "an op's name"),
    (
        [opening(batch_size=10**6, shuffle=True, chunk_bytes=1, shuffle_window=1)],
        "shuffle_window is too small",
    ),
    ([opening(rank=3)], "rank must be an integer from 0 to 0"),
]


def test_a_bad_request_is_an_error_for_that_client_alone(sturdy, unbroken):
    with sturdy.left_as_found(), sturdy.connect() as feed, zmq.Context.instance().socket(zmq.DEALER) as raw:
        loop = (batch for stream in [feed.stream("data", **SPEC)] * 3 for batch in stream)
        raw.linger, raw.rcvtimeo = 0, 20_000
        raw.connect(sturdy.endpoint)

        def answer(*frames):
            raw.send_multipart(frames)
            answers = (msgpack.unpackb(raw.recv()) for _ in range(100))
            return next(each for each in answers if each["type"] != "pong")  # which may come unasked

        for step, (frames, message) in enumerate(BAD_REQUESTS):
            assert message in answer(*frames)["message"]
            assert digests([next(loop)]) == [unbroken[step]]
        assert answer(request("fetch", slot=0, epoch=0, step=0))["type"] == "no_stream"
        assert answer(opening())["type"] == "opened"
        assert "slot 99" in answer(request("fetch", slot=99, epoch=0, step=0))["message"]
        assert "step 100 is outside" in answer(request("fetch", slot=0, epoch=0, step=100))["message"]
        for wanted, message in [
            ([[99, 0, 0, [], False]], "slot 99"),
            ([[0, 0, 0, [], False]] * 68, "malformed"),
        ]:
            assert message in answer(request("fetches", wanted=wanted))["message"]


def test_limits_on_streams_and_memory_are_named(data):
    with (
        Daemon({"data": data}, config='max_streams = 2\nmemory = "6MiB"') as daemon,
        daemon.connect() as feed,
    ):
        with pytest.raises(UsageError, match="memory limit"):
            feed.stream("data", **SPEC | {"batch_size": 100})
        with pytest.raises(UsageError, match="has room for"), feed.stream("data", batch_size=200) as unsized:
            unsized.peek()
        wait_until(lambda: not daemon.status()["streams"])
        streams = [feed.stream("data", batch_size=1) for _ in range(2)]
        with pytest.raises(UsageError, match="limit of 2 streams"):
            feed.stream("data", batch_size=1)
        assert [len(list(stream)) for stream in streams] == [200, 200]


def test_a_daemon_that_is_short_of_descriptors_refuses_streams_and_lives(data):
    with Daemon({"data": data}, prefix=["prlimit", "--nofile=160"]) as daemon, daemon.connect() as feed:
        streams = []
        with pytest.raises(UsageError, match="ulimit"):
            for _ in range(50):
                streams.append(feed.stream("data", **SPEC))
        os.kill(daemon.workers("decoder")[0], signal.SIGKILL)
        assert len({tuple(digests(stream)) for stream in streams}) == 1


def test_the_parser_raises_only_usage_errors():
    rng, parsed = np.random.default_rng(0), 0
    seeds = [
        opening(transform=wire.to_wire(SPEC["transform"])),
        request("fetch", slot=0, epoch=1, step=2),
    ]
    for attempt in range(5000):
        data = bytearray(seeds[attempt % 2])
        data[rng.integers(len(data))] = rng.integers(256)
        with contextlib.suppress(UsageError):
            parsed += bool(requests.parse(data[: rng.integers(len(data) * 8)]))
    assert 100 < parsed < 4000
