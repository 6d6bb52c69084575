"""The fields that follow an image: from a part's fields into its recordings, and out again as results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline_daemon.imaging.header import BadImage
from feedline_daemon.store.schema import Field

from .encoded_images import EncodedImages
from .image_fields import PlannedImages
from .pipeline import Pipeline
from .planned import Planned
from .render.annotations import Annotations
from .render.moved_masks import MovedMasks
from .render.recording import Recording, Unfit
from .roles import Roles
from .samples import FieldValues, RecordsError, Samples

# Where a row's mask is, and which of its instances are left, unless all are.
_MaskRow = tuple[MovedMasks, int, np.ndarray | None]


class PlannedMasks(Planned):
    """A row of a bad sample has None, and `blank_size`."""

    def __init__(
        self,
        field: Field,
        rows: Sequence[_MaskRow | None],
        records: np.ndarray,
        samples: Samples,
        *,
        is_wide: bool,
        blank_size: Sequence[int] = (1, 1),
    ) -> None:
        super().__init__(records, samples)
        self._blank_size = tuple(blank_size)
        self._name, self._rows, self.is_ragged = field.name, rows, field.is_instances
        self.size_axes = (1, 2) if self.is_ragged else (0, 1)
        self.sizes = np.array([each[0].sizes[each[1]] if each else (1, 1) for each in rows])
        is_wide = is_wide or any(each[0].infos[each[1]].dtype == np.uint16 for each in rows if each)
        self.dtype = np.dtype(np.uint16 if is_wide else np.uint8)

    def shape_of(self, row: int) -> tuple[int, ...]:
        if (found := self._rows[row]) is None:
            return (0, *self._blank_size) if self.is_ragged else self._blank_size
        masks, place, planes = found
        return masks.shape_of(place, planes)

    def write_each(self, outs: Sequence[np.ndarray | None]) -> None:
        for row in self._good_rows().tolist():
            if (found := self._rows[row]) and (out := outs[row]) is not None:
                masks, place, planes = found
                try:
                    masks.write(place, planes, out)
                except BadImage as error:
                    self._samples.note(self._records, {row: f"{self._name!r}: {error}"})


def unmoved_masks(
    roles: Roles, field: Field, given: FieldValues, samples: Samples, max_pixels: int
) -> PlannedMasks:
    """For a stream that leaves their image out."""
    masks = MovedMasks(given.values.cells(), max_pixels)
    samples.note(given.records, {row: f"{field.name!r}: {cause}" for row, cause in masks.failed.items()})
    rows = [(masks, row, None) if row in masks.infos else None for row in range(len(given.records))]
    return PlannedMasks(field, rows, given.records, samples, is_wide=field.name in roles.schema.wide_masks)


class AnnotatedImages:
    """An image field through its pipelines, with those of `fields` that follow it, once for each view."""

    def __init__(
        self,
        roles: Roles,
        pipelines: Sequence[Pipeline],
        image: FieldValues[EncodedImages],
        fields: dict[str, FieldValues],
        samples: Samples,
    ) -> None:
        self._roles, self._image, self._samples = roles, image, samples
        self._given = {field.name: fields[field.name] for field in roles.fields if field.name in fields}
        self._parts: list[tuple[Annotations, np.ndarray]] = []
        self.images = PlannedImages.of(pipelines, image, samples, self._annotate if self._given else None)

    def _annotate(self, rows: np.ndarray, images: Recording) -> None:
        values: dict[str, Any] = {}
        for name, field in self._given.items():
            own = rows // (len(self._image.records) // len(field.records))
            if isinstance(field.values, EncodedImages):
                values[name] = field.values.take(own)
                values[name].spans[list(images.stored.failed)] = 0
            else:
                values[name] = [field.values[row] for row in own.tolist()]
        images.annotations = Annotations(self._roles, values, images)
        self._parts.append((images.annotations, rows))

    def followers(self) -> dict[str, FieldValues]:
        """Masks and targets are Planned, and the others are lists."""
        made: dict[str, Any] = {}
        for field in self._parts[0][0].fields if self._parts else ():
            if field.role == "mask":
                made[field.name] = self._masks(field)
            elif field.role == "target":
                renderers = [(each.target_renderer(field.name), rows) for each, rows in self._parts]
                made[field.name] = PlannedImages(
                    renderers, self._image.records, self._samples, f"{field.name!r}: ", self.images.blank_size
                )
            else:
                made[field.name] = self._plain(field.name)
        return {name: self._image.holding(values) for name, values in made.items()}

    def _masks(self, field: Field) -> PlannedMasks:
        name, records = field.name, self._image.records
        found: list[_MaskRow | None] = [None] * len(records)
        bad = set(self._samples.bad_rows(len(records)))
        for annotations, rows in self._parts:
            for place, row in enumerate(rows.tolist()):
                if row not in bad:
                    found[row] = annotations.masks[name], place, annotations.planes(name, place)
        is_wide, size = name in self._roles.schema.wide_masks, self.images.blank_size
        return PlannedMasks(field, found, records, self._samples, is_wide=is_wide, blank_size=size)

    def _plain(self, name: str) -> list[Any]:
        values: list[Any] = [None] * len(self._image.records)
        for annotations, rows in self._parts:
            try:
                for row, value in zip(rows.tolist(), annotations.plain_values(name), strict=True):
                    values[row] = value
            except Unfit as error:
                raise RecordsError(str(error), [(self._image.records[rows[error.row]], "")]) from None
        for row in self._samples.bad_rows(len(values)):
            values[row] = values[row][:0]
        return values
