import itertools
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from feedline_daemon.imaging import kernel
from imaging.kernel.jpegs import SAMPLINGS, SHARED_DATA, encode, noise, opencv_decode, picture, random_box

pytestmark = pytest.mark.usefixtures("each_path")
each_sampling = pytest.mark.parametrize("sampling", SAMPLINGS)


def assert_matches_opencv(rng, jpeg, crops=3):
    index, expected = kernel.build_index(jpeg), opencv_decode(jpeg)
    assert index is not None
    assert_array_equal(kernel.decode(jpeg, index), expected)
    for _ in range(crops):
        x, y, w, h = box = random_box(rng, *expected.shape[:2])
        assert_array_equal(kernel.decode(jpeg, index, box), expected[y : y + h, x : x + w], f"box {box}")


@each_sampling
def test_sizes_around_the_edges_of_blocks(rng, sampling):
    for height, width in itertools.product([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 18, 31, 33, 65], repeat=2):
        assert_matches_opencv(rng, encode(noise(rng, height, width), sampling), crops=1)


@each_sampling
@pytest.mark.parametrize("optimize", [False, True])
def test_every_quality(rng, sampling, optimize):
    for quality in range(1, 101):
        assert_matches_opencv(rng, encode(picture(rng, 43, 149), sampling, quality, optimize), crops=1)


@each_sampling
@pytest.mark.parametrize("restart", [1, 2, 3, 4, 7, 19, 38, 100, 5000])
def test_restart_intervals(rng, sampling, restart):
    assert_matches_opencv(rng, encode(picture(rng, 75, 301), sampling, restart=restart), crops=20)


@each_sampling
def test_the_longest_codes_and_the_shortest(rng, sampling):
    harshest = noise(rng, 50, 500) // 128 * 255
    for pixels, optimize in itertools.product([harshest, np.zeros_like(harshest)], [False, True]):
        assert_matches_opencv(rng, encode(pixels, sampling, 100, optimize))


@each_sampling
@pytest.mark.parametrize("shape", [(3, 65500), (65500, 3)])
def test_the_longest_sides(rng, sampling, shape):
    assert_matches_opencv(rng, encode(picture(rng, *shape), sampling), crops=1)


@each_sampling
def test_every_single_row_and_column(rng, sampling):
    jpeg = encode(noise(rng, 50, 134), sampling)
    index, expected = kernel.build_index(jpeg), opencv_decode(jpeg)
    for x in range(134):
        assert_array_equal(kernel.decode(jpeg, index, (x, 0, 1, 50)), expected[:, x : x + 1])
    for y in range(50):
        assert_array_equal(kernel.decode(jpeg, index, (0, y, 134, 1)), expected[y : y + 1])


def test_every_pair_of_chroma_values(rng):
    cb, cr = np.indices((256, 256), np.uint8).repeat(8, 1).repeat(8, 2)
    file = BytesIO()
    planes = [Image.fromarray(plane) for plane in (255 - cb // 2 - cr // 2, cb, cr)]
    Image.merge("YCbCr", planes).save(file, "JPEG", quality=100, subsampling=0)
    assert_matches_opencv(rng, file.getvalue(), crops=0)


@pytest.mark.parametrize("box", [(-1, 0, 4, 4), (0, 0, 0, 4), (5, 0, 4, 4), (0, 5, 4, 4), (0, 0, 2**40, 1)])
def test_a_box_outside_the_image_gives_none(rng, box):
    jpeg = encode(noise(rng, 8, 8))
    assert kernel.decode(jpeg, kernel.build_index(jpeg), box) is None


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs the shared photos")
def test_real_files(rng):
    files = {path: path.read_bytes() for path in sorted(SHARED_DATA.rglob("*")) if path.is_file()}
    indexed = [path for path, data in files.items() if kernel.build_index(data)]
    for path in indexed:
        assert_matches_opencv(rng, files[path], crops=2)
    photos = set((SHARED_DATA / "imagenet").glob("*.JPEG"))
    assert len(photos.intersection(indexed)) >= 0.99 * len(photos)
