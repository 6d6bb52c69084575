"""What a COCO file's categories say: the names of its labels, and which keypoints are each other's mirror."""

import re
from collections.abc import Sequence

from .document import Category

_MAX_NAMED_ID = 100_000
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def class_names(categories: Sequence[Category]) -> list[str] | None:
    """By id, with "" for an id that is not used. None where the ids do not suit a list."""
    names = {category.id: "" if category.name is None else str(category.name) for category in categories}
    if not names or min(names) < 0 or max(names) > _MAX_NAMED_ID:
        return None
    return [names.get(number, "") for number in range(max(names) + 1)]


def keypoint_pairs(categories: Sequence[Category]) -> list[tuple[int, int]] | None:
    """None unless the names show them, alike in all categories that have points."""
    found = [_pairs_of(list(map(str, each.keypoints))) for each in categories if each.keypoints]
    return found[0] if found and all(pairs == found[0] for pairs in found) else None


def _pairs_of(names: list[str]) -> list[tuple[int, int]] | None:
    spelled = [re.sub("left|right", r"_\g<0>_", name, flags=re.IGNORECASE) for name in names]
    words = [tuple(word.lower() for word in _WORD.findall(name)) for name in spelled]
    places = {name: place for place, name in enumerate(words)}
    partners = [places.get(tuple(_OTHER_SIDE.get(word, word) for word in name)) for name in words]
    if None in partners or len(places) < len(names):
        return None
    return [(place, other) for place, other in enumerate(partners) if other and place < other] or None
