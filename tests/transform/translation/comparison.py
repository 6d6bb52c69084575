"""Running a transform both ways: through feedline, and as the Compose that it is."""

import random

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from feedline.ops.calls import Call
from feedline.ops.chains import checked, flattened
from feedline_daemon.common.hashing import derive
from imaging.pictures import encoded, picture, plan

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PIXELS = picture(60, 83)
PIXELS[20:30, 30:50], PIXELS[30:40, 30:50] = 0, 255  # an edge at which filters overshoot

TO_FLOATS = v2.ToDtype(torch.float32, scale=True)
# What puts each form before a step, and how many levels one of its units is at most.
FORMS = {
    "pillow": ([], 1),
    "uint8": ([v1.PILToTensor()], 1),
    "unit": ([v2.ToImage(), TO_FLOATS], 255),
    "unscaled": ([v1.PILToTensor(), v2.ToDtype(torch.float32)], 1),
    "normalized": ([v1.ToTensor(), v1.Normalize(MEAN, STD)], 255 * min(STD)),
}


def calls(transform):
    return [op for op in flattened(checked(transform)) if isinstance(op, Call)]


def planes(result):
    return np.atleast_3d(result).transpose(2, 0, 1) if isinstance(result, Image.Image) else np.asarray(result)


def ours(transform, pixels=PIXELS, count=1):
    cells, keys = [encoded(pixels, "raw")] * count, derive(7, np.arange(count))
    renderer, _ = plan(checked(transform), cells, [b""] * count, keys, layout="nchw")
    return list(map(planes, renderer.each_image()))


def theirs(transform, pixels=PIXELS, count=1):
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    whole = v1.Compose(transform) if isinstance(transform, list) else transform
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, more make tiny images a hundred times slower
    try:
        return [planes(whole(Image.fromarray(pixels))) for _ in range(count)]
    finally:
        torch.set_num_threads(threads)


def error_of(transform, pixels=PIXELS):
    """For each value, in the units of the result."""
    (mine,), (original,) = ours(transform, pixels), theirs(transform, pixels)
    assert (mine.shape, mine.dtype) == (original.shape, original.dtype)
    return np.abs(mine.astype(np.float64) - original)
