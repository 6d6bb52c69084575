"""The `feedline` command, and the program behind `feedline.local`."""

from typing import Any


def __getattr__(name: str) -> Any:
    # On use, so that a private daemon starts without loading the commands.
    if name != "main":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .commands import main

    return main
