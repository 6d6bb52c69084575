"""Which mask or target belongs to each image, by their names."""

import difflib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feedline import DatasetError
from feedline_daemon.common.image_suffixes import IMAGE_SUFFIXES

from ..schema import Field, make_field
from .options import PartnerRole, SourceOptions, how_to_set

MISSING, DOUBLED = -1, -2
_FORM = r"([^{}:/]*)\{\}([^{}:/]*)"
_NAMES_TO_GUESS_BY = 8


class _Form(NamedTuple):
    """What a name has around the part that it shares with its partner's."""

    before: str = ""
    after: str = ""

    def __str__(self) -> str:
        return f"{self.before}{{}}{self.after}"

    def shared(self, stem: str) -> str | None:
        if not (self.before or self.after):
            return stem
        folder, slash, name = stem.rpartition("/")
        if not (name.startswith(self.before) and name[len(self.before) :].endswith(self.after)):
            return None
        return folder + slash + name[len(self.before) : len(name) - len(self.after)]

    def stem(self, shared: str) -> str:
        folder, slash, name = shared.rpartition("/")
        return folder + slash + self.before + name + self.after


def _forms(match: str | None) -> tuple[_Form, _Form]:
    """The images' and the partners'."""
    if not (found := re.fullmatch(f"{_FORM}:{_FORM}", "{}:{}" if match is None else match)):
        raise DatasetError(
            "match is an image's name and its partner's, without folders and suffixes, and with {} for what "
            f"they share, as in '{{}}x4:{{}}'; not {match!r}"
        )
    return _Form(found[1], found[2]), _Form(found[3], found[4])


def check_options(options: SourceOptions) -> None:
    if not options.partners and (options.match is not None or options.unpaired):
        raise DatasetError("match and unpaired say how masks or targets are found; name one of those too")
    _forms(options.match)


def partner_field(role: PartnerRole) -> Field:
    return make_field(role, "image").with_role(role)


def file_stem(path: str) -> str:
    return os.path.splitext(path)[0]


def key_stem(key: str) -> str:
    """A key need have no suffix, and may have a dot all the same."""
    stem, suffix = os.path.splitext(key)
    return stem if suffix.lower() in IMAGE_SUFFIXES else key


@dataclass
class Pairing:
    role: PartnerRole
    # For each image, its partner's position, MISSING or DOUBLED.
    partners: np.ndarray
    # Why an image, given by its position, has no partner.
    fault: Callable[[int], str]
    notes: list[str]


def _doubles(stems: Sequence[str | None]) -> tuple[dict[str | None, int], dict[str | None, int]]:
    """The first position of each stem, and the second of those that have one."""
    first: dict[str | None, int] = {}
    second: dict[str | None, int] = {}
    for position, stem in enumerate(stems):
        if stem is not None and first.setdefault(stem, position) != position:
            second.setdefault(stem, position)
    return first, second


def pair(
    role: PartnerRole,
    images: Sequence[str],
    partners: Sequence[str],
    options: SourceOptions,
    stem: Callable[[str], str] = file_stem,
) -> Pairing:
    """From relative paths, or keys. Raises DatasetError if no image has a partner."""
    where, (image_form, partner_form) = options.partners[role], _forms(options.match)
    shared = [image_form.shared(stem(name)) for name in images]
    first_image, second_image = _doubles(shared)
    first, second = _doubles([partner_form.shared(stem(name)) for name in partners])
    chosen = np.array([first.get(each, MISSING) for each in shared], np.int64)
    if (chosen == MISSING).all():
        raise DatasetError(
            f"no image has a {role} in {where}: the images have names such as {images[0]}, and the {role}s "
            f"such as {partners[0]}. {_how_to_match(list(map(stem, images)), list(map(stem, partners)))}"
        )
    is_unused = np.ones(len(partners), bool)
    is_unused[chosen[chosen >= 0]] = False
    is_unused[[position for each, position in second.items() if each in first_image]] = False
    if second or second_image:
        chosen[[each in second or (each in second_image and each in first) for each in shared]] = DOUBLED

    def fault(position: int) -> str:
        if (each := shared[position]) is None:
            return f"its name does not have the form {image_form}, so it has no {role}"
        if each not in first:
            return f"it has no {role} named {partner_form.stem(each)} in {where}"
        if each in second:
            return f"it has two {role}s in {where}, {partners[first[each]]} and {partners[second[each]]}"
        both = f"{images[first_image[each]]} and {images[second_image[each]]}"
        return f"both {both} would have the {role} {partners[first[each]]}"

    unused = np.flatnonzero(is_unused)
    notes = [f"ignored {len(unused):,} {role}(s) without an image, such as {partners[n]}" for n in unused[:1]]
    return Pairing(role, chosen, fault, notes)


def _guessed_match(images: list[str], partners: list[str]) -> str | None:
    """The forms that pair the most names, among those that the first few suggest."""
    guesses = set()
    for partner in partners[:_NAMES_TO_GUESS_BY]:
        theirs = os.path.basename(partner)
        for ours in map(os.path.basename, images[:_NAMES_TO_GUESS_BY]):
            start, _, length = difflib.SequenceMatcher(None, ours, theirs).find_longest_match()
            if part := ours[start : start + length].strip("_-. "):
                guesses.add((_Form(*ours.split(part, 1)), _Form(*theirs.split(part, 1))))

    def paired(forms: tuple[_Form, _Form]) -> int:
        return len((set(map(forms[0].shared, images)) & set(map(forms[1].shared, partners))) - {None})

    best = max(sorted(guesses), key=paired, default=None)
    is_good = best and paired(best) * 2 > min(len(images), len(partners))
    return f"{best[0]}:{best[1]}" if best and is_good else None


def _how_to_match(images: list[str], partners: list[str]) -> str:
    if match := _guessed_match(images[:4096], partners[:4096]):
        return f"Say how their names differ, as with {how_to_set('match', match)}"
    return (
        "Their paths below the two folders must agree, but for the suffix; name folders where they do, or "
        f"say how the names differ, as with {how_to_set('match', '{}x4:{}')}"
    )


def paired_images(
    pairings: list[Pairing], images: Sequence[str], options: SourceOptions, *, lets_pass: bool = False
) -> tuple[np.ndarray, list[str]]:
    """The positions of the images that stay, and notes. With `lets_pass`, the caller sees to all faults."""
    is_kept, notes = np.ones(len(images), bool), []
    for pairing in pairings:
        notes += pairing.notes
        if not len(missing := np.flatnonzero(pairing.partners == MISSING).tolist()):
            continue
        if options.unpaired == "skip":
            is_kept[missing] = False
            notes.append(
                f"left out {len(missing):,} image(s) without a {pairing.role}, such as {images[missing[0]]}"
            )
        elif not lets_pass:
            raise DatasetError(
                f"{images[missing[0]]}: {pairing.fault(missing[0])}. In all, {len(missing):,} of "
                f"{len(images):,} images have none; add them, or leave those images out with "
                f"{how_to_set('unpaired', 'skip')}"
            )
    if not is_kept.any():
        raise DatasetError("no image has both a mask and a target; check that they are of the same split")
    for pairing in pairings:
        if (doubled := np.flatnonzero((pairing.partners == DOUBLED) & is_kept).tolist()) and not lets_pass:
            raise DatasetError(f"{images[doubled[0]]}: {pairing.fault(doubled[0])}; remove or rename one")
    return np.flatnonzero(is_kept), notes
