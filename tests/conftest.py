import os
from unittest import mock

import pytest

from support import SIZES, Daemon, encoded, photos, picture, write_images


def pytest_addoption(parser):
    parser.addoption(
        "--all-sources", action="store_true", help="Run all of tests/faults on a folder and tars too."
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "also_on(*sources): a fault that runs on these without --all-sources")
    config.addinivalue_line("markers", "only_on(*sources): a fault that applies to these alone")


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SLURM_", "OMPI_")) or name in ("RANK", "WORLD_SIZE", "FEEDLINE_ENDPOINT"):
                patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def _own_variables():
    return {name: value for name, value in os.environ.items() if name.startswith("FEEDLINE_")}


@pytest.fixture(autouse=True)
def restored_settings():
    """Code under test sets some, such as the benchmarks' cache. Other libraries need theirs to stay."""
    before = _own_variables()
    yield
    for name in _own_variables().keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)


@pytest.fixture(scope="module")
def own_shared_daemon():
    """Without the holds and decoders that other tests have left."""
    with mock.patch("feedline._shared_daemon._shared", started := {}):
        yield
    for shared in started.values():
        shared.feed.close()


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")
    images = {f"n{size}": photos(size) for size in SIZES}
    images["copies"] = photos(1) * 24
    images["unequal"] = [encoded(picture(number, 40 + 8 * (number == 5))) for number in range(8)]
    return {
        name: write_images(folder / name, content, shard_bytes=40_000) for name, content in images.items()
    }


@pytest.fixture(scope="session")
def daemon(datasets):
    with Daemon(datasets, "--decoders", 2, "--endpoint", "tcp://127.0.0.1:*") as running:
        yield running


@pytest.fixture
def feed(daemon):
    with daemon.connect() as connected:
        yield connected
