"""PNGs with any mix of filters and deflate blocks, and mutants of them whose checksums still hold."""

import struct
import zlib

import numpy as np

from imaging.kernel.jpegs import noise, picture
from imaging.kernel.mutants import mutated, random_exif

_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_STRATEGIES = [zlib.Z_DEFAULT_STRATEGY, zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED]
_OTHER_CHUNKS = (
    b"cHRM eXIf gAMA iCCP iTXt pHYs sBIT sRGB tEXt tIME zTXt PLTE tRNS bKGD acTL IHDR IDAT IEND ABCD".split()
)


def random_pixels(rng, longest_side):
    """HWC, with 1 to 4 channels. Few levels make ties for Paeth's filter, and matches."""
    height, width = rng.integers(1, longest_side + 1, 2).tolist()
    pixels = np.dstack([picture(rng, height, width), noise(rng, height, width, 1)])
    return pixels[..., : rng.integers(1, 5)] // rng.choice([1, 1, 40]).astype(np.uint8)


def filtered(rng, pixels):
    padded = np.pad(pixels.astype(int), [(1, 0), (1, 0), (0, 0)])
    left, above, corner = neighbours = np.stack([padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]])
    paeth = np.choose(abs(left + above - corner - neighbours).argmin(axis=0), neighbours)
    filters = rng.choice(rng.integers(5, size=3), len(pixels))
    predicted = np.choose(filters[:, None, None], [0, left, above, (left + above) // 2, paeth])
    return np.c_[filters, (pixels - predicted).reshape(len(pixels), -1)].astype(np.uint8).tobytes()


def deflated(rng, data):
    level, window, memory, strategy = rng.integers([0, 9, 1, 0], [10, 16, 10, len(_STRATEGIES)]).tolist()
    packer, cut = (
        zlib.compressobj(level, zlib.DEFLATED, window, memory, _STRATEGIES[strategy]),
        rng.integers(len(data) + 1),
    )
    start = packer.compress(data[:cut]) + packer.flush(rng.choice([zlib.Z_NO_FLUSH, zlib.Z_SYNC_FLUSH]))
    return start + packer.compress(data[cut:]) + packer.flush()


def chunks_of(rng, shape, stream):
    header = struct.pack(">IIBB3x", shape[1], shape[0], 8, _COLOR_TYPES[shape[2]])
    cut = rng.integers(len(stream) + 1)
    return [(b"IHDR", header), (b"IDAT", stream[:cut]), (b"IDAT", stream[cut:]), (b"IEND", b"")]


def as_file(chunks):
    whole = (
        struct.pack(">I", len(body)) + name + body + zlib.crc32(name + body).to_bytes(4)
        for name, body in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(whole)


def as_png(rng, pixels):
    return as_file(chunks_of(rng, pixels.shape, deflated(rng, filtered(rng, pixels))))


def stream_mutant(rng, rows):
    """It may be sound."""
    stream = deflated(rng, rows)
    match rng.integers(6):
        case 0:
            return deflated(rng, mutated(rng, rows, 0, len(rows)))
        case 1:
            return deflated(rng, rows[: -rng.integers(1, 20)] + bytes(rng.integers(40)))
        case 2:
            return mutated(rng, stream, 0, min(len(stream), rng.choice([40, len(stream)])))
        case 3:
            return stream[: -rng.integers(1, 6)] + stream[len(stream) - rng.integers(6) :]
        case 4:  # a window that may be too small
            method = int(rng.integers(9)) << 4 | 8
            return bytes([method, -(method << 8) % 31]) + stream[2:]
    return stream


def png_mutants(rng, count):
    """Of one random picture."""
    pixels = random_pixels(rng, rng.choice([4, 40]))
    rows = filtered(rng, pixels)
    for _ in range(count):
        in_stream = rng.random() < 0.5
        chunks = chunks_of(rng, pixels.shape, (stream_mutant if in_stream else deflated)(rng, rows))
        for _ in range(0 if in_stream else rng.integers(1, 3)):
            name = _OTHER_CHUNKS[rng.integers(len(_OTHER_CHUNKS))]
            bodies = [
                rng.bytes(rng.choice([0, 1, 2, 3, 4, 7, 9, 32])),
                b"a\0\0" + zlib.compress(rows),
                random_exif(rng)[6:],
            ]
            chunks.insert(rng.integers(1, len(chunks)), (name, bodies[rng.choice([0, 0, 1, 2])]))
        if rng.random() < 0.1:
            chunks[0] = b"IHDR", mutated(rng, chunks[0][1], 0, 13)
        file = as_file(chunks)
        yield mutated(rng, file, 8, len(file)) if rng.random() < 0.1 else file
