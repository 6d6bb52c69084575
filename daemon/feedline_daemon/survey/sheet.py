"""A contact sheet: labelled thumbnails in one picture."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from feedline import UsageError

from ..terminal import printable

_CELL, _CAPTION, _GAP = 160, 20, 4
_COLUMNS = 8
_CAPTION_CHARACTERS = 22


def _tile(image: np.ndarray, caption: str) -> np.ndarray:
    tile = np.full((_CELL + _CAPTION, _CELL + _GAP, 3), 255, np.uint8)
    scale = _CELL / max(image.shape[:2])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    top, left = (_CELL - height) // 2, (_CELL + _GAP - width) // 2
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST
    tile[top : top + height, left : left + width] = cv2.resize(
        image, (width, height), interpolation=interpolation
    )
    text = printable(caption)[:_CAPTION_CHARACTERS]
    cv2.putText(tile, text, (_GAP, _CELL + 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (0, 0, 0), 1, cv2.LINE_AA)
    return tile


def write_sheet(path: Path, images: Sequence[np.ndarray], captions: Sequence[str]) -> None:
    """From HWC RGB images of any sizes, as a PNG."""
    tiles = [_tile(*labelled) for labelled in zip(images, captions, strict=True)]
    columns = min(_COLUMNS, len(tiles))
    tiles += [np.full_like(tiles[0], 255)] * (math.ceil(len(tiles) / columns) * columns - len(tiles))
    sheet = np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])
    try:
        path.write_bytes(cv2.imencode(".png", sheet[:, :, ::-1])[1].tobytes())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
