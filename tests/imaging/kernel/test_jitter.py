"""Colour jitter against its definition in floats, and against Pillow."""

import colorsys

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from feedline_daemon.imaging import kernel
from imaging.kernel.jpegs import noise

ENHANCERS = {
    kernel.BRIGHTNESS: ImageEnhance.Brightness,
    kernel.CONTRAST: ImageEnhance.Contrast,
    kernel.SATURATION: ImageEnhance.Color,
}
pytestmark = pytest.mark.usefixtures("each_path")


def colours(rng, height, width):
    """With grays, primaries and near-grays, where the hue has its corners."""
    pixels = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
    pixels[::3] = rng.choice([0, 1, 127, 128, 254, 255], pixels[::3].shape)
    return pixels


@pytest.mark.parametrize("factor", [0, 0.004, 0.63, 1, 1.4, 2, 17.3, 126.9, 255.5, 1000])
@pytest.mark.parametrize("kind", ENHANCERS)
def test_a_factor_is_within_one_level_of_pillow(rng, kind, factor):
    for height, width in [(1, 1), (3, 5), (64, 32), (47, 131)]:
        pixels = colours(rng, height, width)
        expected = np.asarray(ENHANCERS[kind](Image.fromarray(pixels)).enhance(factor), int)
        error = np.abs(kernel.jitter(pixels.copy(), [(kind, factor)]) - expected)
        assert error.max() <= (factor != int(factor))


@pytest.mark.parametrize("turns", [-0.5, -0.21, -1e-9, 0, 1e-9, 0.004, 1 / 6, 0.37, 0.5])
def test_hue_is_within_a_level_of_the_way_through_hsv(rng, turns):
    pixels = colours(rng, 40, 60)
    hsv = (colorsys.rgb_to_hsv(*pixel) for pixel in pixels.reshape(-1, 3).tolist())
    expected = [colorsys.hsv_to_rgb((hue + turns) % 1, saturation, value) for hue, saturation, value in hsv]
    assert np.abs(kernel.jitter(pixels, [(kernel.HUE, turns)]).reshape(-1, 3) - expected).max() < 0.7


def test_changes_in_one_call_equal_them_one_by_one(rng):
    for _ in range(60):
        kinds = rng.integers(4, size=rng.integers(5)).tolist()
        changes = [(kind, rng.uniform(-0.5, 0.5) + (kind != kernel.HUE)) for kind in kinds]
        pixels = noise(rng, *rng.integers(1, 90, 2), 3)
        expected = pixels.copy()
        for change in changes:
            expected = kernel.jitter(expected, [change])
        assert np.array_equal(kernel.jitter(pixels, changes), expected)


def test_it_takes_a_view_and_refuses_a_fifth_change(rng):
    pixels, changes = colours(rng, 9, 14).swapaxes(0, 1), [(kernel.CONTRAST, 0.5)]
    assert np.array_equal(kernel.jitter(pixels, changes), kernel.jitter(pixels.copy(), changes))
    with pytest.raises(ValueError, match="four changes"):
        kernel.jitter(pixels, 5 * changes)
