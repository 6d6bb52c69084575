import pytest

from faults.rigs import SPEC
from faults.sources import SOURCES
from support import Daemon, digests, photos


def pytest_generate_tests(metafunc):
    if "source" in metafunc.fixturenames:
        only, also = map(metafunc.definition.get_closest_marker, ("only_on", "also_on"))
        names = ["packed", *(also.args if also else ())]
        if metafunc.config.getoption("all_sources"):
            names = list(SOURCES)
        metafunc.parametrize("source", only.args if only else names, indirect=True, scope="session")


@pytest.fixture(scope="session")
def source(request):
    return SOURCES[request.param]


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Empty, so that a daemon which a test starts meets its fault while it still makes seek indexes."""
    monkeypatch.setenv("FEEDLINE_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture(scope="session")
def data(source, tmp_path_factory):
    return source.write(tmp_path_factory.mktemp("faults") / "data", photos(200))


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
