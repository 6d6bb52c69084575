"""The eight EXIF orientations, each as a transpose of the stored pixels followed by flips."""

import numpy as np

UPRIGHT = 1

# Both tables are indexed by the EXIF value; 0 is not one.
TRANSPOSES = np.array([0, 0, 0, 0, 0, 1, 1, 1, 1], bool)
FLIPS = np.array([(0, 0), (0, 0), (0, 1), (1, 1), (1, 0), (0, 0), (0, 1), (1, 1), (1, 0)], bool)  # y, x


def upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    return _flipped(stored.swapaxes(0, 1) if TRANSPOSES[orientation] else stored, orientation)


def as_stored(picture: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`."""
    unflipped = _flipped(picture, orientation)
    return unflipped.swapaxes(0, 1) if TRANSPOSES[orientation] else unflipped


def _flipped(pixels: np.ndarray, orientation: int) -> np.ndarray:
    flip_y, flip_x = FLIPS[orientation]
    return pixels[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
