"""Holding the cache to its size limit."""

import contextlib
import os
from pathlib import Path

from feedline import UsageError
from feedline_daemon.common.sizes import parse_size

from .cache_entries import cache_entries

LIMIT_VARIABLE = "FEEDLINE_CACHE_LIMIT"
# The seek indexes of about 900 GB of photos.
_DEFAULT_LIMIT = 32 << 30
_GREATEST_LIMIT = 1 << 62


def cache_limit() -> int:
    text = os.environ.get(LIMIT_VARIABLE, "").strip()
    try:
        return min(parse_size(text), _GREATEST_LIMIT) if text else _DEFAULT_LIMIT
    except ValueError as error:
        raise UsageError(f"{LIMIT_VARIABLE}: {error}") from None


def make_room(folder: Path, limit: int) -> bool:
    """For the source that has this folder, by removing others. Returns whether the cache is below `limit`."""
    entries = cache_entries(folder.parent)
    size = sum(entry.size for entry in entries)
    for entry in entries:
        if size >= limit and entry.folder != folder:
            with contextlib.suppress(OSError):
                size -= entry.size * entry.remove()
    return size < limit
