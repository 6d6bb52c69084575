"""An image in the forms that steps in Python take and return."""

import sys
from typing import Any

import numpy as np
from PIL import Image

from feedline_daemon.common import raw_image


def converted(takes: str, pixels: np.ndarray) -> Any:
    """A copy, in the form that the step takes. uint8 pixels come as HWC, and floats as planes."""
    if takes == "pillow":
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    import torch

    planes = torch.from_numpy((pixels.transpose(2, 0, 1) if pixels.dtype == np.uint8 else pixels).copy())
    if takes == "tensor":
        return planes
    from torchvision import tv_tensors

    return tv_tensors.Image(planes)


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_pixels(value: Any) -> np.ndarray | None:
    """HWC, if it is a gray or RGB uint8 image. An array is copied, since the step may fill it again."""
    if isinstance(value, Image.Image):
        return np.atleast_3d(np.asarray(value)) if value.mode in ("RGB", "L") and all(value.size) else None
    if is_tensor(value) and value.ndim == 3 and str(value.dtype) == "torch.uint8":
        value = value.numpy().transpose(1, 2, 0)
    is_picture = isinstance(value, np.ndarray) and raw_image.is_pixels(value) and value.size > 0
    return np.atleast_3d(value).copy("K") if is_picture else None


def size_of(image: Any) -> tuple[int, ...] | None:
    """Of a Pillow image, a tensor of planes, or an array in either layout."""
    if isinstance(image, Image.Image):
        return image.height, image.width
    if len(shape := tuple(getattr(image, "shape", ()))) not in (2, 3):
        return None
    is_planar = is_tensor(image) or (shape[0] in (1, 3) and shape[-1] not in (1, 3))
    return shape[-2:] if is_planar else shape[:2]
