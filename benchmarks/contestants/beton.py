"""Writing a corpus in FFCV's format."""

import io
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ffcv.fields import IntField, RGBImageField
from ffcv.fields.rgb_image import IMAGE_MODES
from ffcv.writer import DatasetWriter
from PIL import Image

from ..corpus import Corpus

_USUAL_PAGE_BYTES = 1 << 23


def _store_jpeg(
    destination: np.ndarray, path: str, allocate: Callable[[int], tuple[int, np.ndarray]]
) -> None:
    jpeg = Path(path).read_bytes()
    destination["mode"] = IMAGE_MODES["jpg"]
    destination["width"], destination["height"] = Image.open(io.BytesIO(jpeg)).size
    destination["data_ptr"], place = allocate(len(jpeg))
    place[:] = np.frombuffer(jpeg, np.uint8)


def write(corpus: Corpus) -> None:
    field, page_bytes = RGBImageField(write_mode="raw"), _USUAL_PAGE_BYTES
    if corpus.pixels.exists():
        images = np.load(corpus.pixels)
    else:
        # FFCV would encode the pixels again. A subclass would be stored as a custom type of field.
        field.encode = _store_jpeg
        images = [corpus.file(record) for record in range(corpus.records)]
        page_bytes = max(page_bytes, 1 << max(map(os.path.getsize, images)).bit_length())
    partial = corpus.beton.with_suffix(".partial")
    writer = DatasetWriter(str(partial), {"image": field, "label": IntField()}, page_bytes, num_workers=1)
    writer.from_indexed_dataset([(image, record) for record, image in enumerate(images)])
    os.sync()  # or writing it back would slow the first trials
    partial.rename(corpus.beton)
