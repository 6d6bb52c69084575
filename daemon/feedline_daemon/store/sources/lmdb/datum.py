"""Caffe's Datum, as Caffe, DIGITS and Dragon write it."""

import contextlib
import re
from typing import Any

import msgspec
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from feedline import DatasetError
from feedline_daemon.common import raw_image
from feedline_daemon.common.image_signatures import is_image

from ...values import Encoded
from ..format import UnreadableError, Values, spread
from ..options import how_to_set
from .database import Database
from .layout import DatabaseLayout

_CONVERT_IMAGESET_KEY = re.compile(rb"\d{8,}_")
_VALUES_TO_SEEK_LABELS_IN = 256


def _datum_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="datum.proto")
    message = file.message_type.add(name="Datum")
    members = [(name, kinds.TYPE_INT32) for name in ("channels", "height", "width")]
    members += [("data", kinds.TYPE_BYTES), ("label", kinds.TYPE_INT32), ("float_data", kinds.TYPE_FLOAT)]
    members += [("encoded", kinds.TYPE_BOOL), ("labels", kinds.TYPE_INT32)]
    for number, (name, kind) in enumerate(members, 1):
        label = kinds.LABEL_REPEATED if name in ("float_data", "labels") else kinds.LABEL_OPTIONAL
        message.field.add(name=name, number=number, type=kind, label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Datum"))


_Datum = _datum_class()


def is_datum(value: bytes) -> bool:
    try:
        datum = _Datum.FromString(value)
    except DecodeError:
        return False
    return bool(datum.float_data or datum.data)


class DatumLayout(DatabaseLayout):
    # Where other records have labels, a Datum without one has protobuf's default.
    _absent_label: list[int] | int | None = None

    def settle(self, database: Database, keys: list[bytes]) -> list[bytes]:
        for key in spread(keys, _VALUES_TO_SEEK_LABELS_IN):
            with contextlib.suppress(DecodeError):
                datum = _Datum.FromString(database.get(key))
                if datum.labels:
                    self._absent_label = []
                elif datum.HasField("label") and self._absent_label is None:
                    self._absent_label = 0
        if self.options.pixel_order is None:
            if self.options.layout == "dragon":
                self.options = msgspec.structs.replace(self.options, pixel_order="hwc-bgr")
            elif _CONVERT_IMAGESET_KEY.match(keys[0]):
                self.options = msgspec.structs.replace(self.options, pixel_order="chw-bgr")
        return super().settle(database, keys)

    def parse(self, value: bytes | memoryview) -> Values:
        try:
            datum = _Datum.FromString(value)
        except DecodeError:
            raise UnreadableError("it is not a Caffe Datum") from None
        values: Values = {"image": self._content(datum)}
        if datum.labels:
            values["label"] = list(datum.labels)
        elif datum.HasField("label"):
            values["label"] = datum.label
        elif self._absent_label is not None:
            values["label"] = self._absent_label
        return values

    def _content(self, datum: Any) -> Encoded | np.ndarray:
        data, shape = datum.data, (datum.channels, datum.height, datum.width)
        count = shape[0] * shape[1] * shape[2] if min(shape) > 0 else 0
        if data and (datum.encoded or (len(data) != count and is_image(data))):
            return Encoded(data)
        if data and len(data) == count:
            return self._raw(np.frombuffer(data, np.uint8), *shape)
        if datum.float_data and count in (0, len(datum.float_data)):
            return np.array(datum.float_data, np.float32).reshape(shape if count else -1)
        raise UnreadableError(
            f"its Datum says {list(shape)} and holds {len(data) or len(datum.float_data)} values"
        )

    def _raw(self, data: np.ndarray, channels: int, height: int, width: int) -> Encoded | np.ndarray:
        order = self.options.pixel_order or ("hwc-rgb" if channels == 1 else None)
        if order is None:
            raise DatasetError(
                "its raw pixels could be in any order, and its keys do not tell which. Set pixel_order to "
                "chw-bgr (Caffe's convert_imageset), chw-rgb (Caffe's CIFAR converter), hwc-bgr (Dragon) or "
                f"hwc-rgb: {how_to_set('pixel_order', 'chw-rgb')}. "
                "`feedline inspect --preview` shows the result"
            )
        planar = order.startswith("chw")
        pixels = (
            data.reshape(channels, height, width).transpose(1, 2, 0)
            if planar
            else data.reshape(height, width, -1)
        )
        if channels not in (1, 3):
            return pixels.transpose(2, 0, 1)
        sources = [pixels[:, :, channel] for channel in range(channels)]
        # Channel by channel, which is several times quicker than numpy's copy of a transposed view.
        return Encoded(
            raw_image.encode(np.stack(sources[::-1] if order.endswith("bgr") else sources, axis=2))
        )
