"""Real daemons, real datasets, and waiting with deadlines."""

import contextlib
import hashlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

import feedline
from feedline import ops
from feedline_daemon.imaging.decode import check_image
from feedline_daemon.store.packed.writer import StoreWriter
from feedline_daemon.store.schema import make_field

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the real files are not here")

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
_can_unshare = (
    subprocess.run("unshare --mount --net --pid --fork true", shell=True, capture_output=True).returncode == 0
)
needs_namespaces = pytest.mark.skipif(not _can_unshare, reason="namespaces cannot be made here")

# For a test file that runs as a program.
TESTS_ON_PATH = {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "tests"), os.getenv("PYTHONPATH")]))}
FEEDLINE = [sys.executable, "-m", "feedline_daemon.cli"]
# Root without its capabilities is refused by permission bits as any owner is.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
SIZES = (1, 3, 7, 8, 9, 101)  # of the datasets "n1" to "n101", around a batch of 8
AUGMENT = [ops.RandomResizedCrop(32), ops.RandomHorizontalFlip()]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return result


def cli(*arguments, code=0, **options):
    done = subprocess.run(
        [*FEEDLINE, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def start_python(program, *arguments, **options):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def picture(seed, height=48, width=64):
    colours = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return cv2.resize(colours, (width, height), interpolation=cv2.INTER_CUBIC)


def encoded(pixels, suffix=".jpg"):
    return cv2.imencode(suffix, np.atleast_3d(pixels)[:, :, ::-1])[1].tobytes()


def decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)[:, :, ::-1].copy()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_images(path, images, *, unchecked=(), **options):
    """A dataset of encoded images, with label = index % 7."""
    with StoreWriter(path, **options) as writer:
        writer.declare([make_field("image", "image"), make_field("label", "int"), make_field("path", "text")])
        for number, image in enumerate(images):
            seek_index = b"" if number in unchecked else check_image(image)
            writer.append(
                {"image": image, "label": number % 7, "path": f"{number}.jpg"}, {"image": seek_index}
            )
        writer.finish()
    return path


def photos(count):
    return [encoded(picture(number)) for number in range(count)]


def flip_a_bit(directory, content):
    """Damage the middle of `content`, wherever a shard holds it."""
    (shard,) = (path for path in directory.glob("*.mdb") if content in path.read_bytes())
    offset = shard.read_bytes().index(content) + len(content) // 2
    with shard.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([content[len(content) // 2] ^ 1]), offset)


def digest(batch):
    hashed = hashlib.sha256(repr((batch.epoch, batch.step)).encode())
    for value in (batch.index, batch.valid, *batch.values()):
        hashed.update(repr(value).encode() if isinstance(value, list | int) else value.tobytes())
    return hashed.hexdigest()


def digests(stream, epochs=1):
    return [digest(batch) for _ in range(epochs) for batch in stream]


def through_json(state):
    return json.loads(json.dumps(state))


class Daemon:
    """`feedline serve`, on a socket of its own."""

    def __init__(self, datasets, *arguments, prefix=(), env=None, config=None, quiet=False):
        self._directory = tempfile.TemporaryDirectory(prefix="fl-")
        self.directory = Path(self._directory.name)
        self.endpoint = f"ipc://{self.directory}/socket"
        self.config = self.directory / "config.toml"
        if config is not None:
            self.config.write_text(config)
            arguments = (*arguments, "--config", self.config)
        named = [f"{name}={path}" for name, path in datasets.items()]
        self._command = [
            *prefix,
            *FEEDLINE,
            "serve",
            *named,
            "--endpoint",
            self.endpoint,
            *map(str, arguments),
        ]
        self._quiet = quiet
        self._env = os.environ | (env or {})
        self.start()

    def start(self):
        with (self.directory / "log").open("a") as log:
            starts = self.log.count("serving on")
            self.process = subprocess.Popen(self._command, stderr=log, env=self._env)
        try:
            wait_until(lambda: self.log.count("serving on") > starts or self.process.poll() is not None, 60)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.process.kill()
            raise

    @property
    def log(self):
        return (self.directory / "log").read_text()

    @property
    def tcp(self):
        return next(endpoint for endpoint in self.status()["endpoints"] if endpoint.startswith("tcp"))

    def connect(self, **options):
        return feedline.connect(self.endpoint, **options)

    def status(self):
        return self.connect().status()

    def workers(self, role=None):
        return [worker["pid"] for worker in self.status()["workers"] if role in (None, worker["role"])]

    def memory(self):
        """Heap and shared memory, without the page cache."""
        total = 0
        for pid in (self.process.pid, *self.workers()):
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
            total += sum(
                int(line.split()[1]) << 10 for line in lines if line.startswith(("RssAnon", "RssShmem"))
            )
        return total

    def descriptors(self, *, of_data=True):
        """The fewest of a few looks, since the connection that asked for the workers takes a moment to go.

        Readers keep the files of a dataset open once they have read from them.
        """
        links = [Path(f"/proc/{pid}/fd") for pid in (self.process.pid, *self.workers())]
        looks = []
        for _ in range(5):
            targets = []
            for link in (link for folder in links for link in folder.iterdir()):
                with contextlib.suppress(FileNotFoundError):
                    targets.append(re.sub(r"\d+", "", os.readlink(link)))
            looks.append(
                Counter(
                    kind
                    for kind in targets
                    if of_data or not re.search(r"\.mdb|\.tar$|/field-|/files\.|/seek/|\.claim$", kind)
                )
            )
            time.sleep(0.01)
        return min(looks, key=Counter.total)

    def kill(self):
        self.process.kill()
        self.process.wait(10)

    @contextlib.contextmanager
    def left_as_found(self):
        """Afterwards, processes, descriptors and memory are back where they were."""

        def is_idle():
            status = self.status()
            return not status["streams"] and all(worker["ready"] for worker in status["workers"])

        def check_back():
            children, workers = psutil.Process(self.process.pid).children(recursive=True), self.workers()
            assert sorted(child.pid for child in children) == sorted(workers) and len(workers) == count
            for pid in (self.process.pid, *workers):
                assert "memfd:feedline" not in Path(f"/proc/{pid}/maps").read_text()
            assert not (more := self.descriptors(of_data=False) - descriptors), more
            assert self.memory() < memory + (48 << 20)

        def is_back():
            with contextlib.suppress(AssertionError):
                check_back()
                return True

        wait_until(is_idle)
        count, descriptors, memory = len(self.workers()), self.descriptors(of_data=False), self.memory()
        yield self
        wait_until(is_idle)
        try:
            wait_until(is_back, 15)
        except AssertionError:
            check_back()  # says what is not

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            print(end="" if self._quiet else self.log)
            self._directory.cleanup()
