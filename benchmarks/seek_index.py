"""What the seek index costs, in space and in time."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from feedline_daemon.imaging.decode import check_image
from feedline_daemon.imaging.limits import DEFAULT_MAX_PIXELS
from feedline_daemon.imaging.seek_index import stored_indexes
from feedline_daemon.store import manifest

_MOST_PHOTOS = 1000
_PASSES = 3
_PART = 32


@dataclass(frozen=True)
class IndexCost:
    indexed_share: float  # of the records
    bytes_share: float  # of the JPEGs' bytes
    build_ms: float  # as a decoder does on a first read
    packing_ms: float  # one at a time, with a whole decode for those that get none


def _cpu_ms_an_image(action: Callable[[list[bytes]], object], jpegs: list[bytes]) -> float:
    passes = []
    for _ in range(_PASSES):
        began = time.process_time()
        for start in range(0, len(jpegs), _PART):
            action(jpegs[start : start + _PART])
        passes.append(time.process_time() - began)
    return 1000 * median(passes) / len(jpegs)


def measure(dataset: Path, photos: list[Path]) -> IndexCost:
    packed = manifest.load(dataset)
    jpegs = [photo.read_bytes() for photo in photos[:_MOST_PHOTOS]]
    return IndexCost(
        indexed_share=packed.indexed_images / packed.records,
        bytes_share=packed.seek_bytes / packed.field_bytes["image"],
        build_ms=_cpu_ms_an_image(lambda part: stored_indexes(part, DEFAULT_MAX_PIXELS), jpegs),
        packing_ms=_cpu_ms_an_image(lambda part: list(map(check_image, part)), jpegs),
    )
