"""Telling the user when 8-bit RGB loses much of what a sound image holds."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from .description import STORE_AS_ARRAY, Header

_FEW_LEVELS = 64  # what is left of 14-bit values in a 16-bit file
_collected: ContextVar[list[str] | None] = ContextVar("notes", default=None)


@contextlib.contextmanager
def collecting() -> Iterator[list[str]]:
    """Notes go into the list and are not printed, for a caller that can name the file."""
    found: list[str] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def report_losses(header: Header, pixels: np.ndarray) -> None:
    if header.note:
        _report(header.note)
    if header.bits > 8 and np.ptp(pixels) < _FEW_LEVELS:
        _report(
            f"a {header.bits}-bit {header.format} uses little of its range, "
            f"so at most {_FEW_LEVELS} levels are left of it in 8 bits, and it may look black"
        )


def _report(loss: str) -> None:
    note = f"{loss}; {STORE_AS_ARRAY}"
    if (found := _collected.get()) is None:
        _print_once(note)
    else:
        found.append(note)


@functools.cache
def _print_once(note: str) -> None:
    print(f"feedline: note: {note}", file=sys.stderr, flush=True)
