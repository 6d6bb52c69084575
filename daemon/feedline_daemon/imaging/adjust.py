"""Changes of colour and tone to one HWC RGB uint8 image. Each may overwrite the pixels it is given."""

import cv2
import numpy as np

_LEVELS = np.arange(256)
_ROUND_DOWN = -0.499  # OpenCV rounds to the nearest level, where torchvision truncates
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
_UNCHANGED = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
# The whole circle is 256 steps on OpenCV's way to HSV, but 255 on its way back.
_HUE_STEPS_IN, _HUE_STEPS_OUT = 256, 255


def brightness(pixels: np.ndarray, factor: float) -> np.ndarray:
    return cv2.addWeighted(pixels, factor, pixels, 0, _ROUND_DOWN, dst=pixels)


def contrast(pixels: np.ndarray, factor: float) -> np.ndarray:
    mean = round(cv2.mean(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))[0])
    return cv2.addWeighted(pixels, factor, pixels, 0, mean * (1 - factor) + _ROUND_DOWN, dst=pixels)


def saturation(pixels: np.ndarray, factor: float) -> np.ndarray:
    return cv2.addWeighted(pixels, factor, grayscale(pixels), 1 - factor, _ROUND_DOWN, dst=pixels)


def hue(pixels: np.ndarray, turns: float) -> np.ndarray:
    table = np.rint((_LEVELS / _HUE_STEPS_IN + turns) % 1 * _HUE_STEPS_OUT).astype(np.uint8)
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL)
    cv2.insertChannel(cv2.LUT(cv2.extractChannel(hsv, 0), table), hsv, 0)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL, dst=pixels)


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
    return cv2.LUT(pixels, np.where(threshold > _LEVELS, _LEVELS, 255 - _LEVELS).astype(np.uint8), dst=pixels)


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
