"""The dense recipes' random choices, for the peers whose library lacks them."""

import random

import numpy as np

_LEAST_OVERLAPS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, None)
_TRIES = 40


def corner(height: int, width: int, side: int) -> tuple[int, int]:
    """The top and left of a square crop."""
    return random.randint(0, max(0, height - side)), random.randint(0, max(0, width - side))


def turned(*images: np.ndarray) -> list[np.ndarray]:
    """Two flips and a transposition, each half of the time, and alike for all the HWC images."""
    down, across, order = (random.choice((1, -1)) for _ in range(3))
    return [image[::down, ::across].transpose(*(0, 1)[::order], 2) for image in images]


def centres_within(boxes: np.ndarray, crops: np.ndarray) -> np.ndarray:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return ((crops[..., :2] < centres) & (centres < crops[..., 2:])).all(-1)


def overlapping_crop(height: int, width: int, boxes: np.ndarray, draws: np.random.Generator) -> np.ndarray:
    """SSD's crop, as left, top, right and bottom. All of a threshold's tries are made at once."""
    size, areas = np.array([width, height]), (boxes[:, 2:] - boxes[:, :2]).prod(1)
    while (least := _LEAST_OVERLAPS[draws.integers(len(_LEAST_OVERLAPS))]) is not None:
        sides = (size * draws.uniform(0.3, 1, (_TRIES, 1, 2))).astype(int)
        first = ((size - sides) * draws.random(sides.shape)).astype(int)
        crops = np.concatenate([first, first + sides], 2)
        common = (np.minimum(crops[..., 2:], boxes[:, 2:]) - np.maximum(first, boxes[:, :2])).clip(0).prod(2)
        overlaps = common / (areas + sides.prod(2) - common)
        fits = (centres_within(boxes, crops) & (overlaps >= least)).any(1)
        if (fits := fits & (sides.max((1, 2)) <= 2 * sides.min((1, 2)))).any():
            return crops[fits.argmax(), 0]
    return np.array([0, 0, width, height])
