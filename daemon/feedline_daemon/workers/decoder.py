"""Decodes and transforms staged records, straight into their rows of the batch."""

import cv2
import numpy as np

from feedline._op_wire import from_wire, output_size
from feedline._wire import Message, unpack

from ..imaging.pipeline import Pending, Pipeline, Unfit
from . import layout
from .tasks import Known, RecordsError, batch_rows

cv2.setNumThreads(0)


def versions() -> dict[str, str]:
    return {"opencv": cv2.__version__}


class Stream:
    def __init__(self, definition: Message, _: Known) -> None:
        ops = from_wire(definition["transform"])
        options = {key: definition[key] for key in ("layout", "color", "exif", "max_pixels")}
        self._pipeline = Pipeline(ops, **options)
        self._fixed_size = output_size(ops)
        self._channels = 1 if definition["color"] == "gray" else 3
        self._planar = definition["layout"] == "nchw"

    def afterwards(self, task: Message) -> None:
        """Nothing is left to do once a part is decoded."""

    def _shape(self, height: int, width: int) -> list[int]:
        return [self._channels, height, width] if self._planar else [height, width, self._channels]

    def run(self, task: Message, known: Known) -> Message:
        staged, index = unpack(task["staged"]), task["index"]
        staging = known[task["staging"]]
        data = staging.view(staged["size"])
        bad: dict[int, str] = dict(staged["bad"])
        pending: dict[str, Pending] = {}
        for name, spans in staged["images"].items():
            spans[list(bad)] = 0
            try:
                pending[name] = self._pipeline.run(data, spans, task["keys"])
            except Unfit as error:
                raise RecordsError(str(error), [(index[error.row], "")]) from None
            bad = pending[name].failed | bad
        good = np.delete(np.arange(len(index)), list(bad))
        arrays, exemplar = task["layout"], task["exemplar"]
        if arrays is None:
            if not len(good) and not self._fixed_size and not task["last_chance"]:
                return {"layout": None, "lists": staged["lists"], "bad": list(bad.items())}
            arrays, exemplar = list(staged["layout"]), int(index[good[0] if len(good) else 0])
            for name, images in pending.items():
                size = images.sizes[good[0]].tolist() if len(good) else self._fixed_size or (1, 1)
                arrays.append((name, self._pipeline.dtype.str, self._shape(*size)))
        out = batch_rows(task, known, arrays)
        for name, values in layout.views(staging, staged["layout"], len(index), slice(None)).items():
            out[name][...] = values
        for name, images in pending.items():
            if len(good):
                self._check_equal(images.sizes[good], index[good], out[name], exemplar)
                images.write(out[name])
            bad = images.failed | bad
        return {"layout": arrays, "exemplar": exemplar, "lists": staged["lists"], "bad": list(bad.items())}

    def _check_equal(self, sizes: np.ndarray, index: np.ndarray, out: np.ndarray, exemplar: int) -> None:
        height, width = out.shape[2:] if self._planar else out.shape[1:3]
        if len(others := np.flatnonzero((sizes != (height, width)).any(axis=1))):
            other_height, other_width = sizes[others[0]]
            raise RecordsError(
                "images of unequal size cannot share a batch; give them one size with a transform such as "
                "ops.Resize((224, 224)), ops.CenterCrop or ops.RandomResizedCrop, or use batch_size=1",
                [(exemplar, f"is {width}x{height}"), (index[others[0]], f"is {other_width}x{other_height}")],
            )
