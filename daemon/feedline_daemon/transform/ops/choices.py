"""Ops that choose other ops at random: for each image, or for a whole batch."""

import numpy as np

from feedline import ops
from feedline_daemon.common.hashing import derive

from ..draws import fractions
from ..render.recording import Recording
from .registry import implementation_of, implements


@implements(ops.RandomApply)
def random_apply(op: ops.RandomApply, images: Recording, keys: np.ndarray) -> None:
    with images.only(fractions(keys, 1)[:, 0] < op.p):
        for number, inner in enumerate(op.transforms, start=1):
            implementation_of(type(inner))(inner, images, derive(keys, number))


@implements(ops.RandomChoice)
def random_choice(op: ops.RandomChoice, images: Recording, keys: np.ndarray) -> None:
    totals = np.cumsum(op.p or [1] * len(op.transforms))
    picks = np.searchsorted(totals, fractions(keys, 1)[:, 0] * totals[-1], side="right")
    for place, inner in enumerate(op.transforms):
        with images.only(picks == place):
            implementation_of(type(inner))(inner, images, derive(keys, 1 + place))
