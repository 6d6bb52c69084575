"""A sound file of every depth, sign, alpha and band count of each format, and what it must give."""

import io
import itertools
import struct
import zlib
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image, features

HEIGHT, WIDTH = 21, 40


class Kind(NamedTuple):
    file: bytes
    shows: np.ndarray | None = None  # in levels of 0 to 255; None if it is refused
    message: str = ""  # a part of the refusal or the note
    tolerance: float = 1


def samples(bands, white=255):
    values = np.random.default_rng(bands).integers(0, white + 1, (HEIGHT, WIDTH, bands))
    return values.astype(np.uint8 if white < 256 else np.uint16)


def shown(values, white=255):
    return (values[:, :, :3] if values.shape[2] > 2 else values[:, :, [0, 0, 0]]) * (255 / white)


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def as_pillow_shows(file, tolerance=0):
    return Kind(file, np.asarray(Image.open(io.BytesIO(file)).convert("RGB")), tolerance=tolerance)


def in_mode(mode):
    if mode in ("1", "P"):
        return in_mode("RGB").convert(mode)
    return Image.frombytes(mode, (WIDTH, HEIGHT), samples(Image.getmodebands(mode)).tobytes())


def packed_rows(values, bits):
    digits = values.reshape(HEIGHT, -1, 1) >> np.arange(bits)[::-1] & 1
    return np.packbits(digits.reshape(HEIGHT, -1), axis=1)


def png(values, bits, colour_type, **extra):
    rows = np.pad(packed_rows(values, bits), ((0, 0), (1, 0)))
    header = struct.pack(">IIBB3x", WIDTH, HEIGHT, bits, colour_type)
    chunks = {"IHDR": header, **extra, "IDAT": zlib.compress(rows.tobytes()), "IEND": b""}
    named = [name.encode() + body for name, body in chunks.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in named
    )


def pngs():
    for bits, (bands, colour_type) in itertools.product((1, 2, 4, 8, 16), {1: 0, 2: 4, 3: 2, 4: 6}.items()):
        if bits >= 8 or bands == 1:
            values = samples(bands, 2**bits - 1)
            yield f"{bands}x{bits}", Kind(png(values, bits, colour_type), shown(values, 2**bits - 1))
            if bands in (1, 3):
                keyed = png(values, bits, colour_type, tRNS=values[0, 0].astype(">u2").tobytes())
                yield f"{bands}x{bits} keyed", Kind(keyed, shown(values, 2**bits - 1))
    for bits in (1, 2, 4, 8):
        values, palette = samples(1, 2**bits - 1), samples(3).reshape(-1, 3)[: 2**bits]
        file = png(values, bits, 3, PLTE=palette.tobytes(), tRNS=b"\0\x40")
        yield f"palette {bits}", Kind(file, palette[values[:, :, 0]])
    for used in (8, 12, 14):
        values = samples(1, 2**used - 1)
        yield f"{used} of 16", Kind(png(values, 16, 0), shown(values, 65535), "little of its range")
    deep, frame = samples(3, 65535), struct.pack(">IIIIIHH2x", 0, WIDTH, HEIGHT, 0, 0, 1, 1)
    file = png(deep, 16, 2, acTL=struct.pack(">II", 1, 0), fcTL=frame)
    yield "animation 16", Kind(file, shown(deep, 65535))
    frames = {"save_all": True, "default_image": True, "append_images": [in_mode("L").convert("RGB")] * 2}
    yield "animation with a still", Kind(saved(in_mode("RGB"), "PNG", **frames), samples(3))
    yield "gamma", Kind(png(samples(3), 8, 2, gAMA=(100_000).to_bytes(4)), samples(3))


