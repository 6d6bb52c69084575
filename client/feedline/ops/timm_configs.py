"""What timm's config strings mean."""

import math
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..protocol import checks
from ..protocol.errors import UsageError
from .learned_policies import EFFICIENTNET, IMAGENET, Table
from .timm_policy import NAMES, Change, Policy

_ENHANCEMENTS = ("Color", "Contrast", "Brightness", "Sharpness")
_WARPS = ("ShearX", "ShearY", "TranslateXRel", "TranslateYRel")
# The orders are frozen, since a draw picks by position.
_RAND = (
    *("AutoContrast", "Equalize", "Invert", "Rotate", "Posterize", "Solarize", "SolarizeAdd"),
    *_ENHANCEMENTS,
    *_WARPS,
)
_AUGMIX = ("AutoContrast", *_ENHANCEMENTS, "Equalize", "Rotate", "Posterize", "Solarize", *_WARPS)
_THREE = ("Solarize", "Desaturate", "GaussianBlur")
# For the key "t". All of these take the increasing changes, whatever "inc" says.
_WEIGHTED: dict[str, Mapping[str, float]] = {
    "3aw": dict.fromkeys(_THREE, 6)
    | {"Rotate": 3, "ShearX": 2, "ShearY": 2}
    | dict.fromkeys(["Posterize", "AutoContrast", "Color", "Sharpness", "Contrast", "Brightness"], 1)
    | {"Equalize": 1, "Invert": 1},
    "weights": {"Rotate": 3.0, "ShearX": 2, "ShearY": 2, "TranslateXRel": 1, "TranslateYRel": 1}
    | {"Color": 0.25, "Sharpness": 0.25, "AutoContrast": 0.25}
    | dict.fromkeys(["Solarize", "SolarizeAdd", "Contrast", "Brightness"], 0.05)
    | dict.fromkeys(["Equalize", "Posterize", "Invert"], 0.05),
}
# Each with the posterize that it uses.
_LEARNED: dict[str, tuple[Table, str]] = {
    "v0": (EFFICIENTNET, "Posterize"),
    "v0r": (EFFICIENTNET, "PosterizeIncreasing"),
    "original": (IMAGENET, "PosterizeOriginal"),
    "originalr": (IMAGENET, "PosterizeIncreasing"),
    "3a": (((("Solarize", 1, 5),), (("Desaturate", 1, 10),), (("GaussianBlurRand", 1, 10),)), ""),
}
_EVEN_ABOVE = 100  # a larger mstd in "rand" means an even draw


def parsed(config: str) -> Policy:
    """The policy, with its numbers not yet checked."""
    kind, *sections = config.split("-")
    checks.choice("the start of TimmAugment's config", kind, ("rand", "augmix", *_LEARNED))
    if kind == "rand":
        keys = {"m": int, "n": int, "p": float, "mstd": float, "mmax": int, "inc": int, "t": str}
        return _rand(_settings(sections, keys))
    if kind == "augmix":
        return _augmix(
            _settings(sections, {"m": int, "w": int, "d": int, "a": float, "b": int, "mstd": float})
        )
    deviation = _settings(sections, {"mstd": float}).get("mstd", 0.0)
    table, posterize = _LEARNED[kind]
    return Policy(
        tuple(
            tuple(
                Change(posterize if name == "Posterize" else name, p, m, deviation) for name, p, m in choice
            )
            for choice in table
        )
    )


def _settings(sections: Iterable[str], keys: Mapping[str, Callable[[str], Any]]) -> dict[str, Any]:
    """timm skips a section without a number, and one of two with the same key. Both are refused as slips."""
    settings = {}
    for section in sections:
        match = re.fullmatch(r"(t|[a-z]+(?=\d))(.+)", section)
        key, text = match.groups() if match else ("", "")
        try:
            if key not in settings:
                settings[key] = keys[key](text)
                continue
        except (KeyError, ValueError):
            pass
        raise UsageError(
            f"TimmAugment's config cannot have {reprlib.repr(section)}: this policy takes the keys "
            f"{', '.join(keys)}, each at most once and followed by its value"
        )
    return settings


def _increasing(names: Iterable[str]) -> list[str]:
    return [f"{name}Increasing" if f"{name}Increasing" in NAMES else name for name in names]


def _rand(settings: Mapping[str, Any]) -> Policy:
    names, weights = _increasing(_RAND) if settings.get("inc") else list(_RAND), None
    if "t" in settings:
        weighted = _WEIGHTED.get(checks.choice("TimmAugment's t", settings["t"], ("3a", *_WEIGHTED)))
        names, weights = _increasing(weighted or _THREE), tuple(weighted.values()) if weighted else None
    deviation = settings.get("mstd", 0.0)
    numbers = (
        settings.get("p", 0.5),
        settings.get("m", 10),
        math.inf if deviation > _EVEN_ABOVE else deviation,
        settings.get("mmax") or 10,
    )
    return Policy(tuple((Change(name, *numbers),) for name in names), settings.get("n", 2), weights)


def _augmix(settings: Mapping[str, Any]) -> Policy:
    magnitude, deviation = settings.get("m", 3), settings.get("mstd", math.inf)
    return Policy(
        tuple((Change(name, 1.0, magnitude, deviation),) for name in _increasing(_AUGMIX)),
        rounds=settings.get("d") or None,
        width=checks.integer("TimmAugment's w", settings.get("w", 3), 1),
        alpha=settings.get("a", 1.0),
        blended=bool(settings.get("b")),
    )
