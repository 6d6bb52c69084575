"""An array in a file, read some rows at a time, and the field that its rows become."""

import contextlib
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline import DatasetError, UsageError
from feedline_daemon.common import raw_image
from feedline_daemon.store.schema import Field, make_field

# What numpy, zipfile and h5py raise for a file that they cannot make sense of.
_READ_ERRORS = (
    OSError,
    ValueError,
    EOFError,
    KeyError,
    RuntimeError,
    TypeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)
_CHANNELS = (1, 3)


@contextlib.contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except _READ_ERRORS as error:
        raise DatasetError(f"cannot read {what}: {getattr(error, 'strerror', None) or error}") from None


@dataclass(frozen=True)
class ArrayRows:
    """`origin` names it in messages. `read` takes a slice or increasing row numbers."""

    origin: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Any], np.ndarray]

    def __post_init__(self) -> None:
        if self.dtype.hasobject:
            raise DatasetError(
                f"{self.origin} holds objects, and nothing is unpickled; save it as numbers or as text"
            )
        if self.dtype.kind not in "biufcSU" or (
            self.is_text and len(self.shape) > 1 and self.shape[1:] != (1,)
        ):
            raise DatasetError(f"{self} is neither numbers nor one text for each row")
        if not self.shape or 0 in self.shape[1:]:
            raise DatasetError(f"{self} has no rows of values")

    def __str__(self) -> str:
        return f"{self.origin} ({self.dtype.name}{list(self.shape)})"

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def is_text(self) -> bool:
        return self.dtype.kind in "SU"

    def take(self, places: np.ndarray) -> np.ndarray:
        with reading(self.origin):
            if (np.diff(places) == 1).all():
                return self.read(slice(int(places[0]), int(places[-1]) + 1))
            increasing, back = np.unique(places, return_inverse=True)
            return self.read(increasing)[back]

    def image_axes(self) -> list[str]:
        """Each way in which it could be gray or RGB pictures."""
        if self.dtype != np.uint8 or len(self.shape) not in (3, 4):
            return []
        if len(self.shape) == 3:
            return ["nhw"]
        return [axes for axes in ("nhwc", "nchw") if self.shape[axes.index("c")] in _CHANNELS]

    def field(self, name: str) -> Field:
        if self.is_text:
            return make_field(name, "text")
        if len(self.shape) == 1 and self.dtype.kind != "c":
            return make_field(name, "float" if self.dtype.kind == "f" else "int")
        return make_field(name, "array", dtype=self.dtype, shape=self.shape[1:] or (1,))

    def column(self, field: Field, places: np.ndarray, axes: str | None = None) -> Any:
        """These rows, as the field stores them."""
        values = self.take(places)
        if field.kind == "image":
            return list(map(raw_image.encode, values.transpose(0, 2, 3, 1) if axes == "nchw" else values))
        if field.kind == "text":
            texts = values.ravel().tolist()
            return [
                text.decode(errors="surrogateescape") if isinstance(text, bytes) else text for text in texts
            ]
        if field.kind == "int" and values.dtype.kind == "u" and int(values.max()) >= 2**63:
            raise DatasetError(f"{self.origin} holds {values.max()}, which does not fit int64")
        return values.reshape(len(places), *field.row_shape)
