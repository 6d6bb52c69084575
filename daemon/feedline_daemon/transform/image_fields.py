"""A field's encoded images, through its pipelines."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from .encoded_images import EncodedImages
from .pipeline import Pipeline
from .planned import Planned
from .planned import unequal_sizes as unequal_sizes
from .render.recording import Recording, Unfit
from .render.renderer import Destination, Renderer, write_apart, write_together
from .samples import FieldValues, RecordsError, Samples


class PlannedImages(Planned):
    """A field's images. `renderers` has one for each distinct pipeline, with the rows that it makes."""

    def __init__(
        self,
        renderers: list[tuple[Renderer, np.ndarray]],
        records: np.ndarray,
        samples: Samples,
        label: str = "",
        blank_size: Sequence[int] | None = None,
    ) -> None:
        """Bad headers are noted in `samples`, with `label` before the cause."""
        super().__init__(records, samples)
        self.renderers, self.pipeline, self._label = renderers, renderers[0][0].pipeline, label
        # That of the zeros in a batch which has no good sample.
        self.blank_size = blank_size or self.pipeline.size or (1, 1)
        self.dtype, self.size_axes = self.pipeline.dtype, (1, 2) if self.pipeline.planar else (0, 1)
        self.sizes = np.empty((len(records), 2), np.int64, order="F")
        for renderer, rows in renderers:
            self.sizes[rows if len(renderers) > 1 else slice(None)] = renderer.sizes
            for row, cause in renderer.misses.items():
                samples.misses[cause].add(int(records[rows[row]]))
        self.note_failures()

    @classmethod
    def of(
        cls,
        pipelines: Sequence[Pipeline],
        field: FieldValues[EncodedImages],
        samples: Samples,
        annotate: Callable[[np.ndarray, Recording], None] | None = None,
    ) -> Self:
        """Its values take the pipelines in turn. `annotate` gets each recording, and which rows it has."""
        images, count, renderers = field.values, len(field.records), []
        if samples.bad:
            images.spans[samples.bad_rows(count)] = 0
        for first, rows in _rows_of_each(pipelines, count):
            prepare = functools.partial(annotate, rows) if annotate else None
            try:
                renderer = Renderer.of(
                    pipelines[first],
                    images.data,
                    images.spans.take(rows, 0),
                    field.keys[rows],
                    samples,
                    prepare,
                )
            except Unfit as error:
                raise RecordsError(str(error), [(field.records[rows[error.row]], "")]) from None
            renderers.append((renderer, rows))
        return cls(renderers, field.records, samples)

    @property
    def is_finished_by_python(self) -> bool:
        return any(renderer.finished for renderer, _ in self.renderers)

    def note_failures(self) -> None:
        failed = {
            int(rows[row]): self._label + cause
            for each, rows in self.renderers
            for row, cause in each.failed.items()
        }
        self._samples.note(self._records, dict(sorted(failed.items())))

    def shape_of(self, row: int) -> tuple[int, ...]:
        return self.pipeline.row_shape(self.sizes[row].tolist())

    def row_shape(self) -> tuple[int, ...]:
        if len(good := self._good_rows()):
            return self.shape_of(good[0])
        return self.pipeline.row_shape(self.blank_size)

    def destinations(self, out: np.ndarray, exemplar: int) -> list[Destination]:
        if not len(good := self._good_rows()):
            return []
        self.check_shapes(out.shape[1:], exemplar)
        places = np.full(len(self._records), -1, np.int64)
        places[good] = good
        return [renderer.destination(out, places[rows]) for renderer, rows in self.renderers]

    def write(self, out: np.ndarray, exemplar: int) -> None:
        write_images([(self, [out])], exemplar)

    def write_each(self, outs: Sequence[np.ndarray | None]) -> None:
        bad = set(self._samples.bad_rows(len(outs)))
        write_apart(
            [
                (renderer, [None if row in bad else outs[row] for row in rows.tolist()])
                for renderer, rows in self.renderers
            ]
        )
        self.note_failures()

    def each_image(self) -> list[Any]:
        """What Python has finished is as it returned it."""
        images: list[Any] = [None] * len(self._records)
        for renderer, rows in self.renderers:
            for row, image in zip(rows.tolist(), renderer.each_image(), strict=True):
                images[row] = image
        self.note_failures()
        for row in self._samples.bad_rows(len(images)):
            images[row] = None
        return images


def _rows_of_each(pipelines: Sequence[Pipeline], count: int) -> list[tuple[int, np.ndarray]]:
    """For each distinct pipeline, its first place and its rows."""
    if len(pipelines) == 1:
        return [(0, np.arange(count))]
    firsts = [pipelines.index(pipeline) for pipeline in pipelines]
    of_rows = np.tile(firsts, count // len(pipelines))
    return [(first, np.flatnonzero(of_rows == first)) for first in sorted(set(firsts))]


def write_images(fields: Sequence[tuple[PlannedImages, Sequence[np.ndarray]]], exemplar: int) -> None:
    """Each into its arrays, which have the size of the image of the record `exemplar`.

    A field's rows run on from one array to the next. All fields are cut at the same samples.
    """
    wholes = [(each, outs) for planned, outs in fields for each in planned.destinations(outs[0], exemplar)]
    for destinations in zip(*(_in_pieces(*whole) for whole in wholes), strict=True):
        write_together(destinations)
    for planned, _ in fields:
        planned.note_failures()


def _in_pieces(whole: Destination, outs: Sequence[np.ndarray]) -> Iterator[Destination]:
    if len(outs) == 1:
        yield whole
        return
    places = whole.places
    for out in outs:
        inside = places.view(np.uint64) < len(out)  # as unsigned, a negative place is past the end
        yield Destination(whole.renderer, out, places, whole.waiting & inside)
        places = places - len(out)


def each_list(pipeline: Pipeline, field: FieldValues[list[list[bytes]]], samples: Samples) -> list[list[Any]]:
    """For a field whose values are lists of images. The images of one list share its draws."""
    lists: list[list[Any]] = [[] for _ in field.values]
    for row in samples.good_rows(len(lists)).tolist():
        if not (cells := field.values[row]):
            continue
        images, keys = EncodedImages.of_cells(cells), field.keys[row].repeat(len(cells))
        try:
            renderer = Renderer.of(pipeline, images.data, images.spans, keys, samples)
        except Unfit as error:
            raise RecordsError(str(error), [(field.records[row], "")]) from None
        lists[row] = [image for image in renderer.each_image() if image is not None]
        if renderer.failed:
            samples.note(field.records, {row: renderer.failed[min(renderer.failed)]})
    return lists
