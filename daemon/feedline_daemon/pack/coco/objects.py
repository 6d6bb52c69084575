"""One image's annotations as its record's fields. This runs in the packing processes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline_daemon.imaging import mask_runs, masks
from feedline_daemon.imaging.description import BadImage, Header
from feedline_daemon.transform.record_fit import Size, upright_size

from . import segmentations
from .document import Annotation, Image, Runs, annotation_name, parse_annotation

_OVERHANG = 1.1


def check(annotation: Annotation) -> None:
    """For what shows without drawing. Raises ValueError."""
    if min(annotation.bbox[2:]) < 0:
        raise ValueError(f"its bbox {list(annotation.bbox)} is x, y, width, height, and a side is negative")
    if (count := len(annotation.keypoints or ())) % 3:
        raise ValueError(f"its keypoints are {count} numbers, which are not triples of x, y and visibility")


def is_segmented(annotation: Annotation) -> bool:
    """Tools write [[]] for an object that has only a box, and two corners enclose nothing."""
    shape = annotation.segmentation
    return isinstance(shape, Runs) or any(len(polygon) > 4 for polygon in shape or ())


def odd_box(annotation: Annotation, image: Image) -> str | None:
    """What suggests that its bbox has another form than COCO's."""
    x, y, width, height = annotation.bbox
    if width and height and max(x, y, width, height) <= 1:
        return "annotations have a bbox that looks like fractions, and is taken as pixels"
    if any(
        side and end > side * _OVERHANG + 1
        for end, side in ((x + width, image.width), (y + height, image.height))
    ):
        return "annotations have a bbox that reaches far beyond the image, taken as x, y, width, height"
    return None


def _plane(segmentation: list[list[float]] | Runs | None, size: Size) -> mask_runs.Patch:
    if not isinstance(segmentation, Runs):
        parts = [segmentations.polygon_switches(polygon, *size) for polygon in segmentation or ()]
    elif segmentation.size == size:
        parts = [segmentations.run_switches(segmentation.counts, *size)]
    else:
        raise ValueError(
            f"its run lengths are for {list(segmentation.size)} pixels, and the image is {list(size)}"
        )
    return mask_runs.trimmed(segmentations.union(parts, size[0]))


@dataclass(frozen=True, slots=True)
class Objects:
    # The JSON of each annotation, by its place in the file.
    annotations: dict[int, bytes]
    # As the file states it.
    size: Size | None
    has_masks: bool
    points: int

    def __call__(self, image: Header) -> tuple[dict[str, Any], Size]:
        """The values, and the size of the image that they describe. Raises BadImage."""
        size = self.size or upright_size(image)
        if size not in (upright_size(image), (image.height, image.width)):
            raise BadImage(
                "the JSON says {} x {} pixels and the image has {} x {} (height x width), so its annotations "
                "are for another picture or size".format(*size, *upright_size(image))
            )
        parsed = list(map(parse_annotation, self.annotations.values()))
        boxes = np.array([each.bbox for each in parsed], np.float64).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        values: dict[str, Any] = {
            "boxes": boxes.astype(np.float32),
            "labels": [each.category_id for each in parsed],
            "iscrowd": [int(bool(each.iscrowd)) for each in parsed],
        }
        if self.has_masks:
            values["masks"] = self._masks(parsed, size)
        if self.points:
            values["keypoints"] = np.zeros((len(parsed), self.points, 3), np.float32)
            for row, each in zip(values["keypoints"], parsed, strict=True):
                row.reshape(-1)[: len(each.keypoints or ())] = each.keypoints or ()
        return values, size

    def _masks(self, parsed: list[Annotation], size: Size) -> bytes:
        def plane(place: int, annotation: Annotation) -> mask_runs.Patch:
            try:
                return _plane(annotation.segmentation, size)
            except ValueError as error:
                raise BadImage(f"{annotation_name(place, self.annotations[place])}: {error}") from None

        info = masks.MaskInfo(*size, len(parsed), np.dtype(np.uint8))
        return mask_runs.encode(info, map(plane, self.annotations, parsed))
