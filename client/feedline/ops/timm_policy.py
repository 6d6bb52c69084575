"""One form for all of timm's policies, whether they come from a config string or from its objects."""

import math
from typing import Any, NamedTuple

from ..protocol import checks
from ..protocol.errors import UsageError
from . import arguments
from .policies import MAX_ROUNDS

_WITHOUT_MAGNITUDE = ("AutoContrast", "Equalize", "Invert")
_EITHER_WAY = ("Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness")
NAMES = (
    *_WITHOUT_MAGNITUDE,
    *_EITHER_WAY,
    *(f"{name}Increasing" for name in _EITHER_WAY),
    *("PosterizeOriginal", "SolarizeAdd", "Desaturate", "GaussianBlur", "GaussianBlurRand"),
    *("Rotate", "ShearX", "ShearY", "TranslateX", "TranslateY", "TranslateXRel", "TranslateYRel"),
)
_MAX_CHOICES = 128
_MAX_IN_CHOICE = 8
_MAX_MAGNITUDE = 1000


class Change(NamedTuple):
    """It happens with probability `p`, at a normal magnitude that is clipped to 0 and `ceiling`."""

    name: str
    p: float
    magnitude: float
    # Infinity draws evenly from 0 to `magnitude`.
    deviation: float = 0.0
    ceiling: float = 10.0


class Policy(NamedTuple):
    """Each round picks one of `choices`, and makes its changes in turn."""

    choices: tuple[tuple[Change, ...], ...]
    # None is 1 to 3, evenly.
    rounds: int | None = 1
    # With them no choice is picked twice. Without them all are equally likely.
    weights: tuple[float, ...] | None = None
    # For AugMix: this many copies each go through their own rounds, and are mixed with the image.
    width: int = 0
    alpha: float = 1.0
    # Whether the copies are mixed in one at a time, which rounds more often.
    blended: bool = False

    def __repr__(self) -> str:
        """Short enough for a line of `stream.explain()`."""
        mixed = f", in {self.width} mixed copies" if self.width else ""
        return f"<{'1 to 3' if self.rounds is None else self.rounds} of {len(self.choices)} choices{mixed}>"


def checked_policy(given: Any) -> Policy:
    """Over the wire, a policy is nested lists."""
    wanted = "a string such as 'rand-m9-mstd0.5-inc1'"
    policy = Policy(*arguments.items("TimmAugment's config", given, (len(Policy._fields),), wanted))
    choices = tuple(
        tuple(map(_checked_change, _some("changes in a choice", choice, _MAX_IN_CHOICE)))
        for choice in _some("choices", policy.choices, _MAX_CHOICES)
    )
    weights, most_rounds = policy.weights, MAX_ROUNDS
    if weights is not None:
        found = arguments.items("TimmAugment's weights", weights, (len(choices),), "one for each choice")
        weights = tuple(checks.number("TimmAugment's weight", weight, 0, 1e12) for weight in found)
        most_rounds = min(MAX_ROUNDS, sum(weight > 0 for weight in weights))
    rounds = checks.integer(
        "TimmAugment's n or d", 3 if policy.rounds is None else policy.rounds, 0, most_rounds
    )
    return Policy(
        choices,
        None if policy.rounds is None else rounds,
        weights,
        checks.integer("TimmAugment's w", policy.width, 0, MAX_ROUNDS),
        checks.number("TimmAugment's a", policy.alpha, 1e-6, 1e6),
        checks.flag("TimmAugment's b", policy.blended),
    )


def _some(what: str, given: Any, most: int) -> list[Any]:
    if not isinstance(given, list | tuple) or not 1 <= len(given) <= most:
        raise UsageError(f"TimmAugment takes a list of 1 to {most} {what}")
    return list(given)


def _checked_change(given: Any) -> Change:
    change = Change(*arguments.items("TimmAugment's change", given, (len(Change._fields),), "five values"))
    name = checks.choice("TimmAugment's change", change.name, NAMES)
    p = min(checks.number("TimmAugment's p", change.p, 0), 1.0)
    if name in _WITHOUT_MAGNITUDE:
        return Change(name, p, 0.0)
    is_even = isinstance(change.deviation, float) and change.deviation == math.inf
    return Change(
        name,
        p,
        checks.number("TimmAugment's m", change.magnitude, 0, _MAX_MAGNITUDE),
        math.inf if is_even else checks.number("TimmAugment's mstd", change.deviation, 0, 1e6),
        checks.number("TimmAugment's mmax", change.ceiling, 0, _MAX_MAGNITUDE),
    )
