"""Without a cache, a read succeeds only when all of its ranges are in the downloader's memory at once."""

import asyncio
from types import SimpleNamespace

from feedline_daemon.store.remote import wanted
from feedline_daemon.store.remote.messages import Counts, File, Range


def test_a_range_stays_for_as_long_as_a_reader_keeps_asking(monkeypatch):
    """Or else, over a slow link, each range of a batch would have gone before the last one came."""

    async def fetch(_, start, stop):
        return SimpleNamespace(data=bytes(stop - start))

    async def ask():
        kept = wanted.Wanted(SimpleNamespace(cache=None, flights_in=lambda *_: [], fetch=fetch), Counts())
        early, late = (Range(File(name, 1024, "etag"), 0, 8) for name in "ab")
        await asyncio.wait(kept.start([early]))
        for clock.now in range(100):
            kept.drop_old()
            assert kept.get([early, late]) is None
        await asyncio.wait(kept.start([late]))
        assert kept.get([early, late]) == [bytes(8)] * 2
        clock.now += 100
        assert kept.get([early]) is None

    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(wanted, "time", clock)
    asyncio.run(ask())
