from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feedline_daemon.imaging import kernel
from imaging.kernel.jpegs import (
    noise,
    opencv_decode,
    picture,
    random_box,
    random_jpeg,
    rendered,
    resized_by_pillow,
)
from imaging.pictures import difference

pytestmark = pytest.mark.usefixtures("each_path")

SCALES = [0.01, 0.1, 0.19, 0.21, 0.24, 0.33, 0.5, 0.6, 0.875, 0.99, 1.01, 1.5, 2, 7.3, 100]
MOST_LEVELS = {"bilinear": 2, "bicubic": 2, "lanczos": 2, "box": 0, "hamming": 2}  # from Pillow


@pytest.fixture(params=kernel.FILTERS)
def resized(request):
    return partial(rendered, filter=kernel.FILTERS.index(request.param))


def random_cases(rng, count=80):
    """Pixels and a size, over scales from a few hundred times down to as many up. Some sides are kept."""
    for _ in range(count):
        height, width, *size = np.exp(rng.uniform(0, np.log(400), 4)).astype(int).tolist()
        size = [kept if rng.random() < 0.2 else new for kept, new in zip((width, height), size, strict=True)]
        yield noise(rng, height, width), tuple(size)


def speckles(rng, height, width):
    """Black and white, which overshoots nearly everywhere."""
    return noise(rng, height, width) // 128 * 255


def squares(rng, height, width):
    return speckles(rng, height // 7 + 1, width // 5 + 1).repeat(7, axis=0).repeat(5, axis=1)[:height, :width]


def distance_from_pillow(pixels, size, name):
    return difference(
        rendered(pixels, size=size, filter=kernel.FILTERS.index(name)), resized_by_pillow(pixels, size, name)
    )


@pytest.mark.parametrize("make", [noise, picture])
@pytest.mark.parametrize("scale", SCALES)
def test_bilinear_is_close_to_pillow(rng, make, scale):
    width, height = (round(side / max(scale, 0.05)) + 1 for side in (120, 90))
    size = round(width * scale), round(height * scale)
    distance = distance_from_pillow(make(rng, height, width), size, "bilinear")
    assert distance.max() <= 2
    assert distance.mean() < 0.3


@pytest.mark.parametrize("make", [picture, speckles, squares])
@pytest.mark.parametrize("name", ["bicubic", "lanczos", "box", "hamming"])
def test_the_other_filters_are_closer(rng, make, name):
    for scale in SCALES[1:-1]:
        width, height = (round(side / scale) + 1 for side in rng.permutation([70, 25]))
        distance = distance_from_pillow(
            make(rng, height, width), (round(width * scale), round(height * scale)), name
        )
        assert distance.max() <= MOST_LEVELS[name]
        assert distance.mean() < 0.1


@pytest.mark.parametrize("name", MOST_LEVELS)
def test_is_close_to_pillow_for_any_shape(rng, name):
    for pixels, size in [*random_cases(rng), (noise(rng, 2, 60000), (3, 2)), (noise(rng, 60000, 2), (2, 3))]:
        assert distance_from_pillow(pixels, size, name).max() <= MOST_LEVELS[name]


def test_plain_hamming_weighs_the_two_nearest_pixels(rng):
    pixels = noise(rng, 3, 100)
    for width in (7, 61, 250):
        x = np.arange(100) + 0.5 - (np.arange(width)[:, None] + 0.5) * 100 / width
        weights = np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x)) * (np.abs(x) < 1)
        expected = weights / weights.sum(axis=1, keepdims=True) @ pixels
        result = rendered(pixels, size=(width, 3), filter=kernel.FILTERS.index("plain_hamming"))
        assert np.abs(result - expected).max() < 0.52


def test_a_flat_image_stays_flat(rng, resized):
    for pixels, size in random_cases(rng):
        pixels[:] = (0, 137, 255)
        assert (resized(pixels, size=size) == (0, 137, 255)).all()


def test_flipping_before_equals_flipping_after(rng, resized):
    for pixels, size in random_cases(rng):
        whole = resized(pixels, size=size)
        if resized.keywords["filter"] != kernel.FILTERS.index("box"):
            assert_array_equal(resized(pixels[::-1, ::-1], size=size), whole[::-1, ::-1])
        assert_array_equal(resized(pixels, size=size, flip_x=1), whole[:, ::-1])
        assert_array_equal(resized(pixels, size=size, flip_y=1), whole[::-1])


def test_a_window_is_a_part_of_the_whole_with_fill_around_it(rng, resized):
    margin, fill = 40, (1, 2, 3)
    for pixels, (width, height) in random_cases(rng, 150):
        padded = np.full((height + 2 * margin, width + 2 * margin, 3), fill, np.uint8)
        padded[margin:-margin, margin:-margin] = resized(pixels, size=(width, height))
        x, y, w, h = random_box(rng, *padded.shape[:2])
        flip_x, flip_y = rng.integers(0, 2, 2)
        window = (x - margin, y - margin, w, h)
        result = resized(pixels, None, (width, height), window, fill=fill, flip_x=flip_x, flip_y=flip_y)
        assert_array_equal(result[:: 1 - 2 * flip_y, :: 1 - 2 * flip_x], padded[y : y + h, x : x + w])


def test_the_filter_stops_at_the_edge_of_the_box(rng, resized):
    for pixels, size in random_cases(rng):
        x, y, w, h = box = random_box(rng, *pixels.shape[:2])
        assert_array_equal(resized(pixels, box, size), resized(pixels[y : y + h, x : x + w], size=size))


def test_an_axis_that_keeps_its_size_is_copied(rng, resized):
    pixels = noise(rng, 40, 50)
    assert_array_equal(resized(pixels), pixels)
    rows = [resized(row[None], size=(31, 1)) for row in pixels]
    assert_array_equal(resized(pixels, size=(31, 40)), np.concatenate(rows))


def test_a_jpeg_and_its_pixels_give_the_same_bytes(rng, resized):
    for _ in range(40):
        jpeg = random_jpeg(rng, 200)
        pixels, (width, height) = opencv_decode(jpeg), rng.integers(1, 150, 2).tolist()
        geometry = random_box(rng, *pixels.shape[:2]), (width, height), random_box(rng, height, width)
        assert_array_equal(resized(jpeg, *geometry), resized(pixels, *geometry))


def test_gray_pixels_are_replicated(rng, resized):
    gray = noise(rng, 30, 45, channels=1)
    geometry = (3, 4, 40, 20), (33, 37), (-2, -3, 40, 45)
    expected = resized(gray.repeat(3, axis=2), *geometry, fill=(9, 8, 7))
    assert_array_equal(resized(gray, *geometry, fill=(9, 8, 7)), expected)


def test_the_paths_agree_where_sums_are_largest(rng, all_paths):
    """Black and white, with many different weights: AVX2 adds up their parts in 16 bits."""
    pixels = noise(rng, 230, 230) // 128 * 255
    for side in range(50, 230):
        for size in [(side, 101), (101, side)]:
            assert len({rendered(pixels, (0, 0, side, side), size).tobytes() for _ in all_paths()}) == 1
