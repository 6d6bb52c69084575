"""The ops that change tones or sharpness."""

import numpy as np

from feedline import ops
from feedline.ops.tone import Sometimes

from ..draws import fractions
from ..render.recording import Recording
from . import steps
from .registry import implements

_CHANGES: dict[type[Sometimes], str] = {
    ops.RandomInvert: "Invert",
    ops.RandomEqualize: "Equalize",
    ops.RandomAutocontrast: "AutoContrast",
    ops.RandomPosterize: "Posterize",
    ops.RandomAdjustSharpness: "Sharpness",
}


@implements(*_CHANGES)
def sometimes(op: Sometimes, images: Recording, keys: np.ndarray) -> None:
    amount = 0.0
    if isinstance(op, ops.RandomPosterize):
        amount = op.bits
    elif isinstance(op, ops.RandomAdjustSharpness):
        amount = op.sharpness_factor
    step = [steps.Step(_CHANGES[type(op)], amount)]
    with images.only(fractions(keys, 1)[:, 0] < op.p):
        images.edit(lambda row, pixels: steps.run(step, pixels))
