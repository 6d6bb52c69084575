"""Comparing what two policies draw. Each image's draws are a list of (change, amount, filter)."""

import collections
import math

import numpy as np

WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")


def as_drawn(images):
    """Of feedline's steps."""
    return [[(s.change, s.amount, s.filter if s.change in WARPS else "") for s in steps] for steps in images]


def assert_alike(ours, theirs):
    """The same counts, changes in each place, first pairs, filters, and amounts of each change."""
    for label in (
        len,
        lambda steps: steps and (steps[0][0], steps[0][2]),
        lambda steps: steps and (steps[-1][0], steps[-1][2]),
        lambda steps: tuple(step[0] for step in steps[:2]),
        lambda steps: len({step[0] for step in steps}),
        lambda steps: len({step[2] for step in steps} - {""}),
    ):
        assert_same_rates(*([label(steps) or None for steps in images] for images in (ours, theirs)))
    for change in {step[0] for steps in theirs for step in steps}:
        amounts = ([s[1] for steps in images for s in steps if s[0] == change] for images in (ours, theirs))
        assert_same_distribution(*amounts, change)


def assert_same_rates(ours, theirs):
    first, second = collections.Counter(ours), collections.Counter(theirs)
    for label in first | second:
        pooled = (first[label] + second[label]) / (len(ours) + len(theirs))
        deviation = math.sqrt(pooled * (1 - pooled) * (1 / len(ours) + 1 / len(theirs)))
        assert abs(first[label] / len(ours) - second[label] / len(theirs)) <= 5 * deviation, label


def assert_same_distribution(ours, theirs, label=None):
    """Kolmogorov and Smirnov's test, which chance fails once in 100,000 times."""
    first, second = (np.sort(np.round(values, 3)) for values in (ours, theirs))
    points = np.concatenate([first, second])
    below = [np.searchsorted(values, points, "right") / len(values) for values in (first, second)]
    assert np.abs(below[0] - below[1]).max() < 2.47 * math.sqrt(1 / len(first) + 1 / len(second)), label
