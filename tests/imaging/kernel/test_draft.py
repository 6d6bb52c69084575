"""Jobs that decode at 1/2, 1/4 or 1/8 size, against Pillow."""

import hashlib
import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from feedline_daemon.imaging import kernel
from imaging.kernel.jpegs import SAMPLINGS, encode, noise, opencv_decode, picture, rendered
from imaging.pictures import difference

ANTIALIASED = kernel.FILTERS[:5]
REDUCTIONS = (2, 4, 8)


def waves(rng, height, width):
    """Steep enough that a shift of one pixel shows, and never near black or white."""
    return cv2.resize(
        noise(rng, height // 32, width // 32) // 2 + 64, (width, height), None, 0, 0, cv2.INTER_CUBIC
    )


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_a_draft_has_the_means_of_the_full_pixels(rng, each_path, sampling):
    pixels = waves(rng, 96, 256) + noise(rng, 96, 256, 1) // 8
    jpeg = encode(pixels, sampling, restart=5)
    for reduction in REDUCTIONS:
        ours = rendered(jpeg, None, (256 // reduction, 96 // reduction), draft=1)
        theirs = Image.open(io.BytesIO(jpeg))
        # In the other two samplings, libjpeg reduces chroma too far, and enlarges it again.
        if sampling in ("422", "440"):
            theirs = theirs.reduce(reduction)
        else:
            theirs.draft("RGB", ours.shape[1::-1])
        errors = difference(ours, theirs.convert("RGB"))
        assert errors.mean() < 0.6 and errors.max() <= 4


@pytest.mark.parametrize("name", ANTIALIASED)
def test_a_box_that_cuts_through_reduced_pixels_stays_where_it_is(rng, each_path, name):
    """No shift by one full-size pixel fits Pillow's resize of the box better."""
    jpeg = encode(waves(rng, 251, 333), "420", quality=98)
    full = Image.open(io.BytesIO(jpeg))
    for reduction in [*REDUCTIONS] * 3:
        x, y, width, height = *rng.integers(1, 40, 2).tolist(), *rng.integers(150, 210, 2).tolist()
        size = [int(side / reduction / rng.uniform(1, 1.9)) for side in (width, height)]
        ours = rendered(jpeg, (x, y, width, height), size, filter=kernel.FILTERS.index(name), draft=1)
        errors = [
            difference(ours, full.resize(size, Image.Resampling[name.upper()], (u, v, u + width, v + height)))
            for u, v in [(x, y), (x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)]
        ]
        means = [each[1:-1, 1:-1].mean() for each in errors]
        assert means[0] == min(means) and means[0] < 1.5


@pytest.mark.parametrize("name", ANTIALIASED)
def test_a_window_or_a_flip_of_a_draft_is_that_of_the_whole(rng, each_path, name):
    jpeg, fields = encode(picture(rng, 203, 301), "420"), {"filter": kernel.FILTERS.index(name), "draft": 1}
    for size in [(120, 90), (70, 33), (21, 24)]:
        box = (3, 5, 298, 198)
        whole = np.pad(rendered(jpeg, box, size, **fields), [(4, 40), (4, 40), (0, 0)])
        part = rendered(jpeg, box, size, (9, -4, 30, 20), flip_x=1, flip_y=1, **fields)
        assert np.array_equal(part[::-1, ::-1], whole[:20, 13:43])


def test_a_draft_is_never_smaller_than_its_result(rng):
    jpeg = encode(noise(rng, 64, 64))
    exact, draft = (
        [rendered(jpeg, None, size, draft=draft) for size in [(33, 8), (8, 33), (64, 64), (32, 8)]]
        for draft in (0, 1)
    )
    assert list(map(np.array_equal, exact, draft)) == [True, True, True, False]
    # These stripes cancel in a draft that is reduced twice as far.
    for width in (2, 4):
        stripes = np.tile(np.repeat(np.uint8([40, 200]), width), (64, 32 // width))
        jpeg = encode(stripes[..., None], "gray", quality=100)
        assert np.ptp(rendered(jpeg, None, (64 // width, 2), draft=1)) > 150


def test_raw_pixels_and_a_filter_without_antialiasing_have_no_draft(rng):
    jpeg = encode(noise(rng, 64, 64))
    for source, name in [(opencv_decode(jpeg), "bilinear"), (jpeg, "plain_hamming")]:
        both = [rendered(source, None, (7, 7), filter=kernel.FILTERS.index(name), draft=on) for on in (0, 1)]
        assert np.array_equal(*both)


def test_the_pixels_of_drafts_are_frozen(each_path):
    jpeg, hashed = Path(__file__).with_name("frozen.jpg").read_bytes(), hashlib.sha256()
    height, width, _ = opencv_decode(jpeg).shape
    box = (3, 1, width - 3, height - 2)
    for reduction in REDUCTIONS:
        for number in range(len(ANTIALIASED)):
            size = (box[2] // reduction, box[3] // reduction)
            hashed.update(rendered(jpeg, box, size, filter=number, draft=1).tobytes())
    assert hashed.hexdigest()[:16] == "5adb79271c9fdf50"
