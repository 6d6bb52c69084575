"""JPEGs of several scans, written from coefficients by any valid plan, and mutants of such files."""

import itertools
import re
import struct

import cv2
import numpy as np

from imaging.kernel.crafted import random_code, segment
from imaging.kernel.jpegs import SAMPLINGS, picture
from imaging.kernel.mutants import mutated, random_exif

_NEXT_SEGMENT = re.compile(rb"\xff[^\x00\xd0-\xd7]")


def progressive(rng, longest_side):
    """As libjpeg writes them."""
    pixels = picture(rng, *rng.integers(1, longest_side + 1, 2).tolist())
    options = [cv2.IMWRITE_JPEG_PROGRESSIVE, 1, cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(1, 101))]
    options += [cv2.IMWRITE_JPEG_RST_INTERVAL, int(rng.choice([0, 0, 1, 5]))]
    if sampling := SAMPLINGS[rng.choice(list(SAMPLINGS))]:
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    return cv2.imencode(".jpg", pixels if sampling else pixels[..., 0], options)[1].tobytes()


def _spelt(value):
    size = value.bit_length()
    return f"{value if value > 0 else value + 2**size - 1:0{size}b}" if value else ""


def _symbols(rng, blocks, first, last, earlier_shift, shift):
    """For a segment of (component, block) pairs: a kind of table, a symbol and more bits each."""
    symbols, predictors, ended = [], [0, 0, 0], []

    def end_run():
        if ended:
            symbols.append((1, len(ended).bit_length() - 1 << 4, f"{len(ended):b}"[1:] + "".join(ended)))
            ended.clear()

    for component, block in blocks:
        if first == 0:
            difference, predictors[component] = (block[0] >> shift) - predictors[component], block[0] >> shift
            refinement = None, None, str(block[0] >> shift & 1)
            symbols.append(refinement if earlier_shift else (0, difference.bit_length(), _spelt(difference)))
        band = [int(value / 2**shift) for value in block[max(first, 1) : last + 1]]
        is_new = [abs(value) == 1 if earlier_shift else value != 0 for value in band]
        run, corrections = 0, ""
        for k, value in enumerate(band):
            while value and run > 15 and any(is_new[k:]):
                end_run()
                symbols.append((1, 0xF0, corrections))
                run, corrections = run - 16, ""
            if is_new[k]:
                end_run()
                symbols.append((1, run << 4 | value.bit_length(), _spelt(value) + corrections))
                run, corrections = 0, ""
            else:
                run, corrections = run + (not value), corrections + str(value & 1) * bool(value)
        ended += [corrections] * bool(run or corrections)
        if first == 0 or rng.random() < 0.1:
            end_run()
    end_run()
    return symbols


def _groups(rng, count):
    return [group.tolist() for group in np.split(np.arange(count), np.flatnonzero(rng.random(count) < 0.5))]


def _plan(rng, components, is_progressive):
    """For each scan: its components, its band, and the bits that are lacking before it and after it."""
    if not is_progressive:
        return [(group, 0, 63, 0, 0) for group in _groups(rng, components) if group][:: rng.choice([1, -1])]
    plan = []
    for shift in range(most := int(rng.integers(3)), -1, -1):
        plan += [
            (group, 0, 0, (shift + 1) * (shift < most), shift) for group in _groups(rng, components) if group
        ]
    for component in rng.permutation(components).tolist():
        edges = sorted({1, 64, *rng.integers(1, 64, rng.integers(3)).tolist()})
        for first, stop in itertools.pairwise(edges):
            for shift in range(most := int(rng.integers(4)), -1, -1):
                plan.append(([component], first, stop - 1, (shift + 1) * (shift < most), shift))
    return plan


