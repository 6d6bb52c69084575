"""The DataLoader, with the least that numpy needs to do for each raw image."""

import random

import numpy as np

from ..corpus import Corpus
from ..workloads import Workload
from . import Batches, Settings, draws
from .loader import loader_batches


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    crop, flip = workload.steps
    side, margin = crop.size, crop.padding
    padded = np.zeros((side + 2 * margin, side + 2 * margin, 3), np.uint8)
    middle, places = padded[margin:-margin, margin:-margin], 2 * margin + 1
    # A gather along whole rows is much faster than a reversed view, which is copied three bytes at a time.
    mirrored = np.arange(side * 3).reshape(side, 3)[::-1].ravel()

    def load(pixels: np.ndarray) -> np.ndarray:
        if draws.flips(flip):
            pixels = pixels.reshape(side, -1).take(mirrored, 1, mode="wrap").reshape(pixels.shape)
        middle[...] = pixels
        top, left = divmod(int(random.random() * places**2), places)
        return padded[top : top + side, left : left + side]

    return loader_batches(load, workload, corpus, settings)
