"""Changes of colour and tone to one HWC RGB uint8 image. Each may overwrite the pixels it is given."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

_ROUND_DOWN = -0.499  # OpenCV rounds to the nearest level, where torchvision truncates
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
_UNCHANGED = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]])


def grayscale(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def sharpness(pixels: np.ndarray, factor: float) -> np.ndarray:
    """The outermost pixels stay as they are."""
    weights = factor * _UNCHANGED + (1 - factor) * _SMOOTH
    pixels[1:-1, 1:-1] = cv2.filter2D(pixels, -1, weights, delta=_ROUND_DOWN)[1:-1, 1:-1]
    return pixels


def posterize(pixels: np.ndarray, bits: float) -> np.ndarray:
    return np.bitwise_and(pixels, 256 - (256 >> int(bits)), out=pixels)


def solarize(pixels: np.ndarray, threshold: float) -> np.ndarray:
    """A mask is several times faster than a look-up table."""
    _, bright = cv2.threshold(pixels, math.ceil(threshold) - 1, 255, cv2.THRESH_BINARY)
    return np.bitwise_xor(pixels, bright, out=pixels)


def invert(pixels: np.ndarray) -> np.ndarray:
    return np.invert(pixels, out=pixels)


def solarize_add(pixels: np.ndarray, levels: float) -> np.ndarray:
    """Brighten the darker half of the levels, by at most 128."""
    _, added = cv2.threshold(pixels, 127, int(levels), cv2.THRESH_BINARY_INV)
    return np.add(pixels, added, out=pixels)


def blend(pixels: np.ndarray, other: np.ndarray, share: float) -> np.ndarray:
    """Move `share` of the way to `other`, or beyond it."""
    return cv2.addWeighted(pixels, 1 - share, other, share, _ROUND_DOWN, dst=pixels)


def weighted_sum(images: Iterable[np.ndarray], weights: Iterable[float]) -> np.ndarray:
    total = None
    for pixels, weight in zip(images, weights, strict=True):
        share = np.multiply(pixels, np.float32(weight), dtype=np.float32)
        total = share if total is None else np.add(total, share, out=total)
    assert total is not None
    return np.asarray(total.astype(np.uint8))


def pillow_sharpness(pixels: np.ndarray, factor: float) -> np.ndarray:
    """Unlike `sharpness` it rounds the smoothed image, as Pillow does, which a large factor shows."""
    pixels[1:-1, 1:-1] = blend(cv2.filter2D(pixels, -1, _SMOOTH), pixels, factor)[1:-1, 1:-1]
    return pixels


def autocontrast(pixels: np.ndarray) -> np.ndarray:
    planes = cv2.split(pixels)
    for plane in planes:
        darkest, lightest, _, _ = cv2.minMaxLoc(plane)
        if darkest < lightest:
            gain = 255 / (lightest - darkest)
            cv2.addWeighted(plane, gain, plane, 0, _ROUND_DOWN - darkest * gain, dst=plane)
    return cv2.merge(planes, dst=pixels)


def equalize(pixels: np.ndarray) -> np.ndarray:
    """Pillow's equalization, which spaces the levels differently from cv2.equalizeHist."""
    planes = cv2.split(pixels)
    for plane in planes:
        counts = cv2.calcHist([plane], [0], None, [256], [0, 256]).ravel().astype(np.int64)
        darker = counts.cumsum() - counts
        step = darker[counts.nonzero()[0][-1]] // 255
        if step:
            cv2.LUT(plane, np.minimum((darker + step // 2) // step, 255).astype(np.uint8), dst=plane)
    return cv2.merge(planes, dst=pixels)
