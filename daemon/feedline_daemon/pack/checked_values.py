"""A caller's values on their way into a DatasetWriter: each is kept, refused with a remedy, or warned of."""

import contextlib
import logging
import numbers
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from feedline import BadRecordError, UsageError
from feedline_daemon.common.image_signatures import is_image
from feedline_daemon.imaging.decode import BadImage, check_image
from feedline_daemon.store.schema import Field
from feedline_daemon.store.values import Misfit, is_rounded

from .conversion import Converter, as_column
from .pillow_files import is_pillow, unchanged_file, was_compressed
from .remedies import remedy

_log = logging.getLogger("feedline")


def names_in_order(argument: str, names: Any) -> list[str] | None:
    """For `classes` or `vocabulary`: a list, or a mapping between names and the numbers from 0."""
    if isinstance(names, str):
        raise UsageError(f"{argument} is a list of names, not one text")
    if isinstance(names, Mapping):
        for by_number in (
            {int(n): name for name, n in names.items() if isinstance(n, numbers.Integral)},
            names,
        ):
            if by_number.keys() == set(range(len(names))):
                return [str(by_number[number]) for number in range(len(names))]
        _log.warning("%s= is numbered in the order of its keys, and its values are ignored", argument)
    return None if names is None else list(map(str, names))


@contextlib.contextmanager
def blaming(record: int, name: str) -> Iterator[None]:
    where = f"record {record}, field {name!r}"
    try:
        yield
    except BadImage as error:
        raise BadRecordError(f"{where}: {error}") from None
    except Misfit as error:
        raise UsageError(f"{where}: {error}; {remedy(name, error)}") from None
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None
    except (TypeError, RuntimeError) as error:
        raise UsageError(f"{where}: {error}; for a tensor, write value.detach().cpu().float()") from error


class CheckedValues:
    """Its methods take the record's number and the field's name, and the field if it is known."""

    def __init__(
        self, images: Collection[str], ragged: Collection[str], classes: int, max_pixels: int
    ) -> None:
        self._converter = Converter(images, ragged)
        self._images = {images} if isinstance(images, str) else set(images)
        self._classes, self._max_pixels = classes, max_pixels
        self._warned: set[tuple[str, str]] = set()

    def value(self, record: int, name: str, field: Field | None, value: Any) -> tuple[Field, Any, bytes]:
        """The field, the value to store, and its seek index."""
        seek_index = b""
        with blaming(record, name):
            if value is None or isinstance(value, Mapping):
                raise Misfit(f"{'None' if value is None else 'a dict'} cannot be stored", field, value)
            if field.kind == "image" if field else name in self._images:
                value = self._with_files(record, name, value)
            elif is_pillow(value) and value.mode == "P":
                self._warn(
                    record,
                    name,
                    "a palette image is stored as its colours; for its class numbers, "
                    "write np.asarray(image)",
                )
            field, stored = self._converter.value(name, field, value)
            if field.kind == "image":
                for image in stored if field.many else [stored]:
                    seek_index = self._check_image(name, image)
            elif field.kind == "text":
                field.encode(stored)  # half a character must be refused before anything is stored
        self._check_numbers(record, field, stored)
        return field, stored, seek_index

    def column(self, record: int, name: str, values: Any) -> list[Any] | np.ndarray:
        with blaming(record, name):
            column = as_column(values)
        # Joining numbers into one array of floats rounds large integers.
        joined = values if isinstance(values, list | tuple) and getattr(column, "dtype", None) == "f8" else ()
        is_changed = any(isinstance(each, int | np.integer) and float(each) != int(each) for each in joined)
        return list(values) if is_changed else column

    def in_bulk(self, record: int, name: str, field: Field | None, column: Any) -> tuple[Field, Any] | None:
        with blaming(record, name):
            bulk = self._converter.in_bulk(name, field, column)
        if bulk:
            self._check_numbers(record, *bulk)
        return bulk

    def _with_files(self, record: int, name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._with_files(record, name, item) for item in value]
        if not is_pillow(value) or not was_compressed(value):
            return value
        if data := unchanged_file(value, self._max_pixels):
            return data
        self._warn(
            record,
            name,
            "a Pillow image is stored as raw pixels, several times the size of the JPEG or "
            "other file that it came from; to keep it small, write the file's bytes",
        )
        return value

    def _check_image(self, name: str, image: bytes) -> bytes:
        try:
            return check_image(image, max_pixels=self._max_pixels)
        except BadImage as error:
            if name in self._images or is_image(image):
                raise
            raise BadImage(
                f"{error}; bytes are an image file, so write others as np.frombuffer(value, np.uint8), "
                f"with ragged=[{name!r}]"
            ) from None

    def _check_numbers(self, record: int, field: Field, stored: Any) -> None:
        if field.dtype is None:
            return
        if any(is_rounded(item, field.dtype) for item in (stored if field.many else [stored])):
            self._warn(
                record,
                field.name,
                f"values are rounded to {np.dtype(field.dtype).name}, which the "
                "first record had; to keep them, give it a type that holds them all",
            )
        if self._classes and field.name == "label" and field.kind == "int":
            largest = stored if type(stored) is int else np.max(stored, initial=0)
            if largest >= self._classes:
                self._warn(
                    record, field.name, f"a label is past the {self._classes:,} classes, which count from 0"
                )

    def _warn(self, record: int, name: str, text: str) -> None:
        if (name, text) not in self._warned:
            self._warned.add((name, text))
            _log.warning("DatasetWriter, field %r from record %d on: %s", name, record, text)
