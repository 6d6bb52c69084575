"""A sample's boxes, masks and keypoints, as a contact sheet draws them over its image."""

import colorsys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

Colour = tuple[int, ...]

_TINT = 0.45
_WHITE = (255, 255, 255)
# By custom, these ids mean "ignore".
_IGNORED = (255, 65535)
_MOST_NAMED_IDS = 24
# Each step of this size around the colour wheel lands far from all earlier ones.
_HUE_STEP = 0.618034


class Name(NamedTuple):
    x: float
    y: float
    text: str
    colour: Colour


def colour_of(number: int) -> Colour:
    return tuple(round(255 * each) for each in colorsys.hsv_to_rgb(number * _HUE_STEP % 1, 0.75, 1))


def class_name(value: Any, classes: Sequence[str]) -> str:
    if isinstance(value, int) and 0 <= value < len(classes) and classes[value]:
        return classes[value]
    return f"{value:.4g}" if isinstance(value, float) else str(value)


@dataclass
class Marks:
    """In the image's pixels. An object's box, mask and keypoints share a colour."""

    boxes: list[np.ndarray] = field(default_factory=list)  # each [n, 4]
    keypoints: list[np.ndarray] = field(default_factory=list)  # each [n, k, 3]
    masks: list[np.ndarray] = field(default_factory=list)  # each [height, width] or [n, height, width]
    # Of the objects.
    labels: list[str] = field(default_factory=list)
    classes: Sequence[str] = ()
    # The fields that do not have their role's form, or the image's size.
    unfit: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, sample: Mapping[str, Any], roles: Mapping[str, str], classes: Sequence[str], size: Sequence[int]
    ) -> Self | None:
        """For an image of this height and width. None if the sample has nothing to draw."""
        marks = cls(classes=classes)
        kinds = {"boxes": marks.boxes, "keypoints": marks.keypoints, "mask": marks.masks}
        if not (drawn := [name for name in sample if roles.get(name) in kinds]):
            return None
        for name in drawn:
            if _fits(values := np.asarray(sample[name]), roles[name], tuple(size)):
                kinds[roles[name]].append(values)
            else:
                marks.unfit.append(name)
        if np.ndim(labels := sample.get("labels", 0)) == 1:
            marks.labels = [class_name(each, classes) for each in np.asarray(labels).tolist()]
            if np.shape(crowds := sample.get("iscrowd", 0)) == np.shape(labels):
                for place in np.flatnonzero(np.asarray(crowds)):
                    marks.labels[place] += " (crowd)"
        return marks

    @property
    def alert(self) -> str:
        alerts = [f"{name} does not fit the image" for name in self.unfit]
        if not all(np.isfinite(each).all() for each in (*self.boxes, *self.keypoints)):
            alerts.append("a box or keypoint has NaN or infinity")
        return "; ".join(alerts)

    @property
    def lines(self) -> list[str]:
        objects = [*self.boxes, *self.keypoints, *(each for each in self.masks if each.ndim == 3)]
        return [f"{count} object{'s' * (count != 1)}" for count in dict.fromkeys(map(len, objects))]

    def tint(self, thumbnail: np.ndarray) -> list[Name]:
        """Paints the masks into the resized image, and says where the names of their ids go."""
        names = []
        for region, colour, text in self._regions(*thumbnail.shape[:2]):
            around = np.pad(region, 1, "edge")
            inner = region & around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
            thumbnail[inner] = (1 - _TINT) * thumbnail[inner] + _TINT * np.array(colour)
            thumbnail[region & ~inner] = colour
            if text and region.any():
                row = region.sum(1).argmax()
                names.append(Name(region[row].argmax(), row, text, colour))
        return names

    def _regions(self, height: int, width: int) -> Iterator[tuple[np.ndarray, Colour, str]]:
        for mask in self.masks:
            rows, columns = (
                ((np.arange(new) + 0.5) * old / new).astype(int)
                for new, old in zip((height, width), mask.shape[-2:], strict=True)
            )
            if mask.ndim == 3:
                for place, plane in enumerate(mask):
                    text = "" if self.boxes else self.label(place)
                    yield plane[np.ix_(rows, columns)] != 0, colour_of(place), text
                continue
            ids = mask[np.ix_(rows, columns)]
            values, counts = np.unique(ids[ids != 0], return_counts=True)
            for rank, value in enumerate(map(int, values[np.argsort(-counts, kind="stable")])):
                text = class_name(value, self.classes) if rank < _MOST_NAMED_IDS else ""
                yield ids == value, _WHITE if value in _IGNORED else colour_of(value), text

    def label(self, place: int) -> str:
        return self.labels[place] if place < len(self.labels) else ""


def _fits(values: np.ndarray, role: str, size: tuple[int, ...]) -> bool:
    if values.dtype.kind not in "biuf":
        return False
    if role == "mask":
        return values.ndim in (2, 3) and values.shape[-2:] == size and bool(np.isfinite(values).all())
    return (values.ndim, values.shape[-1:]) == ((2, (4,)) if role == "boxes" else (3, (3,)))
