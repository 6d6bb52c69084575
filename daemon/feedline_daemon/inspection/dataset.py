"""Reading a dataset's records and sequences from Python."""

import functools
import itertools
import operator
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from feedline import BadRecordError, UsageError
from feedline.protocol.urls import as_url
from feedline_daemon.imaging import masks
from feedline_daemon.imaging.decode import BadImage, decode_image
from feedline_daemon.imaging.limits import DEFAULT_MAX_PIXELS
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.records import in_blocks
from feedline_daemon.store.schema import Field
from feedline_daemon.store.sources.options import SourceOptions
from feedline_daemon.transform import record_fit


def _position(key: Any, count: int, things: str) -> int:
    try:
        position = operator.index(key)
    except TypeError:
        hint = f"; for a field, write data[:][{key!r}]" if isinstance(key, str) else ""
        raise UsageError(f"{things} are found by number, not by {key!r}{hint}") from None
    if not -count <= position < count:
        raise IndexError(f"{position} is out of range for {count:,} {things}")
    return position % count


def _listed(column: Any) -> Any:
    """Numbers as Python's own."""
    return column.tolist() if isinstance(column, np.ndarray) and column.ndim == 1 else column


class Dataset:
    """A packed dataset or its URL, a folder of images, archives or an LMDB database, read in this process.

    `dataset[i]` and iteration give records: dicts of field name to value. A slice, or a list of indices,
    gives columns: an array for numbers and for images of one size, and otherwise a list. Images are uint8
    [height, width, 3] in RGB or, with `decode=False`, their stored bytes. Masks are ids, as uint8 or uint16.
    Only the `fields` named are read. A bad record raises BadRecordError.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        fields: Collection[str] | None = None,
        decode: bool = True,
        exif: bool = True,
        max_pixels: int = DEFAULT_MAX_PIXELS,
        layout: str | None = None,
        pixel_order: str | None = None,
        resolution: int | None = None,
        masks: str | os.PathLike[str] | None = None,
        targets: str | os.PathLike[str] | None = None,
        match: str | None = None,
        unpaired: str | None = None,
    ) -> None:
        options: dict[str, Any] = {"layout": layout, "pixel_order": pixel_order, "resolution": resolution}
        for name, given in (("masks", masks), ("targets", targets)):
            options[name] = os.fspath(given) if isinstance(given, os.PathLike) else given
        options |= {"match": match, "unpaired": unpaired}
        try:
            source_options = msgspec.convert(options, SourceOptions).with_paths(os.path.abspath)
        except msgspec.ValidationError as error:
            raise UsageError(f"cannot open {path}: {error}") from None
        self.path = as_url(path) or Path(path)
        self._store = open_store(self.path, source_options)
        described = self._store.manifest
        known = {field.name: field for field in described.fields}
        names = list(known if fields is None else [fields] if isinstance(fields, str) else fields)
        if not names or not known.keys() >= set(names):
            raise UsageError(f"fields={names} must name some of the fields of {path}: {list(known)}")
        self._fields = {name: known[name] for name in names}
        self._decoded = [field for field in self._fields.values() if decode and field.kind == "image"]
        self._decode = functools.partial(decode_image, exif=exif, max_pixels=max_pixels)
        self._schema, self._exif, self._max_pixels = described.schema, exif, max_pixels
        roles = {field.role for field in self._fields.values()}
        may_turn = "mask" in roles or (
            roles & {"boxes", "keypoints"} and self._schema.annotated_upright and not exif
        )
        # The image whose EXIF says whether annotations must be turned.
        self._annotated = self._schema.annotated_image if decode and may_turn else None
        self._reopen = functools.partial(
            Dataset,
            self.path.absolute() if isinstance(self.path, Path) else self.path,
            fields=names,
            decode=decode,
            exif=exif,
            max_pixels=max_pixels,
            **msgspec.structs.asdict(source_options),
        )
        self.fields = {name: field.describe() for name, field in self._fields.items()}
        self.roles = {name: field.role for name, field in self._fields.items() if field.role}
        self.classes, self.vocabulary = described.classes, described.vocabulary

    def __reduce__(self) -> tuple:
        return self._reopen, ()

    def __repr__(self) -> str:
        return f"<Dataset {self.path}: {len(self):,} records of {', '.join(self.fields)}>"

    def __len__(self) -> int:
        return self._store.manifest.records

    def __getitem__(self, key: Any) -> dict[str, Any]:
        if isinstance(key, slice):
            return self._columns(np.arange(*key.indices(len(self))), self._fields)
        if not np.ndim(key):
            return next(self._records(np.array([_position(key, len(self), "records")])))
        indices = np.asarray(key)
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise UsageError("index a Dataset with an integer, a slice, or a list of integers")
        for extreme in (indices.min(), indices.max()) if indices.size else ():
            _position(extreme, len(self), "records")
        return self._columns(indices.astype(np.int64) % len(self), self._fields)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return itertools.chain.from_iterable(map(self._records, in_blocks(self._store)))

    @functools.cached_property
    def sequences(self) -> "Sequences":
        """Empty where the dataset has none."""
        edges = self._store.sequence_edges()
        return Sequences(self, [] if edges is None else edges.tolist(), self._store.sequence_names())

    def _bad(self, index: int, fault: object) -> BadRecordError:
        return BadRecordError(f"{self.path}, {self._store.name_record(index)}: {fault}")

    def _pixels(self, field: Field, value: Any, index: int) -> Any:
        try:
            if field.role == "mask":
                ids = masks.decode(value, self._max_pixels)
                return ids.astype(np.uint16, copy=False) if field.name in self._schema.wide_masks else ids
            return list(map(self._decode, value)) if field.many else self._decode(value)
        except BadImage as error:
            raise self._bad(index, error) from None

    def _read(self, fields: Collection[Field], indices: np.ndarray) -> tuple[dict[str, Any], dict[int, str]]:
        """With annotations in the orientation that the image is delivered in."""
        names = [field.name for field in fields if field.role in ("mask", "boxes", "keypoints")]
        if not (names and (image := self._annotated)):
            return self._store.read(fields, indices)
        columns, faults = self._store.read(list(dict.fromkeys([*fields, image])), indices)
        for row in (row for row in range(len(indices)) if row not in faults):
            try:
                header = masks.header_of(columns[image.name][row])
                for name in names if record_fit.swaps_sides(header) else ():
                    columns[name][row] = record_fit.as_delivered(
                        self._schema, self._fields[name], columns[name][row], header, exif=self._exif
                    )
            except BadImage as error:
                faults[row] = str(error)
        return {field.name: columns[field.name] for field in fields}, faults

    def _records(self, indices: np.ndarray) -> Iterator[dict[str, Any]]:
        """Images are decoded one at a time, and a bad record raises only when it is reached."""
        columns, faults = self._read(self._fields.values(), indices)
        for row, values in enumerate(zip(*map(_listed, columns.values()), strict=True)):
            if row in faults:
                raise self._bad(int(indices[row]), faults[row])
            record = dict(zip(columns, values, strict=True))
            for field in self._decoded:
                record[field.name] = self._pixels(field, record[field.name], int(indices[row]))
            yield record

    def _columns(self, indices: np.ndarray, names: Collection[str]) -> dict[str, Any]:
        fields = [self._fields[name] for name in names]
        if not len(indices):
            return {f.name: np.zeros((0, *f.row_shape), f.dtype) if f.is_regular else [] for f in fields}
        columns, faults = self._read(fields, indices)
        if faults:
            raise self._bad(int(indices[min(faults)]), faults[min(faults)])
        for field in fields:
            if field in self._decoded:
                images = list(
                    map(functools.partial(self._pixels, field), columns[field.name], indices.tolist())
                )
                stacks = (
                    not (field.many or field.is_instances) and len({image.shape for image in images}) == 1
                )
                columns[field.name] = np.stack(images) if stacks else images
        return columns


class Sequence(Mapping[str, Any]):
    """A mapping of field name to column, each read when it is first used. `records` are its rows' indices."""

    def __init__(self, dataset: Dataset, name: str, records: range) -> None:
        self.name, self.records = name, records
        self._dataset = dataset
        self._columns: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<Sequence {self.name!r}: {len(self.records):,} rows of {', '.join(self)}>"

    def __len__(self) -> int:
        return len(self._dataset.fields)

    def __iter__(self) -> Iterator[str]:
        return iter(self._dataset.fields)

    def __contains__(self, name: object) -> bool:
        return name in self._dataset.fields

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            self._columns |= self._dataset._columns(np.arange(self.records.start, self.records.stop), [name])
        return self._columns[name]


class Sequences:
    """A dataset's sequences, by number, by slice or by name."""

    def __init__(self, dataset: Dataset, edges: list[int], names: list[str]) -> None:
        self.names = names
        self._dataset, self._edges = dataset, edges

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in reversed(list(enumerate(self.names)))}

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Sequence]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, slice):
            return [self[number] for number in range(len(self))[key]]
        number = self._numbers[key] if isinstance(key, str) else _position(key, len(self), "sequences")
        return Sequence(self._dataset, self.names[number], range(*self._edges[number : number + 2]))
