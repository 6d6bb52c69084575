"""Saying what was probably meant."""

import difflib
from collections.abc import Iterable

_NAMES_LISTED = 40


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    listed = ", ".join(map(repr, known[:_NAMES_LISTED])) or "none"
    return f"there is no {what} {name!r}; " + (
        f"did you mean {close[0]!r}?" if close else f"there are {listed}"
    )
