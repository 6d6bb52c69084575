"""JPEGs that are written from coefficients, with any Huffman code, and blocks at the edge of the bound."""

import struct

import numpy as np

_FREQUENCIES = sorted(np.ndindex(8, 8), key=lambda f: (sum(f), f[0] if sum(f) % 2 else f[1]))
_WAVES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_WAVES[0] /= np.sqrt(2)
# From coefficients in zig-zag order to samples around mid-gray, and transposed, back.
BASIS = np.array([np.outer(_WAVES[v], _WAVES[u]).ravel() for v, u in _FREQUENCIES])


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _symbols(block, predictor):
    """Each with its kind of table and its value."""
    difference, run = block[0] - predictor, 0
    yield 0, difference.bit_length(), difference
    for value in block[1:]:
        if value:
            yield from [(1, 0xF0, 0)] * (run // 16)
            yield 1, run % 16 << 4 | value.bit_length(), value
        run = 0 if value else run + 1
    if run:
        yield 1, 0, 0


def random_code(rng, symbols):
    """A table's bytes, and each symbol's bits. It may be lopsided or leave most codes unused."""
    lengths, room, longest = [], 2**16 - 1, rng.choice([2, 9, 17])
    for left in reversed(range(len(symbols))):
        length = int(rng.integers(1, longest))
        while room - 2 ** (16 - length) < left:
            length += 1
        lengths.append(length)
        room -= 2 ** (16 - length)
    symbols, codes, used = rng.permutation(symbols).tolist(), {}, 0
    for symbol, length in zip(symbols, sorted(lengths), strict=True):
        codes[symbol] = f"{used:016b}"[:length]
        used += 2 ** (16 - length)
    return bytes([*map(lengths.count, range(1, 17)), *symbols]), codes


def gray_jpeg(rng, blocks, quantizers):
    """One row of blocks. All are in zig-zag order."""
    blocks = np.asarray(blocks).tolist()
    predictors = [0, *(block[0] for block in blocks)]
    symbols = [each for pair in zip(blocks, predictors, strict=False) for each in _symbols(*pair)]
    tables = [random_code(rng, sorted({s for kind, s, _ in symbols if kind == k})) for k in range(2)]
    bits = "".join(
        tables[kind][1][symbol] + f"{value - (value < 0) & 0xFFFF:016b}"[16 - symbol % 16 :]
        for kind, symbol, value in symbols
    )
    bits += "1" * (-len(bits) % 8)
    wide = int(max(quantizers) > 255)
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xDB, bytes([wide << 4]) + np.asarray(quantizers, ">u2" if wide else "u1").tobytes()),
            segment(0xC1, struct.pack(">BHH4B", 8, 8, 8 * len(blocks), 1, 1, 0x11, 0)),
            segment(0xC4, b"\x00" + tables[0][0] + b"\x10" + tables[1][0]),
            segment(0xDA, bytes([1, 1, 0, 0, 63, 0])),
            int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0"),
            b"\xff\xd9",
        ]
    )


def _random_shape(rng):
    """Coefficients that strain a sample, a sum between the passes, or the estimate of a block's weight."""
    match rng.integers(5):
        case 0:
            return BASIS @ rng.choice([-1, 1], 64)
        case 1:
            return BASIS @ np.sign(BASIS[rng.integers(64)] + BASIS[rng.integers(64)])
        case 2:
            return np.sign(BASIS[:, rng.integers(64)]) * (rng.random(64) < rng.random())
        case 3:
            return np.isin(np.arange(64), [0, 4][rng.integers(2) :]) * rng.choice([-1, 1], 64)
    return np.isin(np.arange(64), rng.integers(64, size=rng.integers(1, 4))) * rng.normal(size=64)


def around_the_bound(rng, filler):
    """A JPEG with one extreme block among `filler` mild ones, and how far its samples reach from mid-gray."""
    quantizers = rng.integers(1, rng.choice([2, 2, 4, 30]), 64)
    if rng.random() < 0.3:
        quantizers[rng.integers(64, size=3)] = rng.choice([0, 255, 2100, 4097, 32768, 65535], 3)
    blocks = rng.integers(-3, 4, (filler + 1, 64)) * (rng.random((filler + 1, 64)) < 0.5) * (quantizers < 30)
    shape = _random_shape(rng) * (quantizers > 0)
    reach = rng.choice(
        [rng.uniform(505, 520), rng.uniform(300, 700), 2 ** rng.uniform(9, 16)], p=[0.6, 0.2, 0.2]
    )
    scaled = shape * reach / max(np.abs(shape @ BASIS).max(), 1e-9) / np.maximum(quantizers, 1)
    blocks[rng.integers(filler + 1)] = np.clip(scaled.round(), -32000, 32000)
    return gray_jpeg(rng, blocks, quantizers), np.abs(blocks * quantizers @ BASIS).max()
