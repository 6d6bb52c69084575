"""What the seek index costs, in space and in time."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from feedline_daemon.imaging import decode, kernel
from feedline_daemon.store import manifest

_MOST_PHOTOS = 1000
_PASSES = 3


@dataclass(frozen=True)
class IndexCost:
    indexed_share: float  # of the records
    bytes_share: float  # of the JPEGs' bytes
    build_ms: float
    build_and_verify_ms: float


def _cpu_ms_an_image(action: Callable[[bytes], object], jpegs: list[bytes]) -> float:
    passes = []
    for _ in range(_PASSES):
        began = time.process_time()
        for jpeg in jpegs:
            action(jpeg)
        passes.append(time.process_time() - began)
    return 1000 * median(passes) / len(jpegs)


def measure(dataset: Path, photos: list[Path]) -> IndexCost:
    packed = manifest.load(dataset)
    jpegs = [photo.read_bytes() for photo in photos[:_MOST_PHOTOS]]
    return IndexCost(
        indexed_share=packed.indexed_images / packed.records,
        bytes_share=packed.seek_bytes / packed.field_bytes["image"],
        build_ms=_cpu_ms_an_image(kernel.build_index, jpegs),
        build_and_verify_ms=_cpu_ms_an_image(decode.check_image, jpegs),
    )
