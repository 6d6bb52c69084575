"""MixUp and CutMix. They work in place, a row at a time, since a batch is far larger than the cache."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from feedline import UsageError, ops
from feedline.ops.mixing import Mixing
from feedline_daemon.common.hashing import derive

from ..draws import beta, fractions
from ..whole_batch import WholeBatch
from .registry import implements

_MAX_CHANNELS = 4
# numpy takes about 90 times as long over float16, which OpenCV blends from version 5.
_OPENCV_TYPES = (np.uint8, np.float32, *([] if cv2.__version__.startswith("4.") else [np.float16]))


@implements(ops.MixUp)
def mix_up(op: ops.MixUp, batch: WholeBatch, keys: np.ndarray) -> None:
    if batch.is_chosen:
        kept = beta(derive(keys, 0), op.alpha)
        rows = batch.images.reshape(len(batch.images), -1)
        _with_partners(op, rows, lambda own, other: _blend(own, other, kept))
        _mix_labels(op, batch.labels, kept)


@implements(ops.CutMix)
def cut_mix(op: ops.CutMix, batch: WholeBatch, keys: np.ndarray) -> None:
    if not batch.is_chosen:
        return
    planes = batch.images if batch.planar or batch.images.ndim < 4 else np.moveaxis(batch.images, -1, -3)
    # A Python step may have returned anything.
    if planes.ndim < 4 or planes.shape[-1] <= _MAX_CHANNELS < planes.shape[-3]:
        raise UsageError(
            f"CutMix needs images in the stream's layout, {'nchw' if batch.planar else 'nhwc'}, and each "
            f"sample has the shape {batch.images.shape[1:]}"
        )
    height, width = planes.shape[-2:]
    top, bottom, left, right = cut_box(keys, op.alpha, height, width)
    _with_partners(op, planes[..., top:bottom, left:right], np.copyto)
    _mix_labels(op, batch.labels, 1 - (bottom - top) * (right - left) / (height * width))


def cut_box(keys: np.ndarray, alpha: float, height: int, width: int) -> tuple[int, int, int, int]:
    """Top, bottom, left and right. Its centre is any pixel, and the image's edges clip it."""
    reach = math.sqrt(1 - beta(derive(keys, 0), alpha)) / 2
    y, x = (fractions(derive(keys, 1), 2)[0] * (height, width)).astype(int).tolist()
    down, across = int(reach * height), int(reach * width)
    return max(y - down, 0), min(y + down, height), max(x - across, 0), min(x + across, width)


def _with_partners(op: Mixing, rows: np.ndarray, change: Callable[[np.ndarray, np.ndarray], None]) -> None:
    """Change each row, given its partner as that was before."""
    saved = rows[-1].copy()
    if op.partner == "previous":
        for row in reversed(range(len(rows))):
            change(rows[row], rows[row - 1] if row else saved)
        return
    for first, second in zip(rows[: len(rows) // 2], rows[::-1], strict=False):
        np.copyto(saved, first)
        change(first, second)
        change(second, saved)


def _blend(own: np.ndarray, other: np.ndarray, kept: float) -> None:
    if own.dtype in _OPENCV_TYPES:
        cv2.addWeighted(own[None], kept, other[None], 1 - kept, 0, dst=own[None])
    else:
        wide = np.result_type(own, np.float32)
        blend = kept * own.astype(wide) + (1 - kept) * other.astype(wide)
        own[...] = blend if own.dtype.kind in "fc" else blend.round()


def _mix_labels(op: Mixing, labels: np.ndarray, kept: float) -> None:
    partners = np.roll(labels, 1, axis=0) if op.partner == "previous" else labels[::-1]
    labels[...] = kept * labels + (1 - kept) * partners
