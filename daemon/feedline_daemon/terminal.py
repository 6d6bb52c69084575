"""Keeping users' text harmless in terminals and logs."""


def printable(text: str, *, keep: str = "") -> str:
    """Control characters and stray bytes become visible escapes."""
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)
