"""The ops that read boxes. RandomIoUCrop's draws are frozen."""

from collections.abc import Iterator

import numpy as np

from feedline import ops
from feedline_daemon.common.hashing import derive

from ..draws import between, fractions, scaled_in_float32
from ..render.recording import Recording
from .registry import implements

# Options drawn before an image stays whole. torchvision goes on for ever if none is 1 and no crop fits.
_ROUNDS = 64
# Made together, since most images need few and a call of numpy costs more than its work.
_ROUNDS_AT_ONCE = 4
_LEAST_AREA = 1e-9


def _boxes_of(images: Recording) -> Iterator[tuple[int, np.ndarray]]:
    """Of each chosen row that has any."""
    if images.annotations and images.annotations.has_boxes:
        for row in images.chosen_rows:
            if len(boxes := images.annotations.boxes(row)):
                yield row, boxes


def drop_empty_boxes(images: Recording) -> None:
    for row, boxes in _boxes_of(images):
        _keep(images, row, (boxes[:, 0] < boxes[:, 2]) & (boxes[:, 1] < boxes[:, 3]))


@implements(ops.SanitizeBoundingBoxes)
def sanitize(op: ops.SanitizeBoundingBoxes, images: Recording, keys: np.ndarray) -> None:
    limits = images.sizes[:, ::-1]
    for row, boxes in _boxes_of(images):
        starts, ends = boxes[:, :2], boxes[:, 2:]
        sides = ends - starts
        fits = (sides >= op.min_size) & (starts >= 0) & (ends <= limits[row])
        _keep(images, row, fits[:, 0] & fits[:, 1] & (sides[:, 0] * sides[:, 1] >= op.min_area))


@implements(ops.ClampBoundingBoxes)
def clamp(op: ops.ClampBoundingBoxes, images: Recording, keys: np.ndarray) -> None:
    limits = np.tile(images.sizes[:, ::-1], 2).astype(np.float32)
    if images.annotations:
        for row in images.chosen_rows:
            images.annotations.clamp_boxes(row, limits[row])


@implements(ops.RandomIoUCrop)
def random_iou_crop(op: ops.RandomIoUCrop, images: Recording, keys: np.ndarray) -> None:
    waiting = dict(_boxes_of(images))
    crops = np.zeros((len(keys), 4), np.int64)
    outside: dict[int, np.ndarray] = {}
    for first in range(0, _ROUNDS, _ROUNDS_AT_ONCE):
        if not (rows := list(waiting)):
            break
        round_keys = derive(keys[rows, None], np.arange(first, first + _ROUNDS_AT_ONCE))
        for row, tried, overlaps, counts, ends in zip(
            rows, *_trials(op, images.sizes[rows], round_keys), strict=True
        ):
            if found := _first_fit(waiting[row], tried[counts], overlaps[counts]):
                crops[row], outside[row] = found
            if found or ends:
                del waiting[row]
    with images.only(crops[:, 2] > 0):
        images.crop(crops[:, 1::-1], (crops[:, 2:] - crops[:, :2])[:, ::-1])
        for row, boxes in _boxes_of(images):
            _set_boxes(images, row, np.where(outside[row][:, None], np.float32(0), boxes))


def _trials(op: ops.RandomIoUCrop, sizes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, ...]:
    """With a key for each image and round: the crops as boxes, the overlap that each needs, whether it
    counts, and whether the image has drawn to stay whole. No crop counts after that draw.
    """
    draws = fractions(keys.ravel(), 1 + 4 * op.trials).reshape(*keys.shape, -1)
    options = np.asarray(op.sampler_options)
    overlaps = options[(draws[..., :1] * len(options)).astype(np.int64)]
    has_ended = np.logical_or.accumulate(overlaps >= 1, axis=1)
    across, down, left, top = np.split(draws[..., 1:], 4, axis=-1)
    height, width = sizes.T[..., None, None]
    widths = scaled_in_float32(width, between((op.min_scale, op.max_scale), across))
    heights = scaled_in_float32(height, between((op.min_scale, op.max_scale), down))
    left, top = np.floor((width - widths) * left), np.floor((height - heights) * top)
    ratios = widths / np.maximum(heights, 1)
    counts = (ratios >= op.min_aspect_ratio) & (ratios <= op.max_aspect_ratio) & ~has_ended
    crops = np.stack([left, top, left + widths, top + heights], axis=-1, dtype=np.float32)
    return crops, np.broadcast_to(overlaps, counts.shape), counts, has_ended[:, -1, 0]


def _first_fit(
    boxes: np.ndarray, crops: np.ndarray, overlaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The first crop that overlaps enough with a box whose centre it holds, and which centres it lacks."""
    if not len(crops):
        return None
    left, top, right, bottom = crops.T
    x1, y1, x2, y2 = boxes.T[..., None]
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    inside = (left < x) & (x < right) & (top < y) & (y < bottom)
    shared = (np.minimum(right, x2) - np.maximum(left, x1)) * (np.minimum(bottom, y2) - np.maximum(top, y1))
    union = (x2 - x1) * (y2 - y1) + (right - left) * (bottom - top) - shared
    fits = (inside & (shared / np.maximum(union, _LEAST_AREA) >= overlaps)).any(axis=0)
    first = fits.argmax()
    return (crops[first], ~inside[:, first]) if fits[first] else None


def _keep(images: Recording, row: int, marks: np.ndarray) -> None:
    assert images.annotations
    if not marks.all():
        images.annotations.keep(row, marks)


def _set_boxes(images: Recording, row: int, boxes: np.ndarray) -> None:
    assert images.annotations
    images.annotations.set_boxes(row, boxes)
