"""The affine warp and the blur, against Pillow's."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from feedline_daemon.imaging import kernel

FILL = (124, 116, 104)
pytestmark = pytest.mark.usefixtures("each_path")


def maps(rng):
    """Each has a path of its own: any map, rows that only slide, and columns that only slide."""
    a, b, d, e = rng.normal((1, 0, 0, 1), 0.4)
    c, f = rng.uniform(-9, 9, 2)
    return [
        (a, b, c, d, e, f),
        (1, b, c, 0, 1, 0),
        (1, 0, 0, d, 1, f),
        (1, 0, 0, 0, 1, f),
        (1, b, c, 0, e, f),
    ]


@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic"])
def test_a_warp_is_within_a_level_of_pillow(rng, name):
    for _ in range(25):
        pixels = rng.integers(256, size=(*rng.integers(1, 90, 2), 3), dtype=np.uint8)
        height, width = rng.integers(1, 90, 2).tolist()
        for coefficients in maps(rng):
            expected = Image.fromarray(pixels).transform(
                (width, height), Image.AFFINE, coefficients, Image.Resampling[name.upper()], fillcolor=FILL
            )
            error = np.abs(
                kernel.warp(pixels, coefficients, (height, width), name, FILL) - np.int16(expected)
            )
            if name == "nearest":  # Pillow's points drift, in steps of 2^-16
                assert error.any(axis=2).sum() <= 2 + 0.02 * height * width
            else:
                assert error.max() <= 1


@pytest.mark.parametrize("level", [0, 1, 128, 254, 255])
def test_a_warp_keeps_the_level_of_a_flat_image(rng, level):
    for coefficients in maps(rng):
        flat = np.full((70, 70, 3), level, np.uint8)
        assert (kernel.warp(flat, coefficients, (70, 70), "bicubic", [level] * 3) == level).all()


@pytest.mark.parametrize("far", [1e30, -1e30, np.inf, np.nan])
def test_a_point_that_is_nowhere_shows_the_fill(far):
    for coefficients in [(1, 0, far, 0, 1, 0), (1, 0, 0, 0, 1, far), (far, 0, 0, far, 1, 0)]:
        assert (
            kernel.warp(np.zeros((9, 9, 3), np.uint8), coefficients, (9, 9), "bicubic", FILL) == FILL
        ).all()


@pytest.mark.parametrize("radius", [0, 0.1, 0.7, 1.4142, 1.5, 2, 9, 100])
def test_a_blur_is_within_a_level_of_pillow(rng, radius):
    for height, width in [(1, 1), (3, 5), (64, 32), (47, 131)]:
        pixels = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
        expected = np.int16(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(radius)))
        error = np.abs(kernel.blur(pixels, radius) - expected)
        assert error.max() <= 1 and error.mean() < 0.02


def test_what_is_no_rgb_image_is_refused():
    for wrong in (np.zeros((4, 4), np.uint8), np.zeros((4, 4, 3), np.float32), np.zeros((0, 4, 3), np.uint8)):
        with pytest.raises(ValueError, match="uint8"):
            kernel.blur(wrong, 1)
