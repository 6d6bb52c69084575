import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from kernel.jpegs import noise, opencv_decode, picture, random_box, random_jpeg, rendered

pytestmark = pytest.mark.usefixtures("each_path")


def random_cases(rng, count=150):
    """Pixels and a size, over scales from a few hundred times down to as many up. Some sides are kept."""
    for _ in range(count):
        height, width, *size = np.exp(rng.uniform(0, np.log(400), 4)).astype(int).tolist()
        size = [kept if rng.random() < 0.2 else new for kept, new in zip((width, height), size, strict=True)]
        yield noise(rng, height, width), tuple(size)


def distance_from_pillow(pixels, size):
    expected = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))
    return np.abs(rendered(pixels, size=size).astype(int) - expected)


@pytest.mark.parametrize("make", [noise, picture])
@pytest.mark.parametrize(
    "scale", [0.01, 0.1, 0.19, 0.21, 0.24, 0.33, 0.5, 0.6, 0.875, 0.99, 1.01, 1.5, 2, 7.3, 100]
)
def test_is_close_to_pillow(rng, make, scale):
    width, height = (round(side / max(scale, 0.05)) + 1 for side in (120, 90))
    distance = distance_from_pillow(make(rng, height, width), (round(width * scale), round(height * scale)))
    assert distance.max() <= 2
    assert distance.mean() < 0.3


def test_is_close_to_pillow_for_any_shape(rng):
    for pixels, size in [*random_cases(rng), (noise(rng, 2, 60000), (3, 2)), (noise(rng, 60000, 2), (2, 3))]:
        assert distance_from_pillow(pixels, size).max() <= 2


def test_a_flat_image_stays_flat(rng):
    for pixels, size in random_cases(rng):
        pixels[:] = (0, 137, 255)
        assert (rendered(pixels, size=size) == (0, 137, 255)).all()


def test_flipping_before_equals_flipping_after(rng):
    for pixels, size in random_cases(rng):
        resized = rendered(pixels, size=size)
        assert_array_equal(rendered(pixels[::-1, ::-1], size=size), resized[::-1, ::-1])
        assert_array_equal(rendered(pixels, size=size, flip_x=1), resized[:, ::-1])
        assert_array_equal(rendered(pixels, size=size, flip_y=1), resized[::-1])


def test_a_window_is_a_part_of_the_whole_with_fill_around_it(rng):
    margin, fill = 40, (1, 2, 3)
    for pixels, (width, height) in random_cases(rng, 300):
        padded = np.full((height + 2 * margin, width + 2 * margin, 3), fill, np.uint8)
        padded[margin:-margin, margin:-margin] = rendered(pixels, size=(width, height))
        x, y, w, h = random_box(rng, *padded.shape[:2])
        flip_x, flip_y = rng.integers(0, 2, 2)
        window = (x - margin, y - margin, w, h)
        result = rendered(pixels, None, (width, height), window, fill=fill, flip_x=flip_x, flip_y=flip_y)
        assert_array_equal(result[:: 1 - 2 * flip_y, :: 1 - 2 * flip_x], padded[y : y + h, x : x + w])


def test_the_filter_stops_at_the_edge_of_the_box(rng):
    for pixels, size in random_cases(rng):
        x, y, w, h = box = random_box(rng, *pixels.shape[:2])
        assert_array_equal(rendered(pixels, box, size), rendered(pixels[y : y + h, x : x + w], size=size))


def test_an_axis_that_keeps_its_size_is_copied(rng):
    pixels = noise(rng, 40, 50)
    assert_array_equal(rendered(pixels), pixels)
    rows = [rendered(row[None], size=(31, 1)) for row in pixels]
    assert_array_equal(rendered(pixels, size=(31, 40)), np.concatenate(rows))


def test_a_jpeg_and_its_pixels_give_the_same_bytes(rng):
    for _ in range(150):
        jpeg = random_jpeg(rng, 200)
        pixels, (width, height) = opencv_decode(jpeg), rng.integers(1, 150, 2).tolist()
        geometry = random_box(rng, *pixels.shape[:2]), (width, height), random_box(rng, height, width)
        assert_array_equal(rendered(jpeg, *geometry), rendered(pixels, *geometry))


def test_gray_pixels_are_replicated(rng):
    gray = noise(rng, 30, 45, channels=1)
    geometry = (3, 4, 40, 20), (33, 37), (-2, -3, 40, 45)
    expected = rendered(gray.repeat(3, axis=2), *geometry, fill=(9, 8, 7))
    assert_array_equal(rendered(gray, *geometry, fill=(9, 8, 7)), expected)
