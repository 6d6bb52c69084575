"""Corpora that are made from the photos: re-encoded JPEGs, and tiny raw images."""

import shutil
from pathlib import Path

import cv2
import numpy as np

from feedline_daemon import DatasetWriter

from . import BenchmarkError
from .corpus import Corpus, fingerprint

QUALITY, LONGEST_SIDE = 90, 512


def _decode(photo: Path) -> np.ndarray:
    image = cv2.imread(str(photo), cv2.IMREAD_COLOR_BGR | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise BenchmarkError(f"{photo} cannot be decoded")
    return image


def _reencode(image: np.ndarray) -> bytes:
    height, width = image.shape[:2]
    if (longest := max(height, width)) > LONGEST_SIDE:
        size = [max(1, side * LONGEST_SIDE // longest) for side in (width, height)]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420]
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, QUALITY, *sampling])[1].tobytes()


def reencoded_photos(photos: list[Path], work: Path) -> list[Path]:
    """The photos as FFCV's writer would store them, in files under `work`."""
    folder = work / f"reencoded-{fingerprint(photos)}"
    names = [f"{number:08d}.jpg" for number in range(len(photos))]
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        for photo, name in zip(photos, names, strict=True):
            (partial / name).write_bytes(_reencode(_decode(photo)))
        partial.rename(folder)
    return [folder / name for name in names]


def prepare_pixels(photos: list[Path], records: int, side: int, work: Path) -> Corpus:
    """Shrink the photos to RGB squares, and repeat them to `records`, as one array and as a dataset."""
    corpus = Corpus(work.resolve() / f"pixels-{side}-{records}-{fingerprint(photos)}", records)
    if not corpus.dataset.exists():
        shutil.rmtree(corpus.root, ignore_errors=True)
        corpus.root.mkdir(parents=True)
        small = [cv2.resize(_decode(photo), (side, side), interpolation=cv2.INTER_AREA) for photo in photos]
        pixels = np.stack(small)[..., ::-1].copy()[np.arange(records) % len(photos)]
        np.save(corpus.pixels, pixels)
        with DatasetWriter(corpus.dataset) as writer:
            for record, image in enumerate(pixels):
                writer.write(image=image, label=record)
    return corpus
