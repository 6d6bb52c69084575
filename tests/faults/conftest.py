import pytest

from faults.rigs import SPEC
from support import Daemon, digests, photos, write_images


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("faults") / "data", photos(200))


@pytest.fixture(scope="session")
def sturdy(data):
    """A daemon that every test leaves running."""
    with Daemon({"data": data}, "--decoders", 2, "--endpoint", "tcp://127.0.0.1:*") as daemon:
        yield daemon


@pytest.fixture(scope="session")
def unbroken(sturdy):
    """Three epochs of ten steps."""
    with sturdy.connect() as feed:
        return digests(feed.stream("data", **SPEC), 3)
