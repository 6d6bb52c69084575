"""Keeping users' text harmless in terminals and logs."""


def printable(text: str, *, keep: str = "") -> str:
    """Control characters and stray bytes become visible escapes."""
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)


def as_utf8(text: str) -> str:
    """With escapes for the bytes of a file's name that are not UTF-8, so that it can be stored."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
