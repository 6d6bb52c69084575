"""The eight EXIF orientations, each as a transpose of the stored pixels followed by flips."""

import numpy as np

UPRIGHT = 1

# Both tables are indexed by the EXIF value; 0 is not one.
TRANSPOSES = np.array([0, 0, 0, 0, 0, 1, 1, 1, 1], bool)
FLIPS = np.array([(0, 0), (0, 0), (0, 1), (1, 1), (1, 0), (0, 0), (0, 1), (1, 1), (1, 0)], bool)  # y, x


def upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    pixels = stored.swapaxes(0, 1) if TRANSPOSES[orientation] else stored
    flip_y, flip_x = FLIPS[orientation]
    return pixels[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
