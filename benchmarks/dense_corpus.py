"""Annotated corpora that are made from the photos: objects at COCO's sizes, and large pairs."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from feedline_daemon import DatasetWriter

from . import processes
from .corpus import Corpus, fingerprint, numbered
from .derived import decode, encode, mosaic
from .workloads import PAIR_SCALE

QUALITY = 95
LONGEST_SIDE, MEAN_OBJECTS = 640, 7
PAIR_HEIGHT, PAIR_WIDTH = 1356, 2040  # as in DIV2K
_CATEGORIES, _CORNERS = 20, 24
_DISTINCT_PAIRS = 32


def prepare(data: str, photos: list[Path], records: int, work: Path, deadline: float) -> Corpus:
    """`data` is a dense workload's. An earlier run's corpus is used again."""
    corpus = Corpus(work.resolve() / f"{data}-{records}-{fingerprint(photos)}", records)
    if corpus.dataset.exists():
        return corpus
    shutil.rmtree(corpus.root, ignore_errors=True)
    corpus.source("files").mkdir(parents=True)
    if data == "objects":
        _write_objects(photos, corpus)
        command = ["pack", "coco", corpus.annotations, corpus.dataset, "--root", corpus.source("files")]
        processes.feedline(command, deadline)
    elif data == "classes":
        _write_classes(photos, corpus)
        _pack(corpus, "mask", "png")
    else:
        _write_pairs(photos, corpus)
        _pack(corpus, "target", "jpg")
    return corpus


def describe(data: str, corpus: Corpus) -> str:
    """What the records are copies of."""
    size = sum(path.stat().st_size for path in corpus.source("files").iterdir()) / corpus.records / 1000
    if data == "pairs":
        words = f"mosaics of {PAIR_WIDTH:,} × {PAIR_HEIGHT:,}, each with a copy {PAIR_SCALE} times smaller"
    else:
        words = f"the photos at {LONGEST_SIDE} pixels, with about {MEAN_OBJECTS} polygons each"
    return f"{words} (mean {size:,.0f} KB)"


def _pack(corpus: Corpus, field: str, suffix: str) -> None:
    with DatasetWriter(corpus.dataset, **{f"{field}s": [field]}) as writer:
        for record in range(corpus.records):
            files = {"image": corpus.file(record), field: corpus.companion(record, suffix)}
            writer.write(**{name: Path(file).read_bytes() for name, file in files.items()})


def _outline(random: np.random.Generator, size: np.ndarray) -> np.ndarray:
    """An uneven oval within (width, height). As in COCO, most are small and a few fill the image."""
    radii = size / 2 * np.exp(random.uniform(np.log(0.05), 0)) * random.uniform(0.6, 1, 2)
    angles = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
    offsets = radii * np.stack([np.cos(angles), np.sin(angles)], 1) * random.uniform(0.8, 1, (_CORNERS, 1))
    return (random.uniform(radii, size - radii) + offsets).round(2)


def _scenes(photos: list[Path], corpus: Corpus) -> Iterator[tuple[int, np.ndarray, list[np.ndarray]]]:
    """Writes each record's JPEG, and gives its number, its pixels and its objects' outlines.

    The objects are inverted in the photo, so one can see whether an annotation still lies on its object.
    """
    random = np.random.default_rng(0)
    for number, photo in enumerate(photos[: corpus.records]):
        image = decode(photo)
        size = np.maximum(np.array(image.shape[1::-1]) * LONGEST_SIDE // max(image.shape), 32)
        image = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_CUBIC)
        outlines = [_outline(random, size) for _ in range(random.geometric(1 / MEAN_OBJECTS))]
        covered = _painted(image, outlines) > 0
        image[covered] = ~image[covered]
        jpeg = encode(image, QUALITY)
        for record in range(number, corpus.records, len(photos)):
            Path(corpus.file(record)).write_bytes(numbered(jpeg, record))
            yield record, image, outlines


def _category(place: int) -> int:
    return 1 + place % _CATEGORIES


def _painted(image: np.ndarray, outlines: list[np.ndarray]) -> np.ndarray:
    ids = np.zeros(image.shape[:2], np.uint8)
    for place, outline in enumerate(outlines):
        cv2.fillPoly(ids, [outline.astype(np.int32)], _category(place))
    return ids


def _write_objects(photos: list[Path], corpus: Corpus) -> None:
    images: list[dict[str, Any]] = []
    objects: list[dict[str, Any]] = []
    for record, image, outlines in sorted(_scenes(photos, corpus), key=lambda scene: scene[0]):
        name, (height, width) = Path(corpus.file(record)).name, image.shape[:2]
        images.append({"id": record, "file_name": name, "height": height, "width": width})
        objects += [
            {
                "id": len(objects) + place + 1,
                "image_id": record,
                "category_id": _category(place),
                "iscrowd": 0,
                "area": cv2.contourArea(outline.astype(np.float32)),
                "bbox": [*outline.min(0), *np.ptp(outline, axis=0).round(2)],
                "segmentation": [outline.ravel().tolist()],
            }
            for place, outline in enumerate(outlines)
        ]
    categories = [{"id": number, "name": f"class {number}"} for number in range(1, _CATEGORIES + 1)]
    document = {"images": images, "annotations": objects, "categories": categories}
    corpus.annotations.write_text(json.dumps(document))


def _write_classes(photos: list[Path], corpus: Corpus) -> None:
    """A palette PNG of class ids for each photo, as in Pascal VOC."""
    palette = np.random.default_rng(0).bytes(3 * 256)
    for record, image, outlines in _scenes(photos, corpus):
        mask = Image.fromarray(_painted(image, outlines))
        mask.putpalette(palette)
        mask.save(corpus.companion(record, "png"))


def _write_pairs(photos: list[Path], corpus: Corpus) -> None:
    random, distinct = np.random.default_rng(0), min(_DISTINCT_PAIRS, len(photos))
    for number in range(distinct):
        large = mosaic(photos, PAIR_HEIGHT, PAIR_WIDTH, random)
        small = cv2.resize(large, None, fx=1 / PAIR_SCALE, fy=1 / PAIR_SCALE, interpolation=cv2.INTER_AREA)
        image, target = encode(small, QUALITY), encode(large, QUALITY)
        for record in range(number, corpus.records, distinct):
            Path(corpus.file(record)).write_bytes(numbered(image, record))
            Path(corpus.companion(record, "jpg")).write_bytes(numbered(target, record))
