"""Byte counts as people write and read them."""

import re

_UNITS = "KMGT"
_SIZE = re.compile(r"\s*(\d{1,18}(?:\.\d{1,9})?)\s*(?:([KMGT])(I?))?B?\s*", re.IGNORECASE)


def parse_size(text: str) -> int:
    """Such as "4096", "64MB" or "1.5 GiB". As in systemd and Docker, a bare "G" is 1024 ** 3."""
    if not (match := _SIZE.fullmatch(text)):
        raise ValueError(f"{text!r} is not a size; write a number of bytes, or one such as 512MiB or 8GB")
    number, unit, binary = match.groups()
    base = 1000 if not binary and text.strip()[-1] in "Bb" else 1024
    return round(float(number) * base ** (_UNITS.index(unit.upper()) + 1 if unit else 0))


def human_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.{unit != 'B':d}f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
