"""An indexing that takes long: killed, waited for, and probed."""

import fcntl
import os
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from feedline import DatasetError
from feedline_daemon.store.in_place import building
from feedline_daemon.store.in_place.cache import Indexes
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.sources.options import SourceOptions
from feedline_daemon.store.sources.registry import find_source
from store.sources.lmdb.databases import write_database
from support import FEEDLINE, cli, photos, wait_until

# The indexer is killed as it is about to write each journal's entry of this number.
KILLER = """
import collections, os, sys
from feedline_daemon.store.in_place import journal
from feedline_daemon.store.sources.lmdb import format
format._RECORDS_AT_ONCE = 1
append, counts = journal.Journal.append, collections.Counter()
def killing(self, entry):
    counts[self] += 1
    if counts[self] == 8:
        os.kill(os.getpid(), 9)
    append(self, entry)
journal._SECONDS_BETWEEN_ENTRIES, journal.Journal.append = -1, killing
"""


@pytest.fixture
def database(tmp_path):
    records = [
        (image, n if n < 9 else n / 2, np.arange(3) * n, "é" * n) for n, image in enumerate(photos(12))
    ]
    entries = {f"{n:02}": pickle.dumps(record) for n, record in enumerate(records)}
    return write_database(tmp_path / "db", entries | {"03": b"unreadable"})


def test_killed_indexings_add_up_to_the_same_index(database, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(KILLER)
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    assert "from record 7" in cli("shards", database, "--nodes", 1, env=env).stderr
    resumed = open_store(database)
    shutil.rmtree(resumed.cache_folder)
    assert resumed.manifest == open_store(database).manifest and list(resumed.origin.unreadable) == [3]


# Records are added just before the indexer takes the first ones, which may then crash it.
WRITER = """
import os, subprocess, sys
from feedline_daemon.store.in_place.index_writer import IndexWriter
add = IndexWriter.add
def after_a_write(self, *records):
    IndexWriter.add = add
    code = "import lmdb\\nwith lmdb.open(%r).begin(write=True) as t: t.put(b'99', b'more')" % os.environ["DB"]
    subprocess.run([sys.executable, "-c", code], check=True)
    if os.environ["CRASH"]:
        os._exit(135)
    return add(self, *records)
IndexWriter.add = after_a_write
"""


@pytest.mark.parametrize("crash", ["", "yes"])
def test_a_database_that_grows_while_it_is_indexed_is_not_called_damaged(database, tmp_path, crash):
    (tmp_path / "sitecustomize.py").write_text(WRITER)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    env = os.environ | {"PYTHONPATH": path, "DB": str(database), "CRASH": crash}
    assert "wait until its writer is done" in cli("index", database, code=1, env=env).stderr
    assert open_store(database).manifest.records == 13


@pytest.fixture
def others_lock(database):
    keys = Indexes.of(*find_source(database), SourceOptions()).keys
    keys.parent.mkdir(parents=True)
    with Path(f"{keys}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print("pid 1: 5 of 12 records", file=lock, flush=True)
        yield lock


def test_a_wait_ends_when_the_other_makes_no_progress(database, others_lock, monkeypatch):
    monkeypatch.setattr(building, "SILENCE_SECONDS", 0.1)
    with pytest.raises(DatasetError, match=r"no progress.*5 of 12 records"):
        open_store(database)


def test_a_waiting_daemon_is_alive_but_not_ready(database, others_lock, tmp_path_factory):
    log = tmp_path_factory.mktemp("fl") / "log"
    endpoint = "--endpoint", f"ipc://{log.with_name('socket')}"
    command = [*FEEDLINE, "serve", f"data={database}", "--decoders", "1", *endpoint]
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as daemon:
        try:
            wait_until(lambda: re.search("waiting for another.*5 of 12 records", log.read_text()))
            assert "still starting" in cli("status", *endpoint, "--allow-starting").stdout
            cli("status", *endpoint, code=1)
            others_lock.close()
            wait_until(lambda: "serving on" in log.read_text())
        finally:
            daemon.terminate()


def test_two_index_commands_at_once_do_the_work_once(database):
    command = [*FEEDLINE, "index", database, "--workers", "1"]
    both = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in "ab"
    ]
    said = "".join(each.communicate(timeout=60)[0] for each in both)
    assert said.count("11 images have a seek index") == 2
    store = open_store(database)
    count, size = store.seek_index_totals()
    (log,) = store.cache_folder.glob("seek1/log.*")
    assert (said.count("indexing the keys"), log.stat().st_size) == (1, size + 8 * count)
