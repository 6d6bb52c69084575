"""The tags of a TIFF's first page. Pillow's reader refuses every layout that it has no mode for."""

from enum import IntEnum

import numpy as np

from .description import CONVERT, STORE_AS_ARRAY, BadImage, Header
from .orientation import UPRIGHT


class _Tag(IntEnum):
    WIDTH = 256
    HEIGHT = 257
    BITS = 258
    COMPRESSION = 259
    COLOURS = 262
    STRIP_STARTS = 273
    ORIENTATION = 274
    BANDS = 277
    STRIP_LENGTHS = 279
    PLANES = 284
    PALETTE = 320
    TILE_WIDTH = 322
    TILE_STARTS = 324
    TILE_LENGTHS = 325
    EXTRA_BANDS = 338
    SAMPLE_FORMAT = 339


_TAGS = frozenset(_Tag)
_PIECES = ((_Tag.STRIP_STARTS, _Tag.STRIP_LENGTHS), (_Tag.TILE_STARTS, _Tag.TILE_LENGTHS))
_INTEGER_BYTES = {1: 1, 3: 2, 4: 4, 6: 1, 8: 2, 9: 4, 16: 8, 17: 8}  # by the type of a tag
_PREMULTIPLIED, _STRAIGHT = 1, 2  # the kinds of alpha
_WHITE_IS_ZERO, _GRAY, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 1, 2, 3, 5, 6, 8
_LOG_GRAY, _LOG_RGB = 32844, 32845
_COLOUR_BANDS = {_WHITE_IS_ZERO: 1, _GRAY: 1, _PALETTE: 1, _LOG_GRAY: 1, _CMYK: 4}
_COLOUR_BANDS |= dict.fromkeys((_RGB, _YCBCR, _LAB, _LOG_RGB), 3)
_SIGNED = 2
_OTHER_SAMPLES = {3: "floating-point", 5: "complex", 6: "complex"}
# None, the three of fax, LZW, JPEG, the two of Deflate, and PackBits. OpenCV's wheels have no others.
_COMMON_COMPRESSIONS = {1, 2, 3, 4, 5, 7, 8, 32946, 32773}
_WEBP = 50001  # in newer wheels of OpenCV, and not in Pillow's


def _tags(data: bytes | bytearray) -> dict[int, np.ndarray]:
    """Views into the data."""
    order = "<" if data.startswith(b"II") else ">"
    word, count_bytes = (8, 8) if b"+" in data[2:4] else (4, 2)  # BigTIFF, or the classic one

    def numbers(size: int, offset: int, count: int = 1) -> np.ndarray:
        return np.frombuffer(data, f"{order}u{size}", count, offset)

    page = numbers(word, word).item()
    entry = np.dtype(
        [
            ("tag", f"{order}u2"),
            ("type", f"{order}u2"),
            ("count", f"{order}u{word}"),
            ("at", f"{order}u{word}"),
        ]
    )
    entries = np.frombuffer(data, entry, min(numbers(count_bytes, page).item(), 4096), page + count_bytes)
    tags: dict[int, np.ndarray] = {}
    for number, (tag, kind, count, offset) in enumerate(entries.tolist(), 1):
        if tag in _TAGS and (size := _INTEGER_BYTES.get(kind)) and 0 < count < 2**16:
            inline = page + count_bytes + number * entry.itemsize - word
            tags.setdefault(tag, numbers(size, inline if size * count <= word else offset, count))
    return tags


def _is_cut(tags: dict[int, np.ndarray], size: int) -> bool:
    ends = (
        int(tags[start][-1]) + int(tags[length][-1])
        for start, length in _PIECES
        if {start, length} <= tags.keys()
    )
    return any(end > size for end in ends)


