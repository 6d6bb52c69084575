"""Layouts whose values are image files: BasicSR and LSUN, scene-text OCR, and StyleGAN2."""

import re

import msgspec

from feedline import DatasetError
from feedline_daemon.common.image_signatures import is_image

from ...values import Encoded
from ..format import UnreadableError, Values, spread
from ..options import how_to_set
from .database import Database
from .layout import DatabaseLayout

_VALUES_TO_JUDGE_BY = 64
OCR_KEY = re.compile(rb"(image|label)-(\d+)")
STYLEGAN_KEY = re.compile(rb"(\d+)-(\d+)")


class ImagesLayout(DatabaseLayout):
    def parse(self, value: bytes | memoryview) -> Values:
        return {"image": Encoded(value)}


class OcrLayout(ImagesLayout):
    def settle(self, database: Database, keys: list[bytes]) -> list[bytes]:
        images = [key for key in keys if key.startswith(b"image-") and OCR_KEY.fullmatch(key)]
        if not images:
            pictured = (key for key in spread(keys, _VALUES_TO_JUDGE_BY) if is_image(database.get(key)))
            if kinds := sorted({repr(re.sub(rb"\d+$", b"N", key[:60]))[2:-1] for key in pictured}):
                raise DatasetError(
                    f"its images are under keys such as {' and '.join(kinds[:3])}, where the ocr layout has "
                    "one image-N for each label-N; read it with the code that wrote it, and write its "
                    "records with feedline_daemon.DatasetWriter, which takes several images in each"
                )
            raise DatasetError(
                "it has no image-NNNNNNNNN keys. An OCR database of labels only leaves its images in files: "
                "pack those with `feedline pack list`"
            )
        # Any beyond its count are left over from an earlier, longer database in the same place.
        count = database.get(b"num-samples")
        images.sort(key=lambda key: int(key.removeprefix(b"image-")))
        return images[: int(count) or None] if count.isdigit() else images

    def beside(self, database: Database, key: bytes) -> Values:
        label_key = key.replace(b"image", b"label")
        if label_key not in database:
            raise UnreadableError(f"there is no {label_key.decode()}")
        try:
            return {"label": database.get(label_key).decode()}
        except UnicodeDecodeError:
            raise UnreadableError("its label is not UTF-8 text") from None


class StyleGanLayout(ImagesLayout):
    def settle(self, database: Database, keys: list[bytes]) -> list[bytes]:
        numbered = sorted((int(m[1]), int(m[2]), key) for key in keys if (m := STYLEGAN_KEY.fullmatch(key)))
        sizes = sorted({size for size, _, _ in numbered})
        if not sizes:
            raise DatasetError("it has no keys such as 256-00000, so it is not a StyleGAN2 database")
        chosen = self.options.resolution or (sizes[0] if len(sizes) == 1 else None)
        if chosen not in sizes:
            raise DatasetError(
                f"it holds each image at the resolutions {', '.join(map(str, sizes))}; choose one: "
                f"{how_to_set('resolution', sizes[-1])}"
            )
        self.options = msgspec.structs.replace(self.options, resolution=chosen)
        return [key for size, _, key in numbered if size == chosen]
