"""The JSON's shape. Annotations stay text until their image's turn, since as objects they take gigabytes."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from feedline import DatasetError

from ..text_files import read_text

Id = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**32)]
_Number = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]

_WANTED = "a COCO JSON file"
_TEXT_OR_NOT_A_NUMBER = re.compile(rb'("[^"\\]*+(?:\\.[^"\\]*+)*+")|NaN|-?Infinity')


class Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    coco_url: str | None = None
    height: _Count | None = None
    width: _Count | None = None


class Category(msgspec.Struct):
    id: Id
    name: str | int | None = None
    keypoints: list[str | int] | None = None


class Document(msgspec.Struct):
    images: list[Image]
    annotations: list[msgspec.Raw] | None = None
    categories: list[Category] | None = None


class Runs(msgspec.Struct):
    size: tuple[_Count, _Count]
    counts: list[_Count] | str


class Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[_Number, _Number, _Number, _Number]
    segmentation: list[list[_Number]] | Runs | None = None
    keypoints: list[_Number] | None = None
    iscrowd: bool | Annotated[int, msgspec.Meta(ge=0, le=1)] | None = None


class _Identity(msgspec.Struct):
    """What can be known of an annotation that is bad."""

    id: Any = None
    image_id: Id | None = None
    caption: Any = None
    segments_info: Any = None


# Not strict, since numbers are often written as text, and whole ones as 3.0.
parse_annotation = msgspec.json.Decoder(Annotation, strict=False).decode


def identity(annotation: bytes | msgspec.Raw) -> _Identity:
    try:
        return msgspec.json.decode(annotation, type=_Identity, strict=False)
    except (ValueError, msgspec.DecodeError):
        return _Identity()


def annotation_name(place: int, annotation: bytes | msgspec.Raw) -> str:
    own = identity(annotation).id
    return f"annotations[{place}]" + ("" if own is None else f" (id {own!r})")


def load(file: Path) -> Document:
    try:
        data = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise DatasetError(f"cannot read {file}: {error.strerror}; it should be {_WANTED}") from None
    try:
        return _decode(data)
    except msgspec.ValidationError as error:
        raise DatasetError(
            f"{file} is not COCO JSON, an object with `images`, `annotations` and `categories`: {error}"
        ) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = str(error).removeprefix("JSON is malformed: ")
    place = re.search(r" \(byte (\d+)\)", cause)
    line = f", line {data.count(10, 0, int(place[1])) + 1}" if place else ""
    del data
    read_text(file, _WANTED)  # it names other encodings and other kinds of file
    raise DatasetError(f"{file}{line}: this is not valid JSON: {cause}")


def _decode(data: bytes) -> Document:
    try:
        return msgspec.json.decode(data, type=Document, strict=False)
    except msgspec.DecodeError:
        if b"NaN" not in data and b"Infinity" not in data:
            raise
    # Python's json writes these. As null, they are refused only where a number is needed.
    mended = bytearray()
    position = 0
    for found in _TEXT_OR_NOT_A_NUMBER.finditer(data):
        if not found[1]:
            mended += data[position : found.start()] + b"null"
            position = found.end()
    mended += memoryview(data)[position:]
    return msgspec.json.decode(mended, type=Document, strict=False)
