"""Compare the kernel with OpenCV on crafted and mutated images, for SECONDS from SEED. A finding fails."""

import io
import sys
import time
from collections import Counter

import numpy as np
from PIL import Image

from feedline_daemon.imaging import kernel, png
from feedline_daemon.imaging.decode import decode_image
from feedline_daemon.imaging.header import BadImage, read_header
from feedline_daemon.imaging.seek_index import stored_indexes
from imaging.kernel.crafted import around_the_bound
from imaging.kernel.jpegs import opencv_decode, random_box
from imaging.kernel.mutants import mutants
from imaging.kernel.pngs import png_mutants
from imaging.kernel.scans import scan_mutants

MAX_PIXELS = 1 << 20
FILES = 20


def check(jpeg):
    """Whether it gets an index. If so, the slow way must take it too, and give the same picture."""
    (index,) = stored_indexes([jpeg], MAX_PIXELS)
    if len(index) <= 1:
        return False
    assert index[0] == read_header(jpeg, MAX_PIXELS).orientation
    assert np.array_equal(kernel.decode(jpeg, index[1:]), decode_image(jpeg, exif=False))
    return True


def check_mutants(rng):
    return [check(jpeg) for jpeg in mutants(rng, FILES)]


def check_scan_mutants(rng):
    return [check(jpeg) for jpeg in scan_mutants(rng, FILES)]


def check_png(rng, file):
    """Whether the kernel takes it. If so, OpenCV must too, and give the same box."""
    try:
        header = read_header(file, MAX_PIXELS)
    except BadImage:
        return False
    x, y, width, height = box = random_box(rng, header.height, header.width)
    if (pixels := png.decode_plain(file, box)) is not None:
        assert np.array_equal(pixels, opencv_decode(file)[y : y + height, x : x + width])
    return pixels is not None


def check_png_mutants(rng):
    return [check_png(rng, file) for file in png_mutants(rng, FILES)]


def check_the_bound(rng):
    """Floats say which side a file is on. The longer files are skimmed."""
    jpeg, reach = around_the_bound(rng, rng.choice([0, 2, 150]))
    indexed = check(jpeg)
    assert indexed == (reach < 512) or abs(reach - 512) < 1.5, reach
    if indexed:  # Pillow's libjpeg heeds JSIMD_FORCENONE and JSIMD_FORCESSE2, which OpenCV's is built without
        assert np.array_equal(
            kernel.decode(jpeg, kernel.build_index(jpeg))[..., 0], Image.open(io.BytesIO(jpeg))
        )
    return [indexed]


if __name__ == "__main__":
    seconds, seed = map(int, sys.argv[1:])
    deadline, counts = time.monotonic() + seconds, Counter()
    try:
        while time.monotonic() < deadline:
            rng = np.random.default_rng(seed := seed + 1)
            for run in [check_mutants, check_scan_mutants, check_png_mutants, *[check_the_bound] * 5]:
                counts.update((run.__name__, "taken" if each else "refused") for each in run(rng))
    finally:
        print(f"up to the seed {seed}:", dict(counts))
