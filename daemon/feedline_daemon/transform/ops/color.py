"""The ops that change colour, blur and add noise."""

import functools
import itertools
import math

import cv2
import numpy as np

from feedline import ops
from feedline_daemon.imaging import kernel

from ..draws import between, fractions, normal_quantiles, words
from ..render.recording import Recording
from . import adjustments
from .registry import implements

_NO_JITTER = (1, 1, 1, 0)
_CONTRAST_EARLY = (kernel.BRIGHTNESS, kernel.CONTRAST, kernel.SATURATION, kernel.HUE)
_CONTRAST_LATE = (kernel.BRIGHTNESS, kernel.SATURATION, kernel.HUE, kernel.CONTRAST)
_CHANNEL_ORDERS = list(itertools.permutations(range(3)))
_ONLY_MOVING = (ops.CenterCrop, ops.RandomCrop, ops.Pad, ops.RandomHorizontalFlip, ops.RandomVerticalFlip)
_BLUR_REACH = 4  # in deviations; weights further out are too small to move a level


def has_one_channel(images: Recording) -> bool:
    """Whether an earlier op has left one. Edits still get three, which noise must then keep equal."""
    return any(op.leaves_one_channel for op in images.pipeline.ops[: images.position])


def jitter_draws(op: ops.ColorJitter, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The amounts of brightness, contrast, saturation and hue, and the order of the four."""
    draws = fractions(keys, 8)
    ranges = np.array([op.brightness, op.contrast, op.saturation, op.hue])
    return between(ranges, draws[:, :4]), draws[:, 4:].argsort(axis=1, kind="stable")


@implements(ops.ColorJitter)
def color_jitter(op: ops.ColorJitter, images: Recording, keys: np.ndarray) -> None:
    amounts, orders = jitter_draws(op, keys)
    changes = _changes(amounts, orders)
    with images.only((amounts != _NO_JITTER).any(axis=1)):
        images.edit(lambda row, pixels: kernel.jitter(pixels, changes[row]))


@implements(ops.RandomPhotometricDistort)
def photometric_distort(op: ops.RandomPhotometricDistort, images: Recording, keys: np.ndarray) -> None:
    draws = fractions(keys, 11)
    is_made = draws[:, :5] < op.p
    drawn = between(np.array([op.brightness, op.contrast, op.saturation, op.hue]), draws[:, 5:9])
    amounts = np.where(is_made[:, :4], drawn, _NO_JITTER)
    orders = np.where(draws[:, 9:10] < 0.5, _CONTRAST_EARLY, _CONTRAST_LATE)
    changes = _changes(amounts, orders)
    shuffles = (draws[:, 10] * len(_CHANNEL_ORDERS)).astype(np.int64) * is_made[:, 4]

    def distort(row: int, pixels: np.ndarray) -> np.ndarray:
        pixels = kernel.jitter(pixels, changes[row])
        if not shuffles[row]:
            return pixels
        planes = cv2.split(pixels)
        return cv2.merge([planes[channel] for channel in _CHANNEL_ORDERS[shuffles[row]]], dst=pixels)

    with images.only((amounts != _NO_JITTER).any(axis=1) | (shuffles > 0)):
        images.edit(distort, pointwise=amounts[:, kernel.CONTRAST] == 1)  # contrast needs the mean


def _changes(amounts: np.ndarray, orders: np.ndarray) -> list[list[tuple[int, float]]]:
    return [
        [(kind, amount[kind]) for kind in order if amount[kind] != _NO_JITTER[kind]]
        for amount, order in zip(amounts.tolist(), orders.tolist(), strict=True)
    ]


@implements(ops.RandomGrayscale)
def random_grayscale(op: ops.RandomGrayscale, images: Recording, keys: np.ndarray) -> None:
    with images.only(fractions(keys, 1)[:, 0] < op.p):
        images.edit(lambda row, pixels: adjustments.grayscale(pixels))


@implements(ops.Grayscale)
def grayscale(op: ops.Grayscale, images: Recording, keys: np.ndarray) -> None:
    """The last pass of a gray result takes the luma anyway, so an edit is only for the ops in between."""
    later = images.pipeline.ops[images.position + 1 :]
    on_uint8 = itertools.takewhile(lambda each: not each.float_type, later)
    if not op.leaves_one_channel or not all(isinstance(each, _ONLY_MOVING) for each in on_uint8):
        images.edit(lambda row, pixels: kernel.jitter(pixels, [(kernel.SATURATION, 0.0)]))


@implements(ops.RandomSolarize)
def random_solarize(op: ops.RandomSolarize, images: Recording, keys: np.ndarray) -> None:
    with images.only(fractions(keys, 1)[:, 0] < op.p):
        images.edit(lambda row, pixels: adjustments.solarize(pixels, op.threshold))


@implements(ops.GaussianBlur)
def gaussian_blur(op: ops.GaussianBlur, images: Recording, keys: np.ndarray) -> None:
    sigmas = between(op.sigma, fractions(keys, 1)[:, 0]).tolist()
    width, height = np.asarray(op.kernel_size).tolist()

    def blur(row: int, pixels: np.ndarray) -> np.ndarray:
        useful = 2 * math.ceil(_BLUR_REACH * sigmas[row]) + 1
        across, down = (cv2.getGaussianKernel(min(side, useful), sigmas[row]) for side in (width, height))
        # Twice as fast as cv2.GaussianBlur, whose weights are also coarser.
        return cv2.sepFilter2D(pixels, -1, across, down, borderType=cv2.BORDER_REFLECT_101)

    images.edit(blur)


@implements(ops.PillowBlur)
def pillow_blur(op: ops.PillowBlur, images: Recording, keys: np.ndarray) -> None:
    decision, radius = fractions(keys, 2).T
    radii = between(op.radius, radius).tolist()
    with images.only(decision < op.p):
        images.edit(lambda row, pixels: kernel.blur(pixels, radii[row]))


@implements(ops.GaussianNoise)
def gaussian_noise(op: ops.GaussianNoise, images: Recording, keys: np.ndarray) -> None:
    table, is_gray = _noise_levels(op.mean, op.sigma), has_one_channel(images)

    def add_noise(row: int, pixels: np.ndarray) -> np.ndarray:
        noise = table.take(words(keys[row], pixels.shape))
        if is_gray:
            noise[:] = noise[..., :1]
        noise += pixels
        return (noise.clip(0, 255, out=noise) if op.clip else noise).astype(np.uint8)

    images.edit(add_noise)


@functools.lru_cache(maxsize=16)
def _noise_levels(mean: float, sigma: float) -> np.ndarray:
    return (255 * (mean + sigma * normal_quantiles())).astype(np.int16)  # truncated, as torchvision's is
