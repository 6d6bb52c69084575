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
        self._image_lists = definition["image_lists"]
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
            pending[name] = self._run(data, spans, task["keys"], index)
            bad = pending[name].failed | bad
        for name in self._image_lists:
            staged["lists"][name] = self._decode_lists(staged["lists"][name], task["keys"], index, bad)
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

    def _decode_lists(self, lists: list, keys: np.ndarray, index: np.ndarray, bad: dict[int, str]) -> list:
        """The images of one record's list share its draws."""
        decoded: list[list[np.ndarray]] = [[] for _ in lists]
        for row, cells in enumerate(lists):
            for cell in cells if row not in bad else ():
                spans = np.array([[0, len(cell), 0, 0]])
                images = self._run(np.frombuffer(cell, np.uint8), spans, keys[row : row + 1], index[row:])
                out = np.empty((1, *images.row_shape(0)), self._pipeline.dtype)
                images.write(out)
                decoded[row].append(out[0])
                if images.failed:
                    bad[row], decoded[row] = images.failed[0], []
                    break
        return decoded

    def _run(self, data: np.ndarray, spans: np.ndarray, keys: np.ndarray, index: np.ndarray) -> Pending:
        try:
            return self._pipeline.run(data, spans, keys)
        except Unfit as error:
            raise RecordsError(str(error), [(index[error.row], "")]) from None

    def _check_equal(self, sizes: np.ndarray, index: np.ndarray, out: np.ndarray, exemplar: int) -> None:
        height, width = out.shape[2:] if self._planar else out.shape[1:3]
        if len(others := np.flatnonzero((sizes != (height, width)).any(axis=1))):
            other_height, other_width = sizes[others[0]]
            raise RecordsError(
                "images of unequal size cannot share a batch; give them one size with a transform such as "
                "ops.Resize((224, 224)), ops.CenterCrop or ops.RandomResizedCrop, or use batch_size=1",
                [(exemplar, f"is {width}x{height}"), (index[others[0]], f"is {other_width}x{other_height}")],
            )
