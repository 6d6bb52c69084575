"""The fields that follow a recording's images: each gets every move, in the way of its role."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline_daemon.common import raw_image
from feedline_daemon.imaging.header import BadImage

from ..encoded_images import EncodedImages
from ..roles import Roles, unknown_pairs
from . import fitting
from .moved_masks import MovedMasks, Source
from .moves import Move
from .points import Boxes, Keypoints
from .recording import Recording, Unfit
from .renderer import Renderer
from .stored_images import StoredImages

# For each field, a value for each row.
Values = Mapping[str, Any]


class Annotations:
    """A row whose values do not fit its image fails, as one with a bad header does."""

    def __init__(self, roles: Roles, values: Values, images: Recording) -> None:
        self._roles, self._images, self.schema = roles, images, roles.schema
        images.stored.failed |= self._take(values, images.sizes, as_stored=True)

    def start_from(self, values: Values, sizes: np.ndarray) -> None:
        """Go on from what a Python step has made of `current()`, for images of these sizes."""
        if misfits := self._take(values, sizes, as_stored=False):
            raise Unfit(f"after a Python step, {misfits[min(misfits)]}", min(misfits))

    def _take(self, values: Values, sizes: np.ndarray, *, as_stored: bool) -> dict[int, str]:
        """Returns why rows do not fit."""
        self.fields = [field for field in self._roles.fields if field.name in values]
        self.masks: dict[str, MovedMasks] = {}
        self.targets: dict[str, Recording] = {}
        self._points: dict[str, Boxes | Keypoints] = {}
        self._objects: dict[str, Sequence[Any]] = {}
        # The objects that are left, in the rows that have lost some.
        self._kept: dict[int, np.ndarray] = {}
        fit = fitting.Fit(self._images, sizes, as_stored=as_stored)
        for field in sorted(self.fields, key=lambda each: each.role != "boxes"):
            name, given = field.name, values[field.name]
            if field.role == "mask":
                self.masks[name] = MovedMasks(fit.mask_sources(name, given), self._images.pipeline.max_pixels)
                fit.check_masks(field, self.masks[name])
            elif field.role == "target":
                self.targets[name] = self._recording_of(given)
            elif field.role == "objects":
                self._objects[name] = fit.objects(field, given)
            elif field.role == "boxes":
                self._points[name] = Boxes(fit.points(field, given))
            else:
                order = self._roles.schema.mirrored_keypoints(field)
                self._points[name] = Keypoints(fit.points(field, given), order)
        self._times = {name: fit.times_of(name, target) for name, target in self.targets.items()}
        for turn in fit.turns_of_points(self.schema) if self._points else ():
            for points in self._points.values():
                points.turn(turn)
        self._first_boxes = next((field.name for field in self.fields if field.role == "boxes"), None)
        return fit.misfits

    def _recording_of(self, given: EncodedImages | Sequence[Any]) -> Recording:
        """Of the ops on values, a target takes only the one that makes floats. It is never a draft."""
        images, finished = self._images, {}
        if not isinstance(given, EncodedImages):
            finished = {row: each for row, each in enumerate(given) if each is not None and not _is_rgb(each)}
            given = EncodedImages.of_pixels([each if _is_rgb(each) else None for each in given])
        pipeline = dataclasses.replace(
            images.pipeline, ops=[op for op in images.pipeline.ops if op.float_type], draft=False
        )
        stored = StoredImages(
            given.data,
            given.spans,
            images.samples.new_indexes,
            exif=pipeline.exif,
            max_pixels=pipeline.max_pixels,
        )
        target = Recording(stored, pipeline, images.samples)
        for row, value in finished.items():
            del stored.failed[row]
            target.finish(row, value)
        return target

    def move(self, move: Move) -> None:
        if not move.rows.any():
            return
        for points in self._points.values():
            points.move(move)
        for name, masks in self.masks.items():
            self._check_fill(name, move)
            masks.move(move)
        for name, target in self.targets.items():
            target.follow(move.for_target(self._times[name]))

    def _check_fill(self, name: str, move: Move) -> None:
        if (fill := getattr(move, "fill", None)) and fill.mask > np.iinfo(np.uint8).max:
            for row, info in self.masks[name].infos.items():
                if info.dtype == np.uint8 and name not in self._roles.schema.wide_masks:
                    raise Unfit(
                        f"{name!r} has ids of 8 bits, so its fill cannot be {fill.mask}; use 255", row
                    )

    @property
    def has_boxes(self) -> bool:
        return self._first_boxes is not None

    def boxes(self, row: int) -> np.ndarray:
        """As they stand now. Ops go by the first such field."""
        assert self._first_boxes is not None
        return self._points[self._first_boxes].of(row)[self._kept.get(row, slice(None))]

    def clamp_boxes(self, row: int, limits: np.ndarray) -> None:
        for boxes in (each.of(row) for each in self._points.values() if isinstance(each, Boxes)):
            boxes.clip(0, limits, out=boxes)

    def set_boxes(self, row: int, boxes: np.ndarray) -> None:
        assert self._first_boxes is not None
        self._points[self._first_boxes].of(row)[self._kept.get(row, slice(None))] = boxes

    def keep(self, row: int, marks: np.ndarray) -> None:
        """Drop the other objects from all their fields."""
        if not marks.all():
            self._kept[row] = self._kept.get(row, np.arange(len(marks)))[marks]

    def planes(self, name: str, row: int) -> np.ndarray | None:
        """The instances of a mask that are left, unless all are."""
        return None if self.masks[name].infos[row].count is None else self._kept.get(row)

    def plain_values(self, name: str) -> list[Any]:
        """For each row, of a field that is neither a mask nor a target."""
        if name in self._objects:
            values = list(self._objects[name])
        else:
            points = self._points[name]
            if isinstance(points, Keypoints):
                self._images.refuse(points.unordered_rows, lambda _: f"the transform {unknown_pairs(name)}")
            values = [points.of(row) for row in range(len(self._images.sizes))]
        for row, kept in self._kept.items():
            value = values[row]
            values[row] = value[kept] if isinstance(value, np.ndarray) else [value[at] for at in kept]
        return values

    def target_renderer(self, name: str) -> Renderer:
        target = self.targets[name]
        target.floats = self._images.floats
        return Renderer(target, target.pipeline)

    def current(self) -> dict[str, list[Any]]:
        """All values as arrays, with targets as uint8 HWC RGB. A row that has failed has None."""
        failed, values = self._images.stored.failed, {}
        for name in (field.name for field in self.fields):
            if name in self.masks:
                values[name] = [self._ids(name, row) for row in range(len(self._images.sizes))]
            elif target := self.targets.get(name):
                plain = dataclasses.replace(target.pipeline, ops=(), planar=False, color="rgb")
                values[name] = Renderer(target, plain).each_image()
                failed |= {row: f"{name!r}: {why}" for row, why in target.stored.failed.items()} | failed
            else:
                values[name] = self.plain_values(name)
        return {
            name: [None if row in failed else value for row, value in enumerate(each)]
            for name, each in values.items()
        }

    def _ids(self, name: str, row: int) -> Source | None:
        if row in self._images.stored.failed:
            return None
        masks, planes = self.masks[name], self.planes(name, row)
        is_wide = name in self._roles.schema.wide_masks
        ids = np.empty(masks.shape_of(row, planes), np.uint16 if is_wide else masks.infos[row].dtype)
        self._images.samples.hold(ids.nbytes)
        try:
            masks.write(row, planes, ids)
        except BadImage as error:
            self._images.stored.failed[row] = f"{name!r}: {error}"
        return ids


def _is_rgb(value: Any) -> bool:
    return isinstance(value, np.ndarray) and raw_image.is_pixels(value) and value.size > 0