def read_header(data: bytes) -> Header:
    tags = _tags(data)

    def first(tag: _Tag, default: int) -> int:
        return int(tags[tag][0]) if tag in tags else default

    bits, bands, sample_format = first(_Tag.BITS, 1), first(_Tag.BANDS, 1), first(_Tag.SAMPLE_FORMAT, 1)
    colours = first(_Tag.COLOURS, _GRAY)
    if colours not in _COLOUR_BANDS:
        raise BadImage(
            f"the TIFF is camera raw, or in a rare colour space (photometric {colours}); {CONVERT}"
        )
    if bands > max(4, _COLOUR_BANDS[colours] + 1):
        raise BadImage(f"the TIFF has {bands} bands, and a picture has at most 4; {STORE_AS_ARRAY}")
    if (sample_format in _OTHER_SAMPLES or bits > 16) and colours not in (_LOG_GRAY, _LOG_RGB):
        kind = f"{bits}-bit {_OTHER_SAMPLES.get(sample_format, 'integer')} samples"
        raise BadImage(f"the TIFF has {kind}, which have no agreed black and white; {STORE_AS_ARRAY}")

    alpha = first(_Tag.EXTRA_BANDS, 0)
    unused = bands - _COLOUR_BANDS[colours] - (alpha in (_PREMULTIPLIED, _STRAIGHT))
    note = ""
    if unused > 0:
        note = f"a TIFF has {bands} bands, and only the first {_COLOUR_BANDS[colours]} make its picture"
    elif alpha == _PREMULTIPLIED and colours != _RGB:
        note = "a gray TIFF has premultiplied alpha, so it is shown against black"
    compression, has_planes = first(_Tag.COMPRESSION, 1), bands > 1 and first(_Tag.PLANES, 1) == 2
    if has_planes and _is_cut(tags, len(data)):  # OpenCV 4.8 would fill in the missing planes
        raise BadImage("the TIFF is truncated")
    is_tiled = _Tag.TILE_WIDTH in tags
    has_cut_tiles = is_tiled and not has_planes and first(_Tag.WIDTH, 0) % first(_Tag.TILE_WIDTH, 1) != 0
    is_wide_gray = _COLOUR_BANDS[colours] == 1 and bits * bands > 8
    # OpenCV refuses some sizes of these. Older releases of Pillow garble them in YCbCr.
    has_plain_tiles = is_tiled and compression == 1 and colours != _YCBCR
    for_pillow = colours not in (_LOG_GRAY, _LOG_RGB) and (
        bits in (2, 4)
        or (bits == 1 and colours == _PALETTE)
        or (colours == _LAB and (bits, bands) == (8, 3) and not has_planes)  # libtiff tints it
        or (bits == 12 and bands == 1)
        or (alpha == _PREMULTIPLIED and colours == _RGB)
        or (colours == _CMYK and (bits, bands) != (8, 4))
        or compression not in {*_COMMON_COMPRESSIONS, _WEBP}
        or (is_wide_gray and has_cut_tiles)  # libtiff shifts the rows of these tiles
        or (has_plain_tiles and not has_planes and (bands == 1 or not is_wide_gray))
        or (has_plain_tiles and has_planes and bits == 8 and colours in (_RGB, _CMYK) and not note)
    )
    if for_pillow and has_planes and bits != 8 and compression == 1:  # Pillow would take them for 8 bits
        raise BadImage(cause_of_refusal(data))
    return Header(
        "TIFF",
        int(tags[_Tag.HEIGHT][0]),
        int(tags[_Tag.WIDTH][0]),
        first(_Tag.ORIENTATION, UPRIGHT),
        bits,
        signed=sample_format == _SIGNED and colours in (_WHITE_IS_ZERO, _GRAY, _RGB),
        inverted=colours == _WHITE_IS_ZERO,
        for_pillow=for_pillow,
        note=note,
    )


def as_stored(data: bytes, *, for_pillow: bool) -> bytes:
    """The file with tags that keep the codecs from turning it, inverting it or multiplying it by alpha."""
    changed = bytearray(data)
    tags = _tags(changed)
    if _Tag.ORIENTATION in tags:
        tags[_Tag.ORIENTATION][:] = UPRIGHT
    if _Tag.EXTRA_BANDS in tags and not for_pillow:
        tags[_Tag.EXTRA_BANDS][0] = _PREMULTIPLIED
    if _Tag.COLOURS in tags and tags[_Tag.COLOURS][0] == _WHITE_IS_ZERO:
        tags[_Tag.COLOURS][0] = _GRAY
    palette = tags.get(_Tag.PALETTE)
    if palette is not None and palette.itemsize == 2 and palette.max() < 256:
        palette *= 257  # some programs write 8-bit colours, which Pillow would show as black
    return bytes(changed)


def cause_of_refusal(data: bytes) -> str:
    tags = _tags(data)
    named = (_Tag.BANDS, _Tag.BITS, _Tag.COMPRESSION, _Tag.COLOURS)
    bands, bits, compression, colours = (int(tags[tag][0]) if tag in tags else 1 for tag in named)
    if _is_cut(tags, len(data)):
        return "the TIFF is truncated"
    if compression not in _COMMON_COMPRESSIONS:
        return f"the TIFF does not decode with its rare compression (number {compression}); {CONVERT}"
    is_gray = bands == 1 and colours in (_WHITE_IS_ZERO, _GRAY)
    is_plain = bits in (1, 8, 16) if is_gray else bits in (8, 16) and (colours, bands) == (_RGB, 3)
    has_planes = bands > 1 and _Tag.PLANES in tags and tags[_Tag.PLANES][0] == 2
    if has_planes or not is_plain:
        layout = f"{bands} band(s) of {bits} bits{' in planes' * bool(has_planes)}, photometric {colours}"
        return f"the TIFF's layout ({layout}) does not decode; if other programs open it, {CONVERT}"
    return "the TIFF is damaged"
