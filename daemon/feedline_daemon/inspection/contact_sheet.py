"""The client's contact sheet, for images with one caption each."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from feedline import contact_sheet


def write_sheet(path: Path, images: Sequence[np.ndarray], captions: Sequence[str]) -> None:
    """From HWC RGB images of any sizes."""
    tiles = [contact_sheet.Tile([image], [caption]) for image, caption in zip(images, captions, strict=True)]
    contact_sheet.write(path, tiles)
