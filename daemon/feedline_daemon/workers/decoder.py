"""Decodes and transforms staged records, straight into their rows of the batch."""

import cv2
import numpy as np

from feedline import UsageError
from feedline._op_wire import from_wire
from feedline._wire import Message, unpack

from ..imaging.pipeline import Pending
from . import custom, layout, rendering
from .rendering import Encoded
from .samples import Column, Samples, nested
from .tasks import Known, RecordsError, batch_rows
from .transforming import Transform

cv2.setNumThreads(0)


def versions() -> dict[str, str]:
    return {"opencv": cv2.__version__}


class Stream:
    def __init__(self, definition: Message, _: Known) -> None:
        def load(name: str) -> custom.Function:
            return custom.load(name, definition["ops"][name], definition["python_path"])

        self._picks, self._reserved = definition["picks"], set(definition["reserved"])
        self._transform = Transform(from_wire(definition["transform"]), definition, load)

    def afterwards(self, task: Message) -> None:
        """Nothing is left to do once a part is decoded."""

    def _staged_columns(self, task: Message, known: Known) -> tuple[Samples, dict[str, Column]]:
        staged, staging = unpack(task["staged"]), known[task["staging"]]
        samples, data = Samples(task["index"], self._picks, staged["bad"]), staging.view(staged["size"])
        values = staged["lists"] | {name: Encoded(data, spans) for name, spans in staged["images"].items()}
        for name, array in layout.views(staging, staged["layout"], len(samples), slice(None)).items():
            values[name] = array.reshape(
                len(samples.records(name)), *array.shape[1 + len(samples.axes(name)) :]
            )
        return samples, {
            name: Column(
                values[name],
                samples.axes(name),
                samples.records(name),
                samples.of_field(name, task["keys"]).ravel(),
            )
            for name in staged["fields"]
        }

    def _layout_of(self, columns: dict[str, Column], samples: Samples) -> list[list]:
        arrays = []
        for name, column in columns.items():
            if isinstance(column.values, Pending):
                shape = self._transform.image_shape(column.values, samples)
                arrays.append([name, self._transform.image_dtype.str, [*column.axes, *shape]])
            elif isinstance(column.values, np.ndarray):
                arrays.append([name, column.values.dtype.str, [*column.axes, *column.values.shape[1:]]])
        return arrays

    def run(self, task: Message, known: Known) -> Message:
        samples, columns = self._staged_columns(task, known)
        columns = self._transform.run(columns, samples, task["keys"], task["max_bytes"])
        if taken := self._reserved.intersection(columns):
            raise UsageError(
                f"the sampler adds a field {min(taken)!r}; leave yours out with fields=, or rename it"
            )
        good = samples.good_rows(len(samples))
        lists = {name: nested(c.values, c.axes) for name, c in columns.items() if isinstance(c.values, list)}
        # With no good sample there is nothing to write, nor to tell the batch's shapes by.
        if not len(good) and (task["layout"] is not None or not task["last_chance"]):
            return {"layout": None, "lists": lists, "bad": samples.report()}
        own, first = (
            self._layout_of(columns, samples),
            int(samples.index[good[0] if len(good) else 0].flat[0]),
        )
        arrays, exemplar = (own, first) if task["layout"] is None else (task["layout"], task["exemplar"])
        if _without_images(own, columns) != _without_images(arrays, columns):
            raise RecordsError(
                "all samples of a batch need the same fields, types and shapes; are its images resized?",
                [(exemplar, f"has {arrays}"), (first, f"has {own}")],
            )
        for name, out in batch_rows(task, known, arrays).items():
            column = columns[name]
            flat = out.reshape(len(column.records), *out.shape[1 + len(column.axes) :])
            if isinstance(column.values, Pending):
                rendering.write(column.values, column, samples, flat, exemplar)
            else:
                flat[...] = column.values
        answer = {"fields": list(columns), "layout": arrays, "exemplar": exemplar, "lists": lists}
        return answer | {"bad": samples.report()}


def _without_images(arrays: layout.Layout, columns: dict[str, Column]) -> dict[str, object]:
    """Images of unequal size get a message of their own when they are written."""
    return {
        name: None if name in columns and isinstance(columns[name].values, Pending) else rest
        for name, *rest in arrays
    }
