"""Sparing the garbage collector what lasts as long as the process."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def lasting_objects() -> Iterator[None]:
    """Around a program's imports, of whose time the collector would take up to a fifth, and free little."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
