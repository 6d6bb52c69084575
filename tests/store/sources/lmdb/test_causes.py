"""A sound database is served, or refused for what it is."""

import os
import struct

import lmdb
import numpy as np
import pytest

from feedline import DatasetError
from feedline_daemon.store.opening import open_store
from store.sources.lmdb.databases import write_database
from support import encoded, photos, picture

(IMAGE,) = photos(1)


def narrow_database(path, leaves, tree_flags=0):
    """As a 32-bit LMDB 0.9 lays it out: a branch, its leaves, and pages for the large values."""

    def page(number, flags, nodes):
        places = 4096 - np.cumsum([len(node) + len(node) % 2 for node in nodes])
        body = b"".join(node + bytes(len(node) % 2) for node in reversed(nodes))
        head = struct.pack(f"<IHHHH{len(nodes)}H", number, 0, flags, 12 + 2 * len(nodes), places[-1], *places)
        return head.ljust(4096 - len(body), b"\0") + body

    def leaf_node(key, value):
        if len(value) < 1000:
            return struct.pack("<IHH", len(value), 0, len(key)) + key + value
        number, count = 3 + len(leaves) + len(large) // 4096, len(value) // 4000 + 1
        large.extend((struct.pack("<IHHI", number, 0, 4, count) + value).ljust(4096 * count, b"\0"))
        return struct.pack("<IHH", len(value), 1, len(key)) + key + struct.pack("<I", number)

    def meta(number, depth, root):
        trees = struct.pack("<IHH5I", 4096, 8, *[0] * 5, 2**32 - 1) + struct.pack(
            "<IHH5I", 0, tree_flags, depth, *[0] * 4, root
        )
        head = struct.pack("<IHHI4I", number, 0, 8, 0, 0xBEEFC0DE, 1, 0, 1 << 20)
        return (head + trees + struct.pack("<II", 0, number)).ljust(4096, b"\0")

    large, firsts = bytearray(), [b"", *map(min, leaves[1:])]
    branch = page(2, 1, [struct.pack("<IHH", n, 0, len(key)) + key for n, key in enumerate(firsts, 3)])
    pages = [page(n, 2, [leaf_node(*item) for item in leaf.items()]) for n, leaf in enumerate(leaves, 3)]
    path.write_bytes(b"".join([meta(0, 0, 2**32 - 1), meta(1, 2, 2), branch, *pages, large]))
    return path


def test_a_32_bit_database_is_served_unless_it_is_cut_short(tmp_path):
    images = [encoded(picture(n, side, side), ".png") for n, side in enumerate([2, 90, 3, 70, 80])]
    items = [(b"%03d" % n, image) for n, image in enumerate(images)]
    file = narrow_database(tmp_path / "db", [dict(items[:2]), dict(items[2:])])
    store = open_store(file)
    assert store.read(store.manifest.fields, np.arange(5))[0]["image"] == images
    os.truncate(file, file.stat().st_size - 8192)
    with pytest.raises(DatasetError, match="32-bit LMDB that is truncated"):
        open_store(file)


def paired(path):
    entries = {f"image_{kind}-{n:09}": IMAGE for kind in ("hr", "lr") for n in (1, 2)}
    return write_database(
        path, entries | {"num-samples": b"2", "label-000000001": b"a", "label-000000002": b"b"}
    )


def named(path):
    with lmdb.open(str(path), max_dbs=2, lib_version=0) as environment:
        for name in (b"images", b"labels"):
            with environment.begin(environment.open_db(name), write=True) as transaction:
                transaction.put(b"0", IMAGE)
    return path


def parent(path):
    path.mkdir()
    return write_database(path / "train", {"0": IMAGE}).parent


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (paired, "images are under keys such as image_hr-N and image_lr-N"),
        (named, r"named databases \('images', 'labels'\)"),
        (lambda path: named(path) / "lock.mdb", "lock file; name the database"),
        (lambda path: narrow_database(path, [{b"1": IMAGE}, {b"2": IMAGE}], 8), "32-bit LMDB with integer"),
        (parent, "name one in it, such as .*db/train"),
        (lambda path: write_database(path, {"0": bytes(300)}), "layout is not known"),
        (lambda path: write_database(path, {"0": b"\nsome text"}), "layout is not known"),
    ],
)
def test_a_refusal_names_the_true_cause(tmp_path, make, message):
    with pytest.raises(DatasetError, match=message):
        open_store(make(tmp_path / "db"))
