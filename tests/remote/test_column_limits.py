from types import SimpleNamespace

import pytest

from feedline_daemon.store.manifest import ColumnInfo, Shard
from feedline_daemon.store.remote.store import column_limits

GIB = 1 << 30


@pytest.mark.parametrize(
    ("shard_bytes", "memory", "limit"),
    [(0, 512 * GIB, 4 * GIB), (0, 16 * GIB, GIB), (0, GIB, GIB // 4), (100_000 * GIB, 512 * GIB, GIB // 4)],
    ids=["rows", "rows with less memory", "rows with little memory", "images"],
)
def test_a_reader_holds_a_window_of_small_rows_but_no_more_of_images(shard_bytes, memory, limit):
    described = SimpleNamespace(
        columns={"values": ColumnInfo(24 * GIB, "")}, shards=[Shard("shard", 0, 1, shard_bytes)]
    )
    assert column_limits(described, memory) == {"values": limit}
