"""Corpora that are made from the photos: re-encoded JPEGs, mosaics, mixed formats, and tiny raw images."""

import io
import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin

from feedline_daemon import DatasetWriter

from . import BenchmarkError
from .corpus import Corpus, fingerprint

QUALITY, LONGEST_SIDE = 90, 512
LARGE_HEIGHT, LARGE_WIDTH = 3000, 4000
_DISTINCT_LARGE = 8
_WEB_KINDS = ["original"] * 17 + ["progressive"] * 2 + ["png"]
_LEAST_WEB_PHOTOS = 1000  # so that the PNGs, which cost the most, are a fair sample of the photos


def decode(photo: Path) -> np.ndarray:
    image = cv2.imread(str(photo), cv2.IMREAD_COLOR_BGR | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise BenchmarkError(f"{photo} cannot be decoded")
    return image


def encode(image: np.ndarray, quality: int) -> bytes:
    sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420]
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality, *sampling])[1].tobytes()


def _reencode(image: np.ndarray) -> bytes:
    height, width = image.shape[:2]
    if (longest := max(height, width)) > LONGEST_SIDE:
        size = [max(1, side * LONGEST_SIDE // longest) for side in (width, height)]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return encode(image, QUALITY)


def _kept(folder: Path, images: Iterable[bytes]) -> list[Path]:
    """The images as files in `folder`. They are not made if an earlier run left them there."""
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(images):
            (partial / f"{number:08d}").write_bytes(image)
        partial.rename(folder)
    return sorted(folder.iterdir())


def reencoded_photos(photos: list[Path], work: Path) -> list[Path]:
    """The photos as FFCV's writer would store them."""
    return _kept(work / f"reencoded-{fingerprint(photos)}", (_reencode(decode(photo)) for photo in photos))


def mosaic(photos: list[Path], height: int, width: int, random: np.random.Generator) -> np.ndarray:
    """Photos side by side. An enlarged one would be smooth, and so quicker to decode than a real one."""
    canvas, top = np.zeros((height, width, 3), np.uint8), 0
    while top < height:
        left, down = 0, height - top
        while left < width:
            photo = decode(photos[random.integers(len(photos))])[:down, : width - left]
            down, across = photo.shape[:2]
            canvas[top : top + down, left : left + across] = photo
            left += across
        top += down
    return canvas


def large_photos(photos: list[Path], work: Path) -> list[Path]:
    """Mosaics that are sized and encoded as a phone's photos are."""
    random = np.random.default_rng(0)
    mosaics = (mosaic(photos, LARGE_HEIGHT, LARGE_WIDTH, random) for _ in range(_DISTINCT_LARGE))
    return _kept(work / f"large-{fingerprint(photos)}", (encode(each, QUALITY) for each in mosaics))


def _as_kind(photo: Path, kind: str) -> bytes:
    if kind == "original":
        return photo.read_bytes()
    if kind == "png":
        Image.fromarray(decode(photo)[..., ::-1]).save(file := io.BytesIO(), "PNG")
    else:
        with Image.open(photo) as image:
            same = {"qtables": image.quantization, "subsampling": JpegImagePlugin.get_sampling(image)}
            image.save(file := io.BytesIO(), "JPEG", progressive=True, **same)
    return file.getvalue()


def web_photos(photos: list[Path], records: int, work: Path) -> list[Path]:
    """The photos in turn, with the kinds of _WEB_KINDS at random places in each run of as many."""
    count = min(records, max(len(photos), _LEAST_WEB_PHOTOS))
    runs = np.tile(_WEB_KINDS, (-(-count // len(_WEB_KINDS)), 1))
    kinds = np.random.default_rng(0).permuted(runs, axis=1).ravel()[:count]
    return _kept(work / f"web-{count}-{fingerprint(photos)}", map(_as_kind, itertools.cycle(photos), kinds))


def prepare_pixels(photos: list[Path], records: int, side: int, work: Path) -> Corpus:
    """Shrink the photos to RGB squares, and repeat them to `records`, as one array and as a dataset."""
    corpus = Corpus(work.resolve() / f"pixels-{side}-{records}-{fingerprint(photos)}", records)
    if not corpus.dataset.exists():
        shutil.rmtree(corpus.root, ignore_errors=True)
        corpus.root.mkdir(parents=True)
        small = [cv2.resize(decode(photo), (side, side), interpolation=cv2.INTER_AREA) for photo in photos]
        pixels = np.stack(small)[..., ::-1].copy()[np.arange(records) % len(photos)]
        np.save(corpus.pixels, pixels)
        with DatasetWriter(corpus.dataset) as writer:
            for record, image in enumerate(pixels):
                writer.write(image=image, label=record)
    return corpus
