"""The kernel's PNG decoder gives OpenCV's pixels, and leaves to OpenCV all that is damaged or unusual."""

import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feedline_daemon.imaging import png
from feedline_daemon.imaging.codecs import decode_stored
from feedline_daemon.imaging.header import BadImage, read_header
from fuzz.against_opencv import check_png_mutants
from imaging.kernel.jpegs import opencv_decode, picture, random_box
from imaging.kernel.pngs import as_file, as_png, chunks_of, filtered, random_pixels


def test_any_box_of_a_plain_file_equals_opencv(rng):
    for longest_side in [3, 20, 150] * 25:
        pixels = random_pixels(rng, longest_side)
        file, (x, y, width, height) = as_png(rng, pixels), random_box(rng, *pixels.shape[:2])
        expected = opencv_decode(file)
        assert_array_equal(png.decode_plain(file, (0, 0, *pixels.shape[1::-1])), expected)
        assert_array_equal(
            png.decode_plain(file, (x, y, width, height)), expected[y : y + height, x : x + width]
        )


def test_long_codes_and_far_matches(rng):
    """Rare bytes get codes of 15 bits, and rows come again after nearly 32 KiB."""
    half = np.minimum(rng.geometric(0.5, (127, 255, 1)), 255).astype(np.uint8)
    pixels = np.concatenate([half, half])
    stream = zlib.compress(np.pad(pixels[..., 0], [(0, 0), (1, 0)]).tobytes(), 9)
    decoded = png.decode_plain(as_file(chunks_of(rng, pixels.shape, stream)), (0, 0, 255, 254))
    assert_array_equal(decoded, pixels.repeat(3, axis=2))


def test_a_mutant_that_the_kernel_takes_equals_opencv(rng):
    assert 0.1 < np.mean([check_png_mutants(rng) for _ in range(15)]) < 0.7


@pytest.mark.parametrize("damage", ["crc", "filter", "short", "stream"])
def test_damage_in_the_last_row_spoils_the_first_pixel(rng, damage):
    pixels = picture(rng, 40, 40)
    rows = filtered(rng, pixels)
    rows = {"filter": rows[:-121] + b"\5" + rows[-120:], "short": rows[:-1]}.get(damage, rows)
    stream = zlib.compress(rows)
    file = as_file(chunks_of(rng, pixels.shape, stream[:-20] if damage == "stream" else stream))
    if damage == "crc":
        file = file[:-13] + bytes([file[-13] ^ 1]) + file[-12:]
    with pytest.raises(BadImage, match="the PNG is damaged"):
        decode_stored(file, read_header(file, 10**6), (0, 0, 1, 1))