def pnms():
    for bands, white in itertools.product((1, 3), (1, 15, 100, 255, 256, 1023, 4095, 65535)):
        values = samples(bands, white)
        text = " ".join(map(str, values.ravel())).encode() + b"\n"
        binary = values.astype(">u2" if white > 255 else "u1").tobytes()
        for number, body in ((2 + bands // 3, text), (5 + bands // 3, binary)):
            file = b"P%d\n# 1 comment\n%d %d\n%d\n" % (number, WIDTH, HEIGHT, white) + body
            yield f"P{number} {white}", Kind(file, shown(values, white))
    yield "no last newline", as_pillow_shows(b"P2 2 1 255 7 9")
    yield "P1", as_pillow_shows(b"P1\n3 2\n0 1 0\n110\n")


def tiff(values, photometric, **options):
    if options.get("planarconfig") == "separate":
        values = values.transpose(2, 0, 1)
    tifffile.imwrite(file := io.BytesIO(), values.squeeze(), photometric=photometric, **options)
    return file.getvalue()


TIFF_LAYOUTS = {
    "strips": {"rowsperstrip": 8},
    "planes": {"planarconfig": "separate"},
    "tiles": {"tile": (16, 16), "compression": "zlib"},
    "plain tiles": {"tile": (16, 16)},
    "tiled planes": {"tile": (16, 16), "planarconfig": "separate", "compression": "zlib"},
    "big": {"bigtiff": True, "byteorder": ">"},
    "lzma": {"compression": "lzma"},
}


def tiffs():
    for (layout, options), white, bands in itertools.product(
        TIFF_LAYOUTS.items(), (255, 65535), (1, 2, 3, 4)
    ):
        values, colours = samples(bands, white), "rgb" if bands > 2 else "minisblack"
        name = f"{layout} {bands}x{white}"
        if bands == 1 and "planarconfig" in options:
            continue
        file = tiff(values, colours, extrasamples=["unassalpha"] * (1 - bands % 2), **options)
        cause = {"lzma": "compression", "tiles": "layout", "plain tiles": "layout"}.get(layout)
        is_rare = cause and (bands, white) == (2, 65535)
        yield name, Kind(file, None, cause) if is_rare else Kind(file, shown(values, white))
    for white in (255, 65535):
        gray, four = samples(1, white), samples(4, white)
        for layout in ("strips", "plain tiles", "lzma"):
            file = tiff(gray, "miniswhite", **TIFF_LAYOUTS[layout])
            yield f"white is zero {layout} {white}", Kind(file, 255 - shown(gray, white))
        file = tiff(samples(2, white), "miniswhite", extrasamples=["unassalpha"], planarconfig="separate")
        yield f"white is zero planes {white}", Kind(file, 255 - shown(samples(2, white), white))
        palette = samples(3).reshape(-1, 3)[:256]
        for layout in ("strips", "plain tiles"):
            colours = palette.T.astype("u2") * (white // 255)
            file = tiff(samples(1), "palette", colormap=colours, **TIFF_LAYOUTS[layout])
            yield f"palette to {white} {layout}", Kind(file, palette[samples(1)[:, :, 0]])
        file = tiff(four, "minisblack", extrasamples=[0] * 3, planarconfig="contig", **TIFF_LAYOUTS["tiles"])
        yield f"tiled bands {white}", Kind(file, None, "4 band")
        yield f"CMYK {white}", as_pillow_shows(tiff(four, "separated"), 2)
        yield f"premultiplied {white}", as_pillow_shows(tiff(four, "rgb", extrasamples=["assocalpha"]))
        file = tiff(four, "rgb", extrasamples=["unspecified"])
        yield f"infrared {white}", Kind(file, shown(four, white), "4 bands")
        for bands, planes in itertools.product((2, 3, 4, 5, 13), ("contig", "separate")):
            values = samples(bands, white)
            file = tiff(values, "minisblack", planarconfig=planes, extrasamples=[0] * (bands - 1))
            first = shown(values[:, :, :1], white) if bands <= 4 else None
            yield f"{bands} bands {planes} {white}", Kind(file, first, f"{bands} bands")
    for bands, colours in ((1, "minisblack"), (3, "rgb")):
        for dtype in ("f2", "f4", "f8", "u4", "i4", "u8", "c8"):
            cause = {"f": "floating-point", "c": "complex"}.get(dtype[0], "-bit integer")
            yield f"{bands} {dtype}", Kind(tiff(samples(bands).astype(dtype), colours), None, cause)
        for dtype, white in (("i1", 255), ("i2", 65535)):
            values = samples(bands, white // 2).astype(dtype)
            yield f"{bands} {dtype}", Kind(tiff(values, colours), shown(values, white))
            yield f"{bands} negative {dtype}", Kind(tiff(values - 100, colours), None, "negative")
    yield "white is zero, negative", Kind(tiff(np.full((4, 4, 1), -5, "i1"), "miniswhite"), None, "negative")
    for bits in (2, 4, 10, 12, 14):  # tifffile packs no such samples by itself
        values = samples(1, 2**bits - 1)
        file = io.BytesIO(tiff(packed_rows(values, bits), "minisblack"))
        with tifffile.TiffFile(file) as opened:
            opened.pages[0].tags["ImageWidth"].overwrite(WIDTH)
            opened.pages[0].tags["BitsPerSample"].overwrite(bits)
        is_rare = bits in (10, 14)
        shows = None if is_rare else shown(values, 2**bits - 1)
        yield f"{bits} bits", Kind(file.getvalue(), shows, f"{bits} bits" * is_rare)
    for mode, compression in itertools.product(("RGB", "RGBA", "LA", "P"), ("tiff_lzw", "packbits")):
        yield f"{mode} {compression}", as_pillow_shows(saved(in_mode(mode), "TIFF", compression=compression))
    yield "YCbCr", as_pillow_shows(saved(in_mode("YCbCr"), "TIFF", compression="tiff_lzw"), 2)
    yield (
        "plain tiled planes",
        Kind(tiff(samples(3), "rgb", planarconfig="separate", tile=(16, 16)), samples(3)),
    )
    yield "Lab", as_pillow_shows(saved(in_mode("LAB"), "TIFF"))
    yield "fax", as_pillow_shows(saved(in_mode("1"), "TIFF", compression="group4"))
    yield "JPEG", as_pillow_shows(saved(in_mode("RGB"), "TIFF", compression="jpeg"), 2)


def bmp(pixels, bits, masks=b"", palette=b""):
    header = struct.pack("<IiiHHI20x", 40, WIDTH, -HEIGHT, 1, bits, 3 if masks else 0) + masks + palette
    return b"BM" + struct.pack("<I4sI", 0, b"used", 14 + len(header)) + header + pixels.tobytes()


def with_depth(jpeg_2000, bands, depth):
    changed = bytearray(jpeg_2000)
    start = changed.index(b"\xffO\xffQ") + 42
    changed[start : start + 3 * bands : 3] = [depth] * bands
    if b"ihdr" in changed:
        changed[changed.index(b"ihdr") + 14] = depth
    return bytes(changed)


def others():
    modes = {
        "JPEG": "L RGB CMYK",
        "GIF": "1 L P",
        "BMP": "1 L P RGB RGBA",
        "PPM": "1",
        "TIFF": "1 P PA CMYK",
        "WEBP": "L RGB RGBA",
        "JPEG2000": "L LA RGB RGBA",
        "AVIF": "L RGB RGBA" * ("avif" in features.modules),
    }
    for kind, names in modes.items():
        for mode in names.split():
            file = saved(in_mode(mode), kind, lossless=True, exact=True)
            yield f"{kind} {mode}", as_pillow_shows(file, 2 if mode == "CMYK" else 0)
    yield "GIF transparent", as_pillow_shows(saved(in_mode("P"), "GIF", transparency=3))
    yield "WEBP lossy RGBA", as_pillow_shows(saved(in_mode("RGBA"), "WEBP"))
    for kind in ("GIF", "WEBP", "PNG"):
        frames = {"save_all": True, "append_images": [in_mode("RGB").convert("RGBA")]}
        yield f"{kind} animation", as_pillow_shows(saved(in_mode("RGBA"), kind, **frames))
    grays = np.arange(16, dtype="u1").repeat(4).tobytes()
    yield "BMP 4-bit gray", Kind(bmp(packed_rows(samples(1, 15), 4), 4, palette=grays), shown(samples(1, 15)))
    yield "BMP 555", as_pillow_shows(bmp(samples(2), 16))
    yield "BMP 565", as_pillow_shows(bmp(samples(2), 16, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)))
    yield "BMP XBGR", as_pillow_shows(bmp(samples(4), 32, struct.pack("<3I", 255 << 24, 255 << 16, 255 << 8)))
    yield "BMP 444", Kind(bmp(samples(2), 16, struct.pack("<3I", 0xF00, 0xF0, 0xF)), None, "layout")

    deep = Image.fromarray(samples(1, 65535)[:, :, 0])
    for wrapping, options in {"boxed": {}, "bare": {"no_jp2": True}}.items():
        file = saved(deep, "JPEG2000", **options)
        yield f"JPEG2000 {wrapping} 16", Kind(file, shown(samples(1, 65535), 65535))
        yield f"JPEG2000 {wrapping} signed", Kind(with_depth(file, 1, 0x8F), None, "signed")
        for bands, mode in enumerate(("L", "LA", "RGB", "RGBA"), 1):
            for bits in (4, 8, 12):  # samples are coded around the middle of their range
                values = samples(bands, 2 ** min(bits, 8) - 1)
                coded = Image.frombytes(mode, (WIDTH, HEIGHT), (values + 120 * (bits == 4)).tobytes())
                file = with_depth(saved(coded, "JPEG2000", **options), bands, bits - 1)
                shows = shown(values + 1920.0 * (bits == 12), 2**bits - 1)
                kind = Kind(file, shows, "little of its range" * (bits == 12), 1.5)
                yield f"JPEG2000 {wrapping} {bands}x{bits}", kind

    jpeg = saved(in_mode("RGB"), "JPEG")
    odd = jpeg[:2] + b"\xff\xee\0\x07Adobe" + jpeg[2:]
    yield "JPEG short metadata", as_pillow_shows(jpeg)._replace(file=odd)
    yield "JPEG 12", Kind(jpeg.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"), None, "12-bit")
    yield "JPEG-LS", Kind(jpeg.replace(b"\xff\xc0\0\x11", b"\xff\xf7\0\x11"), None, "JPEG-LS")
    yield "HEIC", Kind(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", None, "HEIC format")
    yield "ICO", Kind(saved(in_mode("RGB"), "ICO"), None, "ICO format")
    yield "PFM", Kind(b"Pf\n1 1\n-1.0\n\0\0\0\0", None, "PFM format")
    yield "WAV", Kind(b"RIFF\x24\0\0\0WAVEfmt ", None, "not an image")


def in_some_releases():
    """Kinds that not every release of OpenCV or Pillow decodes, each with the cause of its refusal."""
    deep = samples(3, 65535)
    yield Kind(tiff(deep, "rgb", planarconfig="separate", tile=(16, 16)), shown(deep, 65535), "in planes")
    ycbcr = in_mode("RGB").convert("YCbCr")
    yield Kind(tiff(np.asarray(ycbcr), "ycbcr", subsampling=(1, 1), tile=(16, 16)), samples(3), "layout", 4)
    file = saved(in_mode("RGBA"), "JPEG2000").replace(b"colr\1\0\0\0\0\0\x10", b"colr\1\0\0\0\0\0\x0c")
    yield Kind(file, np.asarray(in_mode("CMYK").convert("RGB")), "CMYK")


KINDS = {
    f"{prefix}{name}": kind
    for prefix, kinds in {"PNG ": pngs, "PNM ": pnms, "TIFF ": tiffs, "": others}.items()
    for name, kind in kinds()
}
