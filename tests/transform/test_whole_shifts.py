"""A warp that only shifts by whole pixels is a copy, with the bytes of OpenCV's warp."""

import itertools

import cv2
import numpy as np
import pytest

from feedline.ops.fills import Fill
from feedline_daemon.transform.render.warp import Warp

HEIGHT, WIDTH, FILL = 9, 12, (7, 200, 31)
FLAGS = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}


@pytest.mark.parametrize("size", [(HEIGHT, WIDTH), (HEIGHT, WIDTH + 1)])
@pytest.mark.parametrize("filter", FLAGS)
def test_every_shift_equals_the_warp(filter, size, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)
    shifts = itertools.product([*range(-WIDTH - 1, WIDTH + 2), 0.25], range(-HEIGHT - 1, HEIGHT + 2))
    maps = np.array([[[1, slant, x], [0, 1, y]] for x, y in shifts for slant in (0, 1)], float)
    before, after = (np.tile(each, (len(maps), 1)) for each in ((HEIGHT, WIDTH), size))
    warp = Warp(np.ones(len(maps), bool), before, after, maps, filter, Fill(FILL))
    warp_affine, warped = cv2.warpAffine, []
    monkeypatch.setattr(
        cv2, "warpAffine", lambda *args, **more: warped.append(1) or warp_affine(*args, **more)
    )
    for row, matrix in enumerate(maps):
        flags = FLAGS[filter] | cv2.WARP_INVERSE_MAP
        expected = warp_affine(pixels, matrix, size[::-1], flags=flags, borderValue=FILL)
        assert np.array_equal(warp.pixels(row, pixels), expected), matrix
    copies = (2 * WIDTH - 1) * (2 * HEIGHT - 1) if size == (HEIGHT, WIDTH) else 0
    assert len(warped) == len(maps) - copies
