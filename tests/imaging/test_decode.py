import contextlib
import io
import struct
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from feedline import ops
from feedline_daemon.imaging.decode import BadImage, check_image, decode_image
from feedline_daemon.imaging.seek_index import NO_INDEX
from imaging.pictures import difference, encoded, picture, run

PIXELS = picture(120, 160)
JPEG = encoded(PIXELS, quality=90)
MIDDLE = len(JPEG) // 2


def with_stray_header_bytes(jpeg):
    return jpeg.replace(b"\xff\xdb", b"stray\xff\xdb", 1)


@pytest.mark.parametrize("kind", ["raw", "PNG", "WEBP", "TIFF", "BMP", "PPM", "JPEG2000"])
def test_lossless_formats_are_known_by_content(kind):
    cell = encoded(PIXELS, kind, lossless=True)
    assert np.array_equal(decode_image(memoryview(cell)), PIXELS)
    assert check_image(cell) == b""


@pytest.mark.parametrize(
    ("mode", "kind"), [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("RGBA", "PNG"), ("P", "GIF")]
)
def test_other_modes_become_rgb(mode, kind):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, kind)
    assert difference(decode_image(file.getvalue()), Image.open(file).convert("RGB")).max() <= 2


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_orientation_is_applied_once_on_every_path(kind, orientation):
    pixels = picture(45, 70)
    cell = encoded(pixels, kind, orientation, lossless=True)
    stored = decode_image(encoded(pixels, kind, lossless=True))
    tagged = Image.open(io.BytesIO(encoded(stored, "PNG", orientation)))
    chain = [ops.RandomResizedCrop((20, 24)), ops.RandomHorizontalFlip(), ops.RandomCrop(18, padding=2)]
    assert check_image(cell)[:1] == (bytes([orientation]) if kind == "JPEG" else b"")
    for exif, expected in ((True, np.asarray(ImageOps.exif_transpose(tagged))), (False, stored)):
        assert np.array_equal(decode_image(cell, exif=exif), expected)
        for index in {check_image(cell), b"", NO_INDEX}:
            assert np.array_equal(run([], [cell], [index], exif=exif)[0], expected)
            crops = run(chain, [cell] * 4, [index] * 4, exif=exif)
            assert np.array_equal(crops, run(chain, [encoded(expected, "raw")] * 4))


def test_png_orientation_may_follow_the_pixels():
    png = encoded(PIXELS, "PNG", 6)
    start = png.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(png[start : start + 4])
    moved = png[:start] + png[end:-12] + png[start:end] + png[-12:]
    assert np.array_equal(decode_image(moved), np.rot90(PIXELS, -1))


def test_large_png_metadata_is_no_fault():
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("history", "x" * 3_000_000, zip=True)
    assert np.array_equal(decode_image(encoded(PIXELS, "PNG", pnginfo=metadata)), PIXELS)


@pytest.mark.parametrize("kind", ["raw", "JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000"])
def test_mutated_headers_raise_only_bad_image(kind, capfd):
    rng, original = np.random.default_rng(0), np.frombuffer(encoded(picture(20, 24), kind, 6), np.uint8)
    for _ in range(100):
        mutant = original.copy()
        mutant[rng.integers(0, 150, 2)] = rng.integers(0, 256, 2)
        with contextlib.suppress(BadImage):
            check_image(mutant, max_pixels=10**6)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\xff\xff\xff\x7f"])
def test_damaged_exif_leaves_the_picture_as_stored(exif):
    assert np.array_equal(decode_image(encoded(PIXELS, quality=90, exif=exif)), decode_image(JPEG))


BAD_IMAGES = {
    "empty": (b"", "empty"),
    "text": (b"<html>404</html>", "not an image"),
    "cut header": (JPEG[:40], "header is truncated"),
    "cut JPEG": (JPEG[:MIDDLE], "the JPEG is truncated"),
    "cut PNG": (encoded(PIXELS, "PNG")[:5000], "the PNG is truncated"),
    "cut TIFF": (encoded(PIXELS, "TIFF")[:5000], "TIFF"),
    "cut raw": (encoded(PIXELS, "raw")[:-1], "raw pixels"),
    "hole": (JPEG[:MIDDLE] + JPEG[MIDDLE + 900 :], "the JPEG is damaged"),
    "zeroed": (JPEG[:MIDDLE] + bytes(900) + JPEG[MIDDLE + 900 :], "the JPEG is damaged"),
    "repeated": (JPEG[:MIDDLE] + JPEG[MIDDLE - 900 :], "the JPEG is damaged"),
    "hole after a warning": (with_stray_header_bytes(JPEG[:MIDDLE] + JPEG[MIDDLE + 900 :]), "damaged"),
}


@pytest.mark.parametrize("name", BAD_IMAGES)
@pytest.mark.parametrize("read", [decode_image, check_image])
def test_bad_images_give_a_cause_and_print_nothing(read, name, capfd):
    cell, cause = BAD_IMAGES[name]
    with pytest.raises(BadImage, match=cause):
        read(cell)
    assert capfd.readouterr() == ("", "")


def test_harmless_oddities_decode_and_print_nothing(capfd):
    padded = [JPEG[:-2] + padding + JPEG[-2:] for padding in (bytes(300), b"a few stray bytes")]
    for cell in (with_stray_header_bytes(JPEG), JPEG + b"trailer", *padded):
        assert np.array_equal(decode_image(cell), decode_image(JPEG))
    assert capfd.readouterr() == ("", "")


def test_a_huge_claim_is_refused_before_any_allocation():
    size_at = JPEG.index(b"\xff\xc0") + 5
    bomb = JPEG[:size_at] + struct.pack(">HH", 20_000, 20_000) + JPEG[size_at + 4 :]
    tracemalloc.start()
    with pytest.raises(BadImage, match="20000 x 20000 pixels, past max_pixels=128000000"):
        check_image(bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("kind", ["raw", "JPEG", "PNG", "WEBP", "TIFF"])
def test_the_pixel_limit_is_settable(kind):
    cell = encoded(PIXELS, kind)
    decode_image(cell, max_pixels=120 * 160)
    with pytest.raises(BadImage, match="max_pixels"):
        decode_image(cell, max_pixels=120 * 160 - 1)
