"""The ops that change colour, blur and add noise."""

import functools
import math

import cv2
import numpy as np

from feedline import ops

from . import adjust, kernel
from .draws import between, fractions, normal_quantiles, words
from .images import Images

_NO_JITTER = (1, 1, 1, 0)
_BLUR_REACH = 4  # in deviations; weights further out are too small to move a level


def jitter_draws(op: ops.ColorJitter, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The amounts of brightness, contrast, saturation and hue, and the order of the four."""
    draws = fractions(keys, 8)
    ranges = np.array([op.brightness, op.contrast, op.saturation, op.hue])
    return between(ranges, draws[:, :4]), draws[:, 4:].argsort(axis=1, kind="stable")


def color_jitter(op: ops.ColorJitter, images: Images, keys: np.ndarray) -> None:
    amounts, orders = jitter_draws(op, keys)
    changes = [
        [(kind, amount[kind]) for kind in order if amount[kind] != _NO_JITTER[kind]]
        for amount, order in zip(amounts.tolist(), orders.tolist(), strict=True)
    ]
    with images.only((amounts != _NO_JITTER).any(axis=1)):
        images.edit(lambda row, pixels: kernel.jitter(pixels, changes[row]))


def random_grayscale(op: ops.RandomGrayscale, images: Images, keys: np.ndarray) -> None:
    with images.only(fractions(keys, 1)[:, 0] < op.p):
        images.edit(lambda row, pixels: adjust.grayscale(pixels))


def gaussian_blur(op: ops.GaussianBlur, images: Images, keys: np.ndarray) -> None:
    sigmas = between(op.sigma, fractions(keys, 1)[:, 0]).tolist()
    width, height = np.asarray(op.kernel_size).tolist()

    def blur(row: int, pixels: np.ndarray) -> np.ndarray:
        useful = 2 * math.ceil(_BLUR_REACH * sigmas[row]) + 1
        across, down = (cv2.getGaussianKernel(min(side, useful), sigmas[row]) for side in (width, height))
        # Twice as fast as cv2.GaussianBlur, whose weights are also coarser.
        return cv2.sepFilter2D(pixels, -1, across, down, borderType=cv2.BORDER_REFLECT_101)

    images.edit(blur)


def gaussian_noise(op: ops.GaussianNoise, images: Images, keys: np.ndarray) -> None:
    table = _noise_levels(op.mean, op.sigma)

    def add_noise(row: int, pixels: np.ndarray) -> np.ndarray:
        noise = table.take(words(keys[row], pixels.shape))
        noise += pixels
        return (noise.clip(0, 255, out=noise) if op.clip else noise).astype(np.uint8)

    images.edit(add_noise)


@functools.lru_cache(maxsize=16)
def _noise_levels(mean: float, sigma: float) -> np.ndarray:
    return (255 * (mean + sigma * normal_quantiles())).astype(np.int16)  # truncated, as torchvision's is
