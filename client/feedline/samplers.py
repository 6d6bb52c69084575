"""Samplers for `sampler=`: other ways from an epoch to its batches.

A sampler is an immutable declaration. Each keeps a stream's promises: the same bytes on any workers, equal
steps on all ranks, and resuming. `by` names an integer or text field. Where a sample has k records, fields
and `.index` gain an axis of k after the batch axis, and `share_draws` gives all k one augmentation.
"""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .protocol import checks
from .protocol.declarations import Declaration as _Declaration
from .protocol.errors import UsageError

__all__ = [
    "PK",
    "Balanced",
    "Buckets",
    "ByGroup",
    "Groups",
    "Pairs",
    "ProxyWindows",
    "Repeated",
    "Weighted",
    "Windows",
]

_MAX_RECORDS_IN_SAMPLE = 1 << 20
_MAX_BUCKETS, _MAX_SIDE = 4096, 65535


@dataclass(frozen=True)
class PK(_Declaration):
    """Each batch has batch_size / k identities with k records each, as ordinary rows.

    A record repeats only if its identity has fewer than k. An epoch has as many steps as the plain stream.
    """

    by: str = "label"
    k: int = 4

    def __post_init__(self) -> None:
        self._store(
            by=checks.text("PK's by", self.by),
            k=checks.integer("PK's k", self.k, 1, _MAX_RECORDS_IN_SAMPLE),
        )


@dataclass(frozen=True)
class Pairs(_Declaration):
    """Each record leads one pair an epoch; the field `same` says whether both have one identity.

    A pair is positive with probability `positive`, and is then two different records; so a record that is
    alone in its identity leads a negative pair.
    """

    by: str = "label"
    positive: float = 0.5
    share_draws: bool = False

    def __post_init__(self) -> None:
        self._store(
            by=checks.text("Pairs' by", self.by),
            positive=checks.number("Pairs' positive", self.positive, 0, 1),
            share_draws=checks.flag("Pairs' share_draws", self.share_draws),
        )


@dataclass(frozen=True)
class Balanced(_Declaration):
    """As many samples as records, with each class equally often. A class repeats no record before it must."""

    by: str = "label"

    def __post_init__(self) -> None:
        self._store(by=checks.text("Balanced's by", self.by))


@dataclass(frozen=True)
class Weighted(_Declaration):
    """As many samples as records, drawn with replacement in proportion to the number in the field `by`."""

    by: str = "weight"

    def __post_init__(self) -> None:
        self._store(by=checks.text("Weighted's by", self.by))


@dataclass(frozen=True)
class Repeated(_Declaration):
    """Repeated augmentation: an epoch of the usual length has each of 1 / `n` of the records `n` times.

    The copies have draws of their own. They follow one another, and are dealt to a node's ranks in turn.
    """

    n: int = 3

    def __post_init__(self) -> None:
        self._store(n=checks.integer("Repeated's n", self.n, 1, 1024))


@dataclass(frozen=True)
class ProxyWindows(_Declaration):
    """For proxy losses over more identities than fit a GPU.

    The epoch's permutation is cut into windows of `size` records; the first ceil(`fraction` x their number)
    are each run `repeats` times, reshuffled. A batch has `window`, that window's sorted `identities`, which
    are the same on all ranks, and each row's `local_label` within them.
    """

    by: str
    size: int
    repeats: int = 4
    fraction: float = 1.0

    def __post_init__(self) -> None:
        self._store(
            by=checks.text("ProxyWindows' by", self.by),
            size=checks.integer("ProxyWindows' size", self.size, 1, 1 << 22),
            repeats=checks.integer("ProxyWindows' repeats", self.repeats, 1, 1 << 20),
            fraction=checks.number("ProxyWindows' fraction", self.fraction, 1e-12, 1),
        )


@dataclass(frozen=True)
class ByGroup(_Declaration):
    """Each step gives each rank all the records of one identity, whatever `batch_size` is."""

    by: str = "label"

    def __post_init__(self) -> None:
        self._store(by=checks.text("ByGroup's by", self.by))


@dataclass(frozen=True)
class Buckets(_Declaration):
    """Each batch has records of one bucket: the (height, width) that is nearest to their image in aspect.

    Every record comes once an epoch, so a bucket's last batch may be short. `ops.FitBucket` gives an image
    its bucket's size.
    """

    sizes: Sequence[Sequence[int]]

    def __post_init__(self) -> None:
        try:
            pairs = [(height, width) for height, width in self.sizes]
        except (TypeError, ValueError):
            raise UsageError(
                "Buckets takes a list of (height, width), such as [(512, 768), (640, 640), (768, 512)], "
                f"not {reprlib.repr(self.sizes)}"
            ) from None
        checks.integer("the number of buckets", len(pairs), 1, _MAX_BUCKETS)
        sizes = (
            tuple(checks.integer("a bucket's side", side, 1, _MAX_SIDE) for side in pair) for pair in pairs
        )
        self._store(sizes=tuple(dict.fromkeys(sizes)))


@dataclass(frozen=True)
class Groups(_Declaration):
    """A sample is k neighbouring records: 0 to k - 1, then k to 2k - 1, and so on."""

    k: int
    share_draws: bool = False

    def __post_init__(self) -> None:
        self._store(
            k=checks.integer("Groups' k", self.k, 1, _MAX_RECORDS_IN_SAMPLE),
            share_draws=checks.flag("Groups' share_draws", self.share_draws),
        )


@dataclass(frozen=True)
class Windows(_Declaration):
    """A sample is `length` neighbouring rows of one sequence, and one starts every `stride` rows.

    A field named in `offsets` gives only the row at that offset in the window.
    """

    length: int
    stride: int = 1
    offsets: Mapping[str, int] | None = field(default=None, hash=False)
    share_draws: bool = True

    def __post_init__(self) -> None:
        length = checks.integer("Windows' length", self.length, 1, _MAX_RECORDS_IN_SAMPLE)
        if not isinstance(self.offsets, Mapping | None):
            raise UsageError(
                f'Windows\' offsets must be a mapping such as {{"phone": 5}}, not {self.offsets!r}'
            )
        offsets = {
            checks.text("each name in offsets", name): checks.integer(
                f"to lie inside the window, the offset of {name!r}", offset, 0, length - 1
            )
            for name, offset in (self.offsets or {}).items()
        }
        self._store(
            length=length,
            stride=checks.integer("Windows' stride", self.stride, 1, 1 << 40),
            offsets=offsets,
            share_draws=checks.flag("Windows' share_draws", self.share_draws),
        )
