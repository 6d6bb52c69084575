"""A JPEG of several scans is decoded through a baseline copy, which its seek index holds."""

import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feedline_daemon.imaging import kernel
from fuzz.against_opencv import check_scan_mutants
from imaging.kernel.crafted import segment
from imaging.kernel.jpegs import opencv_decode, random_box
from imaging.kernel.scans import joined, pieces_of, planned, progressive

FROZEN = Path(__file__).parents[2] / "frozen" / "copy-2"
JPEG, INDEX = (FROZEN / "progressive.jpg").read_bytes(), (FROZEN / "index").read_bytes()
PIECES = pieces_of(JPEG)
SCANS = [number for number, piece in enumerate(PIECES) if piece[1] == 0xDA]


@pytest.mark.parametrize("make", [progressive, planned])
def test_any_box_equals_opencv(rng, make):
    for longest_side in [9, 40, 200 if make is progressive else 50] * 15:
        jpeg = make(rng, longest_side)
        index, expected = kernel.build_index(jpeg), opencv_decode(jpeg)
        x, y, width, height = box = random_box(rng, *expected.shape[:2])
        assert_array_equal(kernel.decode(jpeg, index), expected)
        assert_array_equal(kernel.decode(jpeg, index, box), expected[y : y + height, x : x + width])


def test_a_photo_whose_rarest_symbols_would_get_too_long_a_code(rng):
    grain = cv2.GaussianBlur(rng.normal(128, 60, (900, 900)), (0, 0), 0.7).clip(0, 255).astype(np.uint8)
    jpeg = cv2.imencode(".jpg", grain, [cv2.IMWRITE_JPEG_PROGRESSIVE, 1, cv2.IMWRITE_JPEG_QUALITY, 90])[
        1
    ].tobytes()
    index = kernel.build_index(jpeg)
    assert_array_equal(kernel.decode(jpeg, index), opencv_decode(jpeg))
    assert len(index) < 1.15 * len(jpeg)


def test_the_frozen_index_is_read_and_is_as_documented():
    assert_array_equal(kernel.decode(JPEG, INDEX), opencv_decode(JPEG))
    version, original_length, index_length = struct.unpack_from("<BII", INDEX)
    index, copy = INDEX[9 : 9 + index_length], INDEX[9 + index_length :]
    assert (version, original_length, index) == (2, len(JPEG), kernel.build_index(copy))
    assert_array_equal(opencv_decode(copy), opencv_decode(JPEG))
    assert kernel.build_index(JPEG) == INDEX


def test_a_copy_serves_no_other_file_and_only_when_whole():
    assert kernel.decode(JPEG + b"\0", INDEX) is None
    assert all(kernel.decode(JPEG, INDEX[:length]) is None for length in range(1, len(INDEX), 7))


def test_a_file_that_lacks_a_scan_or_a_byte_gets_no_copy():
    assert not any(kernel.build_index(joined(PIECES[:at] + PIECES[at + 1 :])) for at in SCANS)
    assert not any(kernel.build_index(JPEG[:length]) for length in range(len(JPEG)))


@pytest.mark.parametrize(
    "pieces",
    [
        [*PIECES, *PIECES[-2:]],
        [*PIECES[:-1], PIECES[-1] + b"\0"],
        [*PIECES[:-1], segment(0xEE, b"Adobe\0\x64\0\0\0\0\0"), PIECES[-1]],
        [*PIECES[: SCANS[0] + 1], *PIECES[-2:], *PIECES[SCANS[0] + 1 : -2]],
    ],
    ids=["a scan twice", "a byte left over", "late metadata", "a refinement too early"],
)
def test_an_irregular_file_gets_no_copy(pieces):
    assert kernel.build_index(joined(pieces)) is None


def test_a_mutant_that_gets_a_copy_equals_opencv(rng):
    assert 0.1 < np.mean([check_scan_mutants(rng) for _ in range(20)]) < 0.7
