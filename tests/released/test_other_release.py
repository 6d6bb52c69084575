"""Today's client with the released daemon, and the released client with today's daemon."""

import json
import os
import subprocess
import sys

import pytest

import feedline
from released import cases
from support import ROOT, Daemon

RELEASE = "54ea978"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which Python imports the released commit."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True, timeout=60)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True, timeout=60)
    build = [sys.executable, "setup.py", "build_ext", "--inplace"]
    subprocess.run(build, cwd=folder, check=True, capture_output=True, timeout=150)
    return {"PYTHONPATH": f"{folder / 'client'}:{folder / 'daemon'}"}


def digests(daemon, environment):
    command = [sys.executable, cases.__file__, daemon.endpoint]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_either_client_gets_the_same_batches_from_either_daemon(released):
    where = [sys.executable, "-c", "import feedline_daemon.imaging._kernel as k; print(k.__file__)"]
    assert str(ROOT) not in subprocess.check_output(where, env=os.environ | released, text=True, timeout=60)
    with (
        Daemon({"data": cases.DATASET}, config=cases.CONFIG, env=released) as old,
        Daemon({"data": cases.DATASET}, config=cases.CONFIG) as new,
    ):
        expected = digests(old, released)
        assert expected.keys() == cases.CASES.keys()
        assert digests(old, {}) == expected
        assert digests(new, released) == expected

        with old.connect() as feed:
            whole = feed.dataset("data")
            assert len(feed.stream(whole, batch_size=1)) == len(whole)
            for datasets in (whole.split([0.5, 0.5])[0], whole.subset([1]), ["data"], {"data": 1}):
                with pytest.raises(feedline.UsageError, match="cannot split, subset, join or mix.*upgrade"):
                    feed.stream(datasets, batch_size=1)
            with pytest.raises(feedline.UsageError, match="does not know the option 'draft'; upgrade"):
                feed.stream("data", batch_size=1, draft=True)

        # A TIFF with alpha, among others, has other pixels now, so one stream may not draw on both.
        with (
            feedline.connect([old.endpoint, new.endpoint]) as feed,
            pytest.raises(feedline.DatasetError, match="another pixels"),
        ):
            stream = feed.stream("data", batch_size=1, fields=["label"])
            for _ in range(50):
                list(stream)