def _mcus(planes, group, size, luma):
    """A scan of one component leaves out the blocks that only pad."""
    if group == [0]:
        return [[(0, planes[0][y, x].tolist())] for y, x in np.ndindex(*-(-size // 8))]
    sampling = [luma, (1, 1), (1, 1)]
    return [
        [
            (c, planes[c][y * sampling[c][0] + down, x * sampling[c][1] + across].tolist())
            for c in group
            for down, across in np.ndindex(*sampling[c])
        ]
        for y, x in np.ndindex(*planes[-1].shape[:2])
    ]


def _scan(rng, mcus, group, *band):
    interval = int(rng.choice([0, 0, 1, 2, 7]))
    step = interval or len(mcus)
    runs = ([block for mcu in mcus[at : at + step] for block in mcu] for at in range(0, len(mcus), step))
    segments, codes, slots = (
        [_symbols(rng, run, *band) for run in runs],
        {None: {None: ""}},
        rng.integers(4, size=2),
    )
    out = segment(0xDD, struct.pack(">H", interval))
    for kind in (0, 1):
        if used := {symbol for each in segments for table, symbol, _ in each if table == kind}:
            table, codes[kind] = random_code(rng, sorted(used))
            out += segment(0xC4, bytes([kind << 4 | slots[kind]]) + table)
    selectors = [number for c in group for number in (c + 1, slots[0] << 4 | slots[1])]
    out += segment(0xDA, bytes([len(group), *selectors, band[0], band[1], band[2] << 4 | band[3]]))
    for number, symbols in enumerate(segments):
        bits = "".join(codes[kind][symbol] + more for kind, symbol, more in symbols)
        bits += "1" * (-len(bits) % 8)
        out += bytes([0xFF, 0xD0 + (number - 1) % 8]) * (number > 0)
        out += int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    return out


def planned(rng, longest_side):
    """A sound file, with a random plan of scans, and random codes. Its quantizers change between scans."""
    size, components = rng.integers(1, longest_side + 1, 2), int(rng.choice([1, 3, 3]))
    luma = rng.integers(1, 3, 2) if components == 3 else np.ones(2, int)
    mcus, planes = -(-size // (8 * luma)), []
    for shape in [mcus * luma, mcus, mcus][:components]:
        is_used = rng.random((*shape, 64)) < rng.choice([0, 0.03, 0.3, 1], (*shape, 1))
        planes.append(rng.integers(-12, 13, (*shape, 64)) * is_used)
        planes[-1][..., 0] = rng.integers(-200, 200, shape)
    is_progressive = rng.random() < 0.8
    entries = bytes([1, luma[1] << 4 | luma[0], 0, 2, 0x11, 1, 3, 0x11, 1][: 3 * components])
    out = b"\xff\xd8" + segment(
        0xC2 if is_progressive else 0xC0, struct.pack(">BHHB", 8, *size, components) + entries
    )
    for number, (group, *band) in enumerate(_plan(rng, components, is_progressive)):
        for slot in (0, 1) if number == 0 or rng.random() < 0.3 else ():
            out += segment(0xDB, bytes([slot, *rng.integers(1, 5, 64)]))
        out += _scan(rng, _mcus(planes, group, size, luma), group, *band)
    return out + b"\xff\xd9"


def pieces_of(jpeg):
    """The segments between the first and the last marker, each with the data that follows it."""
    pieces, at = [], 2
    while at < len(jpeg) - 2:
        end = _NEXT_SEGMENT.search(jpeg, at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])).start()
        pieces.append(jpeg[at:end])
        at = end
    return pieces


def joined(pieces):
    return b"".join([b"\xff\xd8", *pieces, b"\xff\xd9"])


def scan_mutants(rng, count):
    """Of one random file of several scans."""
    jpeg = (progressive if rng.random() < 0.5 else planned)(rng, rng.choice([6, 24, 50]))
    for _ in range(count):
        pieces = pieces_of(jpeg)
        at, other = rng.integers(len(pieces), size=2)
        match rng.integers(8):
            case 0:
                del pieces[at : len(pieces) if rng.random() < 0.5 else at + 1]
            case 1:  # perhaps a scan with its tables
                pieces[other:other] = pieces[at : at + rng.integers(1, 4)]
            case 2:
                moved = [pieces.pop(at) for _ in pieces[at : at + rng.integers(1, 4)]]
                pieces[other:other] = moved
            case 3:
                pieces[at] = mutated(rng, pieces[at], 1, min(len(pieces[at]), 19))
            case 4 | 5:
                pieces[at] = mutated(rng, pieces[at], 0, len(pieces[at]))
            case 6:
                pieces[at] = pieces[at][: rng.choice([-1, len(pieces[at])])] + rng.choice(
                    [b"", b"\xff", b"\x7f"]
                )
            case 7:
                wide = bytes([0x10 + rng.integers(2)]) + rng.integers(0, 300, 64).astype(">u2").tobytes()
                adobe = b"Adobe\0\x64\0\0\0\0" + bytes([rng.integers(3)])
                extras = [
                    (0xDB, wide),
                    (0xEE, adobe),
                    (0xE1, random_exif(rng)),
                    (0xFE, b"\xff\xd9"),
                    (0xDC, b"\0\1"),
                ]
                pieces.insert(at, segment(*extras[rng.integers(len(extras))]))
        yield joined(pieces)
