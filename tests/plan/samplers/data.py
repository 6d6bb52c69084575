"""What the samplers' datasets hold."""

import numpy as np

SIZES = [1, 2, 3, 4, 5, 6, 8, 11, 20, 40]
LABELS = np.random.default_rng(0).permutation(np.repeat(np.arange(10), SIZES))
WEIGHTS = np.arange(100) % 4 * 0.5
SEQUENCE_LENGTHS = [12, 3, 5, 20, 4, 9]
WORDS = ["<pad>", "<start>", "<end>", "<unk>", *(f"w{n}" for n in range(104))]


def captions_of(record):
    return [[4 + record] * (length + 1) for length in range(record % 3 + 1)]
