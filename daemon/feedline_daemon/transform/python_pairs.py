"""Calling steps in Python on a stream with roles: with the image alone, or with `(image, target)`."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from feedline.ops.python_steps import mirrors, reach_of
from feedline.ops.translation.registry import full_name, original_class, v2
from feedline.protocol.code import name_of

from .python_images import as_pixels, converted, size_of
from .python_refusals import has_sides, image_only, mirroring
from .python_targets import Target, WrongResult
from .render.recording import Recording, Unfit


class Pair:
    """Keeps a sample's target while its image goes through the steps. It is made when one first takes it."""

    def __init__(self, make_target: Callable[[], Target], *, has_images: bool, has_sides: bool) -> None:
        self._make_target, self._has_images, self._has_sides = make_target, has_images, has_sides
        self.target: Target | None = None

    def taken(self) -> Target:
        self.target = self.target or self._make_target()
        return self.target

    def call(self, step: Any, image: Any) -> Any:
        reach, name = reach_of(step), name_of(step)
        # Steps that are native as a rule get here after a result that the ops cannot take.
        if reach == "image":
            raise WrongResult(image_only(name))
        if self._has_sides and mirrors(step):
            raise WrongResult(mirroring(name))
        if reach == "pair":
            return self._call_on_both(step, image)
        size, result = size_of(image), step(image)
        if size_of(result) != size:
            raise WrongResult(
                f"{name} may change only values, and made {size_of(result) or type(result).__name__} of an "
                f"image of {size} pixels; let it take and return (image, target)"
            )
        if reach == "conversion" and self._has_images:
            self.taken().change_images(step)
        return result

    def _call_on_both(self, step: Any, image: Any) -> Any:
        target, name = self.taken(), name_of(step)
        if is_v2 := v2("Transform", "transform") in map(full_name, type(step).__mro__):
            image = target.mark_types(image)
        if original_class(step) == v2("SanitizeBoundingBoxes", "misc") and target.sanitize(step):
            return image
        scales, result = _scales(target, image), step(image, target.value)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise WrongResult(
                f"{name} takes (image, target), so it must return both, not a {type(result).__name__}; if it "
                "is for the image's values alone, write feedline.ValuesOnly(step)"
            )
        image, target.value = result
        if is_v2 and _scales(target, image) != scales:
            raise WrongResult(
                f"{name} does not give a larger target the image's region when it runs in Python; put it "
                "before any step in Python, or use one of feedline.ops"
            )
        if is_v2:
            target.hide_points_outside()
        return image

    def obstacle_to_ops(self) -> str:
        """What of the target the ops cannot go on from."""
        if self.target and self.target.has_other_boxes:
            return "boxes that are not XYXY"
        if self.target and any(_as_rgb(each) is None for each in self.target.images.values()):
            return "a target image that is not uint8 RGB"
        return ""


class Pairs:
    """Those of a recording's rows, for one Call. Masks stay compact unless a step takes a target."""

    def __init__(self, images: Recording, takes: str, dtype: np.dtype) -> None:
        assert images.annotations
        self._images, self._annotations, self._takes, self._dtype = images, images.annotations, takes, dtype
        self._roles = {field.name: str(field.role) for field in self._annotations.fields}
        self._has_sides = has_sides(self._annotations.schema, self._annotations.fields)
        self._values: dict[str, list[Any]] = {}
        self._results: dict[int, dict[str, Any]] = {}

    def of(self, row: int) -> Pair:
        has_images = "target" in self._roles.values()
        pair = Pair(lambda: self._target(row), has_images=has_images, has_sides=self._has_sides)
        if has_images and self._images.floats:  # no op is left that would make its floats
            pair.taken()
        return pair

    def _target(self, row: int) -> Target:
        self._values = self._values or self._annotations.current()
        if row in self._images.stored.failed:
            raise Unfit(self._images.stored.failed[row], row)
        fields = {
            name: self._as_taken(values[row]) if self._roles[name] == "target" else values[row]
            for name, values in self._values.items()
        }
        return Target(fields, self._roles, tuple(self._images.sizes[row].tolist()))

    def _as_taken(self, pixels: np.ndarray) -> Any:
        if floats := self._images.floats:
            values = pixels * np.array(floats.scale, np.float32) + np.array(floats.bias, np.float32)
            pixels = values.astype(self._dtype).transpose(2, 0, 1)
        return converted(self._takes, pixels)

    def keep(self, row: int, pair: Pair, image: Any, *, is_final: bool) -> None:
        if pair.target:
            images = {name: each if is_final else _as_rgb(each) for name, each in pair.target.images.items()}
            self._results[row] = pair.target.annotations(size_of(image)) | images

    def hand_back(self) -> None:
        """Once the recording has started again from the steps' images."""
        for row, fields in self._results.items():
            for name, value in fields.items():
                self._values[name][row] = value
        if self._results:
            self._annotations.start_from(self._values, self._images.sizes)


def _as_rgb(image: Any) -> np.ndarray | None:
    pixels = as_pixels(image)
    return pixels if pixels is not None and pixels.shape[2] == 3 else None


def _scales(target: Target, image: Any) -> list[tuple[Fraction, ...]]:
    return [
        tuple(map(Fraction, size_of(each) or (), size_of(image) or ())) for each in target.images.values()
    ]
