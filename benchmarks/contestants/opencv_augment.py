"""torchvision's ColorJitter and RandAugment in OpenCV calls on uint8, which are faster."""

import math
import random
from collections.abc import Callable

import cv2
import numpy as np

from ..workloads import ColorJitter, RandAugment

_LEVELS = np.arange(256)
_LUMA = np.array([0.299, 0.587, 0.114])
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
_HUES = 180  # OpenCV's circle, in uint8


def _look_up(image: np.ndarray, table: np.ndarray) -> np.ndarray:
    return cv2.LUT(image, table.clip(0, 255).astype(np.uint8))


def brightness(image: np.ndarray, factor: float) -> np.ndarray:
    return cv2.convertScaleAbs(image, alpha=factor)


def contrast(image: np.ndarray, factor: float) -> np.ndarray:
    gray = float(_LUMA @ cv2.mean(image)[:3])
    return cv2.addWeighted(image, factor, image, 0, (1 - factor) * gray)


def saturation(image: np.ndarray, factor: float) -> np.ndarray:
    gray = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(image, factor, gray, 1 - factor, 0)


def hue(image: np.ndarray, turn: float) -> np.ndarray:
    hues, *rest = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
    turned = _look_up(hues, (_LEVELS + round(turn * _HUES)) % _HUES)
    return cv2.cvtColor(cv2.merge([turned, *rest]), cv2.COLOR_HSV2RGB)


def _sharpness(image: np.ndarray, factor: float) -> np.ndarray:
    kernel = (1 - factor) * _SMOOTH
    kernel[1, 1] += factor
    return cv2.filter2D(image, -1, kernel)


def _warp(image: np.ndarray, matrix: np.ndarray | list[list[float]]) -> np.ndarray:
    return cv2.warpAffine(image, np.array(matrix, float), image.shape[1::-1], flags=cv2.INTER_NEAREST)


def _rotate(image: np.ndarray, degrees: float) -> np.ndarray:
    height, width = image.shape[:2]
    return _warp(image, cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1))


def _stretch(plane: np.ndarray) -> np.ndarray:
    low, high = cv2.minMaxLoc(plane)[:2]
    return plane if low == high else cv2.convertScaleAbs(plane, None, gain := 255 / (high - low), -low * gain)


def _by_channel(change: Callable[[np.ndarray], np.ndarray], image: np.ndarray) -> np.ndarray:
    return cv2.merge([change(plane) for plane in cv2.split(image)])


# Each takes a strength from -1 to 1. The names are torchvision's.
CHANGES: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "Identity": lambda image, _: image,
    "ShearX": lambda image, by: _warp(image, [[1, -0.3 * by, 0], [0, 1, 0]]),
    "ShearY": lambda image, by: _warp(image, [[1, 0, 0], [-0.3 * by, 1, 0]]),
    "TranslateX": lambda image, by: _warp(image, [[1, 0, int(by * image.shape[1] * 150 / 331)], [0, 1, 0]]),
    "TranslateY": lambda image, by: _warp(image, [[1, 0, 0], [0, 1, int(by * image.shape[0] * 150 / 331)]]),
    "Rotate": lambda image, by: _rotate(image, 30 * by),
    "Brightness": lambda image, by: brightness(image, 1 + 0.9 * by),
    "Color": lambda image, by: saturation(image, 1 + 0.9 * by),
    "Contrast": lambda image, by: contrast(image, 1 + 0.9 * by),
    "Sharpness": lambda image, by: _sharpness(image, 1 + 0.9 * by),
    "Posterize": lambda image, by: image & (255 << round(4 * abs(by)) & 255),
    "Solarize": lambda image, by: _look_up(
        image, np.where(math.ceil(255 * (1 - abs(by))) > _LEVELS, _LEVELS, 255 - _LEVELS)
    ),
    "AutoContrast": lambda image, _: _by_channel(_stretch, image),
    "Equalize": lambda image, _: _by_channel(cv2.equalizeHist, image),
}


def color_jitter(step: ColorJitter, image: np.ndarray) -> np.ndarray:
    changes = [
        (brightness, 1, step.brightness),
        (contrast, 1, step.contrast),
        (saturation, 1, step.saturation),
        (hue, 0, step.hue),
    ]
    random.shuffle(changes)
    for change, neutral, reach in changes:
        image = change(image, neutral + random.uniform(-reach, reach))
    return image


def rand_augment(step: RandAugment, image: np.ndarray) -> np.ndarray:
    strength = step.magnitude / (step.num_magnitude_bins - 1)
    for change in random.choices(list(CHANGES.values()), k=step.num_ops):
        image = change(image, random.choice((-strength, strength)))
    return image
