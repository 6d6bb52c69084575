"""A column of encoded images, through a pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .. import rawimage
from ..imaging.pipeline import Pending, Pipeline, Unfit
from .samples import Column, Samples
from .tasks import RecordsError


@dataclass(frozen=True)
class Encoded:
    data: np.ndarray
    # For each image, the offset and length of its cell and of its seek index.
    spans: np.ndarray

    @classmethod
    def of_cells(cls, cells: Sequence[bytes]) -> Self:
        spans = np.zeros((len(cells), 4), np.int64)
        spans[:, 1] = list(map(len, cells))
        spans[:, 0] = np.cumsum(spans[:, 1]) - spans[:, 1]
        return cls(np.frombuffer(b"".join(cells) + b"\0", np.uint8), spans)

    @classmethod
    def of_pixels(cls, images: Sequence[np.ndarray | None]) -> Self:
        return cls.of_cells([b"" if image is None else rawimage.encode(image) for image in images])


def _run(pipeline: Pipeline, images: Encoded, keys: np.ndarray, records: np.ndarray) -> Pending:
    try:
        return pipeline.run(images.data, images.spans, keys)
    except Unfit as error:
        raise RecordsError(str(error), [(records[error.row], "")]) from None


def begin(pipeline: Pipeline, column: Column, samples: Samples) -> Pending:
    """Sizes are known after this, and bad headers are noted. No pixel is decoded yet."""
    column.values.spans[samples.bad_rows(len(column.records))] = 0
    pending = _run(pipeline, column.values, column.keys, column.records)
    samples.note(column.records, pending.failed)
    return pending


def write(pending: Pending, column: Column, samples: Samples, out: np.ndarray, exemplar: int) -> None:
    """Into `out`, which has the size of the image of the record `exemplar`."""
    good = samples.good_rows(len(column.records))
    if not len(good):
        return
    sizes = pending.sizes[good]
    fits = pending.row_shape(good[0]) == out.shape[1:]
    if len(others := np.flatnonzero((sizes != sizes[0]).any(axis=1))) or not fits:
        row = good[others[0] if fits else 0]
        raise RecordsError(
            "images of unequal size cannot share a batch; give them one size with a transform such as "
            "ops.Resize((224, 224)), ops.CenterCrop or ops.RandomResizedCrop, or use batch_size=1",
            [
                (exemplar, f"has the shape {out.shape[1:]}"),
                (column.records[row], f"has {pending.row_shape(row)}"),
            ],
        )
    pending.failed.update(dict.fromkeys(samples.bad_rows(len(column.records)), ""))
    pending.write(out)
    samples.note(column.records, pending.failed)


def _one(pipeline: Pipeline, image: Encoded, column: Column, row: int, samples: Samples) -> np.ndarray | None:
    pending = _run(pipeline, image, column.keys[row : row + 1], column.records[row:])
    out = np.empty((1, *pending.row_shape(0)), pipeline.dtype)
    pending.write(out)
    if pending.failed:
        samples.note(column.records, {row: pending.failed[0]})
        return None
    return out[0]


def each_image(pipeline: Pipeline, column: Column, samples: Samples) -> list[np.ndarray | None]:
    """In any sizes; None for those of bad samples."""
    images: list[np.ndarray | None] = [None] * len(column.records)
    for row in samples.good_rows(len(images)).tolist():
        image = Encoded(column.values.data, column.values.spans[row : row + 1])
        images[row] = _one(pipeline, image, column, row, samples)
    return images


def each_list(pipeline: Pipeline, column: Column, samples: Samples) -> list[list[Any]]:
    """For a field whose values are lists of images. The images of one list share its draws."""
    lists: list[list[Any]] = [[] for _ in column.values]
    for row in samples.good_rows(len(lists)).tolist():
        images = [
            _one(pipeline, Encoded.of_cells([cell]), column, row, samples) for cell in column.values[row]
        ]
        lists[row] = [image for image in images if image is not None]
    return lists
