"""Listing, clearing and evicting."""

import json
import os
import shutil
import socket
import time

import pytest
from click.testing import CliRunner

from feedline_daemon.cli import main
from feedline_daemon.store.in_place.cache_entries import cache_entries, folder_name, record_source
from feedline_daemon.store.in_place.claims import claim
from feedline_daemon.store.in_place.eviction import make_room
from feedline_daemon.store.opening import open_store
from store.sources.lmdb.databases import write_database
from support import ROOT, photos, start_python, write_files

STATE = "0123456789abcdef"
KEYS = f"{STATE}-keys-{STATE}"


def run(*arguments, code=0):
    done = CliRunner().invoke(main, ["cache", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def listed():
    return {each["source"]: each for each in json.loads(run("--json"))["sources"]}


def entry(cache, source, hours_ago=0):
    folder = cache / folder_name(os.fsencode(source))
    write_files(folder, {f"{KEYS}/values": os.urandom(1 << 20), "seek1/log.00000000": b"x"})
    record_source(folder, os.fsencode(source))
    claim(folder, STATE)
    age(folder, hours_ago)
    return folder


def age(folder, hours):
    for path in folder.rglob("*"):
        os.utime(path, (then := time.time() - 3600 * hours, then))


def test_a_source_is_listed_kept_while_open_and_cleared_by_any_of_its_names(cache, tmp_path):
    assert "0 B of at most 32.0 GiB" in run() and "of 0 source" in run("clear") and not cache.exists()
    database = write_database(tmp_path / "d\x1b[b]", {"0": photos(1)[0]})
    (tmp_path / "link").symlink_to(database)
    store = open_store(database)
    ((source, row),) = listed().items()
    assert source == store.indexes.subject and row["in_use"] and row["bytes"] > 0
    assert abs(row["last_use"] - time.time()) < 600 and "\x1b" not in run() and "[b]" in run()
    assert "it is in use" in run("clear") and "it is in use" in run("clear", database, code=1)
    del store
    for name in (tmp_path / "link", row["id"], database):
        open_store(database)
        other = entry(cache, "/other")
        if name == database:
            shutil.rmtree(database)
        assert "of 1 source" in run("clear", name) and list(cache.iterdir()) == [other]
    assert "holds nothing for" in run("clear", database, code=1)


def test_only_what_feedline_wrote_is_removed(cache, tmp_path):
    folder = entry(cache, "/data")
    elsewhere = entry(tmp_path / "elsewhere", "/linked")
    theirs = {
        "notes.txt": b"1",
        f"photos/{KEYS}/a.jpg": b"2",
        f"{STATE}/lock": b"",
        f"{STATE}/my-file": b"3",
        f"{folder.name}/{STATE}-mine": b"4",
        f"{folder.name}/lock": b"5",
        "f" * 16: b"6",
    }
    write_files(cache, theirs)
    (cache / elsewhere.name).symlink_to(elsewhere)
    (folder / f"{STATE}-seek-{STATE}").symlink_to(elsewhere)
    assert list(listed()) == ["/data"] and "of 1 source" in run("clear")
    files = (os.path.join(top, name) for top, _, names in os.walk(cache) for name in names)
    assert {os.path.relpath(file, cache) for file in files} == set(theirs)
    assert (elsewhere / KEYS / "values").exists()


def test_an_entry_of_the_first_release_is_kept_while_a_process_reads_it(cache):
    folder = cache / folder_name(b"/old/data.mdb")
    shutil.copytree(ROOT / "tests/frozen/index-1/keys", folder / KEYS)
    shutil.copytree(ROOT / "tests/frozen/index-1/seek", folder / f"{STATE}-seek-{STATE * 2}")
    write_files(folder, {"lock": b"", f".{KEYS}.partial/field-0.cells": b"1"})
    program = "import sys; file = open(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with start_python(program, folder / KEYS / "field-0.cells") as reader:
        reader.stdout.readline()
        assert listed()[None]["in_use"] and "it is in use" in run("clear")
    assert "(not recorded)" in run() and "of 1 source" in run("clear", "/old") and not folder.exists()


def test_the_least_recently_used_go_but_none_in_use(cache, monkeypatch):
    def sources():
        return [each.source for each in cache_entries(cache)]

    own, held = entry(cache, "own", 9), entry(cache, "held")
    _claim = claim(held, STATE)
    age(held, 8)
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "another-node")
        entry(cache, "once elsewhere", 5)
        entry(cache, "now elsewhere", 0.5)
    entry(cache, "older", 7)
    entry(cache, "newest")
    before = sources()
    assert make_room(own, 7 << 20) and sources() == before
    assert make_room(own, 6 << 20) and sources() == [each for each in before if each != "older"]
    assert not make_room(own, 0) and sources() == ["own", "held", "now elsewhere"]


def test_a_new_index_of_records_makes_room_and_is_built_even_past_the_limit(cache, tmp_path, monkeypatch):
    entry(cache, "/unused")
    monkeypatch.setenv("FEEDLINE_CACHE_LIMIT", "0")
    store = open_store(write_database(tmp_path / "db", {"0": photos(1)[0]}))
    assert list(listed()) == [store.indexes.subject]


@pytest.mark.parametrize(
    ("text", "said"), [(" 1.5 gib\n", "1.5 GiB"), ("", "32.0 GiB"), ("-1", None), ("x", None)]
)
def test_the_limit_as_people_write_it(cache, monkeypatch, text, said):
    monkeypatch.setenv("FEEDLINE_CACHE_LIMIT", text)
    assert (said or f"FEEDLINE_CACHE_LIMIT: {text!r} is not a size") in run(code=int(not said))
