"""A stream's whole transform: image ops in runs, the user's ops between them, and field ops last."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline import UsageError, ops
from feedline._field_ops import FieldOp
from feedline._op_wire import Op, output_size

from ..hashing import derive
from ..imaging.pipeline import Pending, Pipeline
from . import field_ops, rendering
from .custom import CustomOp, Function
from .layout import check_size
from .rendering import Encoded
from .samples import Column, Samples

_VIEW_DRAWS, _RUN_DRAWS = 1 << 32, 1 << 35


class Transform:
    """`options` has layout, color, exif, max_pixels, views, image_lists, ragged and longest."""

    def __init__(
        self, transform: Sequence[Op], options: Mapping[str, Any], load: Callable[[str], Function]
    ) -> None:
        self._options = options
        self._field_ops = [op for op in transform if isinstance(op, FieldOp)]
        self._whitenings = {
            id(op): field_ops.Whitening(op) for op in self._field_ops if isinstance(op, ops.Whiten)
        }
        self._runs: list[tuple[Pipeline, CustomOp]] = []
        decoding = {key: options[key] for key in ("exif", "max_pixels")}
        run: list[Op] = []
        ragged = {*options["ragged"], *(op.field for op in self._field_ops if not isinstance(op, ops.Whiten))}
        for op in transform:
            if isinstance(op, ops.Custom):
                custom = CustomOp(op.name, load(op.name), len(self._runs), options["views"] or 1, ragged)
                self._runs.append((Pipeline(run, layout="nhwc", color="rgb", **decoding), custom))
                run = []
            elif not isinstance(op, FieldOp):
                run.append(op)
        self._last = Pipeline(run, layout=options["layout"], color=options["color"], **decoding)
        self.image_dtype = self._last.dtype
        self.fixed_size = output_size(transform)

    def image_shape(self, pending: Pending, samples: Samples) -> tuple[int, ...]:
        """That of the first good image."""
        if len(good := samples.good_rows(len(pending.sizes))):
            return pending.row_shape(good[0])
        size, channels = self.fixed_size or (1, 1), 1 if self._options["color"] == "gray" else 3
        return (channels, *size) if self._options["layout"] == "nchw" else (*size, channels)

    def _with_views(self, column: Column) -> Column:
        if not (views := self._options["views"]):
            return column
        images = Encoded(column.values.data, column.values.spans.repeat(views, axis=0))
        keys = derive(column.keys[:, None], _VIEW_DRAWS + np.arange(views)).ravel()
        return Column(images, (*column.axes, views), column.records.repeat(views), keys)

    def run(
        self, columns: dict[str, Column], samples: Samples, keys: np.ndarray, max_bytes: int
    ) -> dict[str, Column]:
        """Where it can, it leaves an image column's values Pending, to be written straight into the batch."""
        images = {name for name, column in columns.items() if isinstance(column.values, Encoded)}
        columns = {
            name: self._with_views(column) if name in images else column for name, column in columns.items()
        }
        for number, (pipeline, custom) in enumerate(self._runs):
            for name in images:
                columns[name].values = rendering.each_image(pipeline, columns[name], samples)
            columns = custom.run(columns, images, samples, keys)
            images &= columns.keys()
            for name in images:
                column = columns[name]
                column.values, column.keys = (
                    Encoded.of_pixels(column.values),
                    derive(column.keys, _RUN_DRAWS + number),
                )
        for name in images:
            columns[name].values = rendering.begin(self._last, columns[name], samples)
        for name in self._options["image_lists"]:
            columns[name].values = rendering.each_list(self._last, columns[name], samples)
        for op in self._field_ops:
            if op.field in columns:
                columns |= self._field_op(op, columns[op.field], op.field in images, samples, max_bytes)
            elif len(samples.bad) < len(samples):
                raise UsageError(
                    f"{type(op).__name__} works on {op.field!r}, and the sample has {list(columns)}"
                )
        return columns

    def _field_op(
        self, op: FieldOp, column: Column, is_image: bool, samples: Samples, max_bytes: int
    ) -> dict[str, Column]:
        if isinstance(op, ops.Captions):
            return field_ops.captions(op, column, self._options["longest"].get(op.field), max_bytes)
        if isinstance(op, ops.FixLength):
            return field_ops.fix_length(op, column, max_bytes)
        if isinstance(pending := column.values, Pending):
            shape, good = self.image_shape(pending, samples), samples.good_rows(len(column.records))
            check_size(4 * len(column.records) * int(np.prod(shape)), max_bytes)
            pixels = np.zeros((len(column.records), *shape), self.image_dtype)
            if not len(good):
                return {op.field: replace(column, values=pixels.astype(np.float32))}
            rendering.write(pending, column, samples, pixels, column.records[good[0]])
            column = replace(column, values=pixels)
        return self._whitenings[id(op)](
            column, (self._options["layout"], self._options["color"]) if is_image else None
        )
