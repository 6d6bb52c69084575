"""Which layout a database has, or why it has none that can be served."""

import contextlib
import re
from collections import Counter

import msgspec

from feedline import DatasetError
from feedline_daemon.common.image_signatures import is_image

from ..format import UnreadableError, spread
from ..options import LAYOUTS, LayoutName, SourceOptions, how_to_set
from .database import Database
from .datum import DatumLayout, is_datum
from .image_files import OCR_KEY, STYLEGAN_KEY, ImagesLayout, OcrLayout, StyleGanLayout
from .layout import DatabaseLayout
from .serialized import SerializedLayout, unpack_msgpack

_CLASSES: dict[str, type[DatabaseLayout]] = {
    "caffe": DatumLayout,
    "dragon": DatumLayout,
    "ocr": OcrLayout,
    "images": ImagesLayout,
    "stylegan2": StyleGanLayout,
    "pickle": SerializedLayout,
    "msgpack": SerializedLayout,
}
_METADATA_KEY = re.compile(rb"__\w+__|size|zfill|length|total|count|num[-_]?samples|nSamples")
_PICKLE = re.compile(rb"\x80[\x02-\x05]|[(c\]}].*\.\Z", re.DOTALL)
# LMDB's own record of a tree: flags, a depth, four counts and a root.
_NAMED_DATABASE = re.compile(rb"\0{4}.\0[\0-\x20]\0(.{5}\0{3}){4}(.{5}\0{3}|\xff{8})", re.DOTALL)
_VALUES_TO_JUDGE_BY = 9
_MAX_STRAYS = 16
_CONVERT = "read it with the code that wrote it, and write its records with feedline_daemon.DatasetWriter"


def layout_for(options: SourceOptions) -> DatabaseLayout:
    assert options.layout is not None
    return _CLASSES[options.layout](options)


def _kind_of(value: bytes) -> LayoutName | None:
    if is_image(value):
        return "images"
    if _PICKLE.match(value):
        return "pickle"
    with contextlib.suppress(UnreadableError):
        if isinstance(unpack_msgpack(value), list | dict):
            return "msgpack"
    return "caffe" if not value.startswith(b"\x0a") and is_datum(value) else None


def _recognise(database: Database, keys: list[bytes]) -> LayoutName:
    sample = spread(keys, _VALUES_TO_JUDGE_BY)
    if any(map(OCR_KEY.fullmatch, sample)) and (
        b"num-samples" in database or any(k.startswith(b"label-") for k in keys)
    ):
        return "ocr"
    kinds = Counter(kind for key in sample if (kind := _kind_of(database.get(key))))
    if not kinds:
        raise DatasetError(_why_unknown(database, keys[0]))
    kind = kinds.most_common(1)[0][0]
    if kind == "images" and b"length" in database and all(map(STYLEGAN_KEY.fullmatch, sample)):
        return "stylegan2"
    return "dragon" if kind == "caffe" and b"size" in database and b"zfill" in database else kind


def _why_unknown(database: Database, key: bytes) -> str:
    value = database.get(key)
    if all(_NAMED_DATABASE.fullmatch(database.get(name)) for name in database.keys[:_MAX_STRAYS]):
        names = ", ".join(repr(name[:60])[1:] for name in database.keys[:_MAX_STRAYS])
        return f"it holds named databases ({names}), and only an LMDB's main one is served; {_CONVERT}"
    if value.startswith(b"\x93NUMPY"):
        return f"its values are .npy files, which are not served in place; {_CONVERT}"
    if re.match(rb"\x0a.+[\x00-\x08\x10-\x1f]", value, re.DOTALL):
        return f"it holds SSD AnnotatedDatum or Caffe2 TensorProtos, which are not supported; {_CONVERT}"
    is_listed = b"__keys__" in database or b"__len__" in database
    if value.startswith((b"\xff" * 4, b"ARROW")) or (is_listed and value[1:4] == bytes(3)):
        return f"its records look like blobs of pyarrow's serializer, which pyarrow has removed; {_CONVERT}"
    return (
        f"its layout is not known: the key {key[:60]!r} holds {value[:24]!r}. If it is one of "
        f"{', '.join(LAYOUTS)}, say so: {how_to_set('layout', 'caffe')}. Otherwise {_CONVERT}"
    )


def _without_strays(database: Database, layout: DatabaseLayout, keys: list[bytes]) -> list[bytes]:
    """Among numbered keys, a few words are metadata whatever they are called, unless they hold an image."""
    words = [key for key in keys if not key[:1].isdigit()]
    if len(words) > min(_MAX_STRAYS, len(keys) // 2):
        return keys

    def holds_image(value: bytes) -> bool:
        if isinstance(layout, SerializedLayout):
            with contextlib.suppress(UnreadableError):
                return "image" in layout.parse(value)
        return is_image(value) or is_datum(value)

    strays = {key for key in words if not holds_image(database.get(key))}
    return [key for key in keys if key not in strays]


def recognise(database: Database, options: SourceOptions) -> tuple[DatabaseLayout, list[bytes]]:
    """The layout, with all its options settled, and the samples' keys in order."""
    keys = [key for key in database.keys if not _METADATA_KEY.fullmatch(key) or is_image(database.get(key))]
    if not keys:
        held = (
            f"only metadata ({', '.join(key.decode() for key in database.keys)})"
            if database.keys
            else "nothing"
        )
        raise DatasetError(f"it is empty: it has no samples, and holds {held}; write or copy it again")
    layout = layout_for(msgspec.structs.replace(options, layout=options.layout or _recognise(database, keys)))
    if options.resolution and not isinstance(layout, StyleGanLayout):
        raise DatasetError(f"its layout is {layout.options.layout}, and resolution is for stylegan2 alone")
    return layout, layout.settle(database, _without_strays(database, layout, keys))
