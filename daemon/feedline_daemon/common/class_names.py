"""Class names: their spelling, notes on numbers that may surprise, and whether two datasets agree."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence

from .terminal import as_utf8


def class_name(text: str) -> str:
    """In one spelling, since macOS has another for accents."""
    return unicodedata.normalize("NFC", as_utf8(text))


def class_notes(classes: Sequence[str], used: Collection[int]) -> Iterator[str]:
    """`used` holds the labels that records have."""
    if unused := [number for number in range(len(classes)) if number not in used]:
        yield (
            f"{len(unused):,} of {len(classes):,} classes have no records and keep their numbers, "
            f"such as {classes[unused[0]]!r} ({unused[0]})"
        )
    if strays := [number for number in used if not 0 <= number < len(classes)]:
        yield f"the label {max(strays)} is not the number of one of the {len(classes):,} classes"
    numbered = [(name, n) for n, name in enumerate(classes) if re.fullmatch(r"-?[0-9]{1,18}", name)]
    if len(numbered) * 2 > len(classes) and (moved := [each for each in numbered if int(each[0]) != each[1]]):
        yield (
            f"the class {moved[0][0]!r} has the label {moved[0][1]}, since a class is a name even if it is "
            "made of digits; packing with --classes-from FILE numbers them as its lines do, from 0"
        )
    spellings: dict[str, list[str]] = {}
    for name in classes:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        spellings.setdefault(plain, []).append(name)
    for names in [names for names in spellings.values() if len(names) > 1][:10]:
        yield f"{' and '.join(map(repr, names))} are different classes; is that meant?"


def disagreement(classes: Sequence[str] | None, others: Sequence[str] | None) -> tuple[str, int, int] | None:
    """A class and its two numbers, where they differ. Datasets that share few classes are unrelated."""
    if not classes or not others:
        return None
    numbers = {name: number for number, name in enumerate(others) if name}  # COCO's unused ids have none
    shared = [(name, number, numbers[name]) for number, name in enumerate(classes) if name in numbers]
    if len(shared) * 2 < min(len(classes), len(others)):
        return None
    return next((each for each in shared if each[1] != each[2]), None)
