"""The prepared form: JSON with `images` and `ix_to_word`, beside HDF5 files of word ids and pixels."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from feedline import DatasetError, UsageError
from feedline_daemon.common import raw_image

from .captioned import Caption, CaptionedImage, locate
from .documents import ImageId, conform
from .vocabulary import UNKNOWN_WORD

_THEIR_UNKNOWN_WORD = "UNK"


class _Image(msgspec.Struct):
    split: str
    file_path: str | None = None
    id: ImageId | None = None


class _Document(msgspec.Struct):
    images: list[_Image]
    ix_to_word: dict[int, str]


def _open(file: Path) -> Any:
    try:
        import h5py
    except ImportError:
        raise UsageError("reading HDF5 needs h5py; run `pip install h5py`") from None
    if not file.is_file():
        raise DatasetError(f"{file} does not exist, or is not a file")
    try:
        return h5py.File(file, "r")
    except OSError as error:
        raise DatasetError(f"{file} cannot be read as HDF5: {error}") from None


def _integers(hdf5: Any, name: str, axes: int) -> Any:
    array = hdf5.get(name)
    if not hasattr(array, "dtype"):
        held = ", ".join(itertools.islice(hdf5, 20)) or "nothing"
        raise DatasetError(f"{hdf5.filename} has no array {name!r}; it has {held}")
    if array.dtype.kind not in "iu" or array.ndim != axes:
        raise DatasetError(
            f"{hdf5.filename}: {name!r} is {array.dtype} of shape {array.shape}, "
            f"and must be {axes}-dimensional integers"
        )
    return array


def _read(array: Any, selection: Any = ()) -> np.ndarray:
    try:
        return array[selection]
    except OSError as error:
        raise DatasetError(f"{array.file.filename}: {array.name} cannot be read: {error}") from None


def _one_for_each_image(array: Any, count: int) -> Any:
    if len(array) != count:
        raise DatasetError(
            f"{array.file.filename}: {array.name} has {len(array):,} rows, and the JSON lists {count:,} "
            "images; use files that were prepared together"
        )
    return array


def _read_captions(file: Path, words: dict[int, str], count: int) -> list[list[Caption]]:
    with _open(file) as hdf5:
        labels = _read(_integers(hdf5, "labels", 2))
        starts, ends = (
            _read(_one_for_each_image(_integers(hdf5, name, 1), count)).tolist()
            for name in ("label_start_ix", "label_end_ix")
        )

    def caption(row: int) -> Caption:
        try:
            spelled = [words[number] for number in itertools.takewhile(bool, labels[row].tolist())]
        except KeyError as error:
            raise DatasetError(
                f"{file}: labels[{row}] holds the word id {error}, which ix_to_word does not have; "
                "use files that were prepared together"
            ) from None
        return Caption(" ".join(spelled), spelled)

    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if not 1 <= start <= end + 1 <= len(labels) + 1:
            raise DatasetError(
                f"{file}: label_start_ix[{place}] and label_end_ix[{place}] are {start} and {end}; they "
                f"must count the {len(labels):,} rows of labels from 1, with both ends included"
            )
    return [list(map(caption, range(start - 1, end))) for start, end in zip(starts, ends, strict=True)]


def _cell_reader(hdf5: Any, count: int) -> Callable[[int], bytes]:
    pixels = _one_for_each_image(_integers(hdf5, "images", 4), count)
    channels_first = pixels.shape[1] in (1, 3)
    if pixels.dtype != np.uint8 or not (channels_first or pixels.shape[3] in (1, 3)):
        raise DatasetError(
            f"{hdf5.filename}: 'images' is {pixels.dtype} of shape {pixels.shape}, and must be uint8 "
            "[images, 3, height, width] or [images, height, width, 3]"
        )

    def read_cell(place: int) -> bytes:
        image = _read(pixels, place)
        return raw_image.encode(image.transpose(1, 2, 0) if channels_first else image)

    return read_cell


def read_prepared(
    file: Path, document: Any, root: Path, labels_file: Path | None, images_file: Path | None
) -> list[CaptionedImage]:
    prepared = conform(file, document, _Document, "prepared JSON")
    count = len(prepared.images)
    labels_file = labels_file or images_file
    if labels_file is None:
        raise UsageError(f"{file} is in the prepared form; name the HDF5 file of its captions with --labels")
    words = {
        number: UNKNOWN_WORD if word == _THEIR_UNKNOWN_WORD else word
        for number, word in prepared.ix_to_word.items()
    }
    captions = _read_captions(labels_file, words, count)
    # It stays open for as long as the reader lives: the pixels do not fit in memory.
    hdf5 = _open(images_file or labels_file)
    read_cell = _cell_reader(hdf5, count) if images_file or "images" in hdf5 else None

    images = []
    for place, image in enumerate(prepared.images):
        origin = f"{file}, images[{place}]" + (f" ({image.file_path})" if image.file_path else "")
        if not read_cell and not image.file_path:
            raise UsageError(f"{origin} has no file_path; name the HDF5 file of the pixels with --images")
        path, found = locate(root, image.file_path or "")
        images.append(
            CaptionedImage(
                origin,
                place if image.id is None else image.id,
                path,
                image.split.strip(),
                captions[place],
                functools.partial(read_cell, place) if read_cell else found,
            )
        )
    return images
