import struct
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from feedline_daemon.imaging import kernel
from imaging.kernel.jpegs import SHARED_DATA, encode, noise, opencv_decode, picture

# 70 x 24, 4:2:0, with restart markers. Datasets hold indexes like this one, so every release must read it.
FROZEN_JPEG = Path(__file__).with_name("frozen.jpg").read_bytes()
FROZEN_INDEX = bytes.fromhex("0103220446001800a30200000d070505680a00000004007008bda2b352419408150000")


def saved_by_pillow(pixels, mode="RGB", kind="JPEG", **options):
    file = BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind, **options)
    return file.getvalue()


def size_in(index):
    return kernel.indexed_sizes(index, np.array([0]), np.array([len(index)]))[0].tolist()


@pytest.mark.usefixtures("each_path")
def test_a_stored_version_1_index_is_read():
    expected = opencv_decode(FROZEN_JPEG)
    assert size_in(FROZEN_INDEX) == [24, 70]
    for x in range(70):
        assert_array_equal(kernel.decode(FROZEN_JPEG, FROZEN_INDEX, (x, 0, 70 - x, 24)), expected[:, x:])


def test_the_index_is_written_as_documented():
    assert kernel.build_index(FROZEN_JPEG) == FROZEN_INDEX
    *facts, position_bits, y_bits, cb_bits, cr_bits = struct.unpack_from("<4B2HI4B", FROZEN_INDEX)
    assert facts == [1, 3, 0x22, 4, 70, 24, len(FROZEN_JPEG)]
    checkpoints = int.from_bytes(FROZEN_INDEX[16:], "little")
    last = checkpoints >> 4 * (position_bits + y_bits + cb_bits + cr_bits)
    assert last == 8 * (len(FROZEN_JPEG) - 2)


def test_unusable_indexes_have_no_size_and_decode_nothing():
    for index in [b"", b"\x02" + FROZEN_INDEX[1:], FROZEN_INDEX[:-1], FROZEN_INDEX + b"\0", bytes(16)]:
        assert size_in(index) == [0, 0]
        assert kernel.decode(FROZEN_JPEG, index) is None


def test_sizes_are_read_only_from_inside_the_buffer():
    length = len(FROZEN_INDEX)
    offsets, lengths = np.array([(3, length), (4, length), (-1, length), (3, 0), (2**63 - 1, 2**63 - 1)]).T
    assert kernel.indexed_sizes(b"abc" + FROZEN_INDEX, offsets, lengths).tolist() == [[24, 70]] + [[0, 0]] * 4
    with pytest.raises(ValueError, match="one index length for each"):
        kernel.indexed_sizes(FROZEN_INDEX, offsets, lengths[:2])


def test_the_index_of_another_file_is_refused(rng):
    assert kernel.decode(encode(noise(rng, 24, 70), "420"), FROZEN_INDEX) is None


@pytest.mark.parametrize("options", [{"mode": "CMYK"}, {"keep_rgb": True}, {"kind": "PNG"}])
def test_other_kinds_of_file_get_no_index(rng, options):
    if "keep_rgb" in options:
        pytest.importorskip("PIL", minversion="10.2")
    assert kernel.build_index(saved_by_pillow(picture(rng, 40, 40), **options)) is None


def test_a_truncated_file_gets_no_index():
    assert not any(kernel.build_index(FROZEN_JPEG[:length]) for length in range(len(FROZEN_JPEG)))


def test_damaged_entropy_data_gets_no_index(rng):
    jpeg = encode(noise(rng, 40, 40))
    assert kernel.build_index(jpeg[:-400] + jpeg[-200:]) is None
    assert kernel.build_index(jpeg[:-2] + b"extra" + jpeg[-2:]) is None
    assert kernel.build_index(FROZEN_JPEG.replace(b"\xff\xd1", b"\xff\xd2")) is None


def test_a_small_file_that_claims_a_huge_size_gets_no_index():
    size_at = FROZEN_JPEG.index(b"\xff\xc0") + 5
    assert kernel.build_index(FROZEN_JPEG[:size_at] + b"\xff" * 4 + FROZEN_JPEG[size_at + 4 :]) is None


def test_unusual_but_valid_files_are_indexed(rng):
    pixels = picture(rng, 40, 40)
    wide_quantizers = saved_by_pillow(pixels, qtables=[[1] * 32 + [300] * 32] * 2)
    assert b"\xff\xc1" in wide_quantizers
    for jpeg in [
        wide_quantizers,
        saved_by_pillow(pixels, "L", subsampling=2),
        FROZEN_JPEG + b"after the end",
        FROZEN_JPEG[:-2] + b"\xff\xff\xff\xd9",
        FROZEN_JPEG[:2] + b"\xff\xff\xfe\x00\x04hi" + FROZEN_JPEG[2:],
    ]:
        assert_array_equal(kernel.decode(jpeg, kernel.build_index(jpeg)), opencv_decode(jpeg))


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs the shared photos")
def test_indexes_of_photos_are_small():
    photos = [path.read_bytes() for path in (SHARED_DATA / "imagenet").glob("*.JPEG")]
    assert sum(len(kernel.build_index(photo) or b"") for photo in photos) < 0.06 * sum(map(len, photos))
