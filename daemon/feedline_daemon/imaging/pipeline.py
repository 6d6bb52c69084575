"""A stream's transform, from stored image cells to rows of a batch."""

from collections.abc import Sequence

import numpy as np

from feedline import _checks
from feedline._op_base import FinalOp
from feedline._op_wire import Op, check_color, find_normalize

from ..hashing import derive
from . import transforms
from .images import Images
from .images import Unfit as Unfit
from .pending import Pending as Pending
from .pending import PixelFormat
from .sources import Sources


class Pipeline:
    def __init__(self, ops: Sequence[Op], *, layout: str, color: str, exif: bool, max_pixels: int) -> None:
        check_color(ops, color)
        planar = _checks.choice("layout", layout, ("nchw", "nhwc")) == "nchw"
        normalize = find_normalize(ops)
        self._standardize = normalize is None and any(isinstance(op, FinalOp) for op in ops)
        if normalize is None:
            self._format = PixelFormat(planar, color, "float32" if self._standardize else "uint8")
        else:
            mean, std = np.asarray(normalize.mean), np.asarray(normalize.std)
            scale, bias = tuple((1 / (255 * std)).tolist()), tuple((-mean / std).tolist())
            self._format = PixelFormat(planar, color, str(normalize.dtype), scale, bias)
        self._ops = tuple(ops)
        self._exif, self._max_pixels = exif, max_pixels
        self.dtype = np.dtype(self._format.dtype)

    def run(self, data: np.ndarray, spans: np.ndarray, keys: np.ndarray) -> Pending:
        """Plan every image from its header alone. Raises Unfit if an op cannot apply to one.

        Each row of `spans` is the offset and length in `data` of a cell, then of its seek index
        (length 0 for none). `keys` seeds each image's draws. `data` must not change before `write` ends.
        """
        sources = Sources(data, spans, exif=self._exif, max_pixels=self._max_pixels)
        images = Images(sources, self._max_pixels)
        for number, op in enumerate(self._ops):
            if isinstance(op, FinalOp):
                images.normalized = True
            else:
                transforms.apply(op, images, derive(keys, number))
        return Pending(images, self._format, standardize=self._standardize)
