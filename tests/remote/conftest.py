import os

import numpy as np
import pytest

import feedline
from benchmarks.s3_server import MINIO, Namespace, Server, client_environment
from feedline_daemon.imaging.decode import check_image
from feedline_daemon.store.packed.writer import StoreWriter
from feedline_daemon.store.schema import make_field
from remote.proxy import Proxy
from support import encoded

RECORDS = 1200


@pytest.fixture(scope="session")
def namespace():
    try:
        if MINIO:
            return Namespace()
        lacking = "MinIO is not installed; scripts/setup test gets it with micromamba"
    except PermissionError:
        lacking = "a network namespace cannot be made here"
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(lacking)


@pytest.fixture(scope="session")
def server(namespace, tmp_path_factory):
    with namespace:
        started = Server(tmp_path_factory.mktemp("minio"))
    yield started
    started.kill()


@pytest.fixture(scope="session")
def packed(tmp_path_factory):
    """12 MB in several shards, with every way to store a field."""
    random = np.random.default_rng(0)
    with StoreWriter(path := tmp_path_factory.mktemp("remote") / "noise", shard_bytes=5 << 20) as writer:
        fields = {"image": "image", "label": "int", "weight": "float", "path": "text"}
        wide = make_field("wide", "array", dtype="u1", shape=(None,))
        writer.declare([*(make_field(*each) for each in fields.items()), wide])
        for number in range(RECORDS):
            image = encoded(random.integers(0, 256, (80, 96 + number % 2 * 8, 3), np.uint8))
            values = {
                "image": image,
                "label": number % 7,
                "weight": 1.0 + number % 3,
                "path": f"{number}.jpg",
            }
            writer.append(
                values | {"wide": np.full(number % 50, number % 251, "u1")}, {"image": check_image(image)}
            )
        writer.finish()
    return path


@pytest.fixture(scope="session")
def url(namespace, server, packed):
    with namespace:
        return server.upload(packed, "noise")


@pytest.fixture(scope="session")
def disk(packed):
    """The reference."""
    with feedline.local({"train": packed}, decoders=1) as feed:
        yield feed


@pytest.fixture
def proxy(namespace, server, monkeypatch, tmp_path):
    """From here on, the test is inside the namespace, with keys, an endpoint and an empty cache."""
    with namespace, Proxy() as started:
        environment = client_environment(started.endpoint, tmp_path)
        for name in os.environ.keys() - environment:
            monkeypatch.delenv(name)
        for name, value in environment.items() - os.environ.items():
            monkeypatch.setenv(name, value)
        yield started
