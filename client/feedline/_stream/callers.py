"""Finding the framework that is calling.

Frameworks tell a loader neither who iterates it nor where their own loop stands, so it looks up the stack,
once for each loop. Nothing is imported.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any


def frames() -> Iterator[tuple[str, FrameType]]:
    """Each caller with the name of its module, from the innermost outwards."""
    frame = sys._getframe().f_back
    while frame is not None:
        yield frame.f_globals.get("__name__") or "", frame
        frame = frame.f_back


def calling(module: str, function: str) -> Any:
    """The object whose method of this name is running, or None. Lightning's modules go by several names."""
    for name, frame in frames():
        if frame.f_code.co_name == function and f".{name}".endswith(f".{module}"):
            return frame.f_locals.get("self")
    return None
