"""JPEGs that are changed a little, in ways on which two decoders might disagree."""

import struct

from PIL import ExifTags, Image

from imaging.kernel.crafted import segment
from imaging.kernel.jpegs import random_jpeg

_FRAME, _SCAN = 0xC0, 0xDA


def mutated(rng, data, start, end):
    changed = bytearray(data)
    for at in rng.integers(start, end, rng.choice([1, 1, 2, 10])):
        length = min(int(rng.choice([1, 1, 1, 2, 200])), end - at)
        value = rng.choice([0, 0xFF, 0xFE, rng.integers(256), changed[at] ^ 1 << rng.integers(8)])
        changed[at : at + length] = bytes([value]) * length
    return bytes(changed)


def _split(jpeg):
    """The segments as [marker, body], and the rest of the file."""
    segments, at = [], 2
    while not segments or segments[-1][0] != _SCAN:
        marker, length = struct.unpack_from(">xBH", jpeg, at)
        segments.append([marker, bytearray(jpeg[at + 4 : at + 2 + length])])
        at += 2 + length
    return segments, jpeg[at:]


def random_exif(rng):
    exif, tags = Image.Exif(), ExifTags.Base
    exif.endian = "<>"[rng.integers(2)]
    exif.update({tags.Orientation: int(rng.choice([1, rng.integers(10)])), tags.Make: "a maker"})
    exif.update({tags.XResolution: 72.0, tags.WhitePoint: (0.3, 0.3), tags.Software: "\x01\x12\x01"})
    body = exif.tobytes()
    return mutated(rng, body, 4, len(body)) if rng.random() < 0.7 else body


def _change_segments(rng, segments):
    frame = next(body for marker, body in segments if marker == _FRAME)
    scan, anywhere = segments[-1][1], rng.integers(len(segments))
    match rng.integers(8):
        case 0:  # the clues to the colour space
            segments[:] = [each for each in segments if each[0] != 0xE0 or rng.random() < 0.3]
            adobe = b"Adobe\0\x64\0\0\0\0" + bytes([rng.integers(3)])
            segments[:0] = [[0xEE, adobe[: rng.integers(11, 14)]]] * rng.integers(2)
        case 1:
            names = [b"RGB", b"rgb", b"\0\1\2", b"\1\1\1", b"\1\2\1", b"\3\2\1", b"\1\x22\x23"][
                rng.integers(7)
            ]
            frame[6::3] = scan[1:-3:2] = names[: len(frame) // 3 - 2]
        case 2:
            frame[7] = rng.integers(6) << 4 | rng.integers(6)
        case 3:  # a table that is missing, or defined twice
            if segments[anywhere][0] not in (_FRAME, _SCAN):
                del segments[anywhere]
        case 4:
            marker, body = segments[rng.integers(len(segments))]
            if marker not in (_FRAME, _SCAN) and body:
                segments.insert(anywhere, [marker, mutated(rng, body, 0, len(body))])
        case 5:
            table = rng.integers(0, 2 ** rng.integers(1, 17), 64) * (rng.random(64) < rng.random())
            segments.insert(-1, [0xDB, bytes([0x10 + rng.integers(2)]) + table.astype(">u2").tobytes()])
        case 6:
            segments.insert(anywhere, [0xE1, random_exif(rng)])
        case 7:
            marker = rng.choice([0xC4, 0xCC, 0xDB, 0xDC, 0xDD, 0xE0, 0xE1, 0xE2, 0xEE, 0xFE])
            start = [b"", b"JFIF\0", b"JFXX\0", b"Exif\0\0", b"ICC_PROFILE\0", b"\xff\xd9"][rng.integers(6)]
            segments.insert(anywhere, [marker, start + rng.bytes(rng.choice([0, 2, 9, 20]))])


def mutants(rng, count):
    """Of one random JPEG."""
    jpeg = random_jpeg(rng, rng.choice([6, 40, 120]))
    for _ in range(count):
        segments, rest = _split(jpeg)
        for _ in range(rng.integers(4)):
            _change_segments(rng, segments)
        head = b"\xff\xd8" + b"".join(b"\xff" * (rng.random() < 0.02) + segment(*each) for each in segments)
        match rng.integers(6):
            case 0:
                head = mutated(rng, head, 2, len(head))
            case 1:
                rest = mutated(rng, rest, 0, len(rest))
            case 2:
                rest = rest[: -rng.choice([2, 2, 3])] + b"\xff" * rng.integers(3) + b"\xff\xd9"
                rest += rng.bytes(rng.integers(3))
        yield head + rest
