"""A stream's options: their defaults, their checks and their wire form, for both sides."""

import dataclasses
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

from ..ops import chains, wire
from ..ops import views as named_views
from ..ops.base import Op
from ..ops.views import NamedViews
from . import selection
from .address import Shape
from .checks import choice, flag, integer, text
from .code import refuse
from .declarations import Declaration
from .errors import UsageError
from .limits import MAX_BATCH_SIZE, MAX_PREFETCH, MAX_VIEWS, MAX_WORLD_SIZE
from .roles import checked_keypoint_pairs, checked_roles

_MAX_FIELDS = 4096
_MAX_WINDOWS_IN_BATCH = 4096


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spec(Declaration):
    """docs/client.md explains each option. A released default never changes."""

    batch_size: int
    shuffle: bool = False
    seed: int = 0
    transform: Sequence[Op] = ()
    sampler: Declaration | None = None
    fields: Sequence[str] | None = None
    where: Mapping[str, Any] | None = None
    last: str = "short"
    layout: str = "nchw"
    color: str = "rgb"
    exif: bool = True
    draft: bool = False
    roles: Mapping[str, str] | None = None
    keypoint_pairs: Sequence[tuple[int, int]] | None = None
    collate: str | None = None
    partition: str = "rotate"
    rank: int = 0
    world_size: int = 1
    nodes: int = 1
    chunk_bytes: int | None = None
    shuffle_window: int | None = None
    prefetch: int | None = None
    steps: int | None = None
    views: int | NamedViews | None = None
    replacement: bool = False

    def __post_init__(self) -> None:
        color = choice("color", self.color, ("rgb", "bgr", "gray"))
        world_size = integer("world_size", self.world_size, 1, MAX_WORLD_SIZE)
        self._store(
            batch_size=integer("batch_size", self.batch_size, 1, MAX_BATCH_SIZE),
            shuffle=flag("shuffle", self.shuffle),
            seed=integer("seed", self.seed, -(2**63), 2**64 - 1),
            transform=chains.checked(self.transform, color),
            sampler=None if self.sampler is None else selection.checked_sampler(self.sampler),
            fields=None if self.fields is None else _names(self.fields),
            where=None if self.where is None else selection.checked_where(self.where),
            last=choice("last", self.last, ("short", "pad", "fill", "drop")),
            layout=choice("layout", self.layout, ("nchw", "nhwc")),
            exif=flag("exif", self.exif),
            draft=flag("draft", self.draft),
            roles=None if self.roles is None else checked_roles(self.roles),
            keypoint_pairs=None
            if self.keypoint_pairs is None
            else checked_keypoint_pairs(self.keypoint_pairs),
            collate=None if self.collate is None else choice("collate", self.collate, ("list", "pad")),
            partition=choice("partition", self.partition, ("rotate", "pinned")),
            rank=integer("rank", self.rank, 0, world_size - 1),
            world_size=world_size,
            nodes=integer("nodes", self.nodes, 1, world_size),
            chunk_bytes=_optional("chunk_bytes", self.chunk_bytes, 2**40),
            shuffle_window=_optional("shuffle_window", self.shuffle_window, 2**40),
            prefetch=_optional("prefetch", self.prefetch, MAX_PREFETCH),
            steps=_optional("steps", self.steps, 2**40),
            replacement=flag("replacement", self.replacement),
        )
        if isinstance(self.views, Mapping):
            self._store(views=named_views.checked(self.views, self.transform, color))
        else:
            self._store(views=_optional("views, unless it maps names to transforms,", self.views, MAX_VIEWS))
        if world_size % self.nodes:
            raise UsageError(f"{world_size} ranks do not divide equally over {self.nodes} nodes")
        # Each window that a batch touches costs the daemon's event loop a permutation of its own.
        if self.shuffle_window and self.batch_size > _MAX_WINDOWS_IN_BATCH * self.shuffle_window:
            raise UsageError(
                f"shuffle_window is too small for this batch_size; raise it to {self.batch_size}"
            )

    @property
    def shape(self) -> Shape:
        return Shape(self.world_size, self.nodes, self.batch_size)

    @property
    def named_views(self) -> NamedViews:
        return self.views if isinstance(self.views, Mapping) else {}

    @property
    def every_op(self) -> list[Op]:
        """Those of the views and inside others too."""
        transforms = [self.transform, *(ops for views in self.named_views.values() for ops in views)]
        return [op for ops in transforms for op in chains.flattened(ops)]

    def to_wire(self, send: wire.SendCode = refuse) -> dict[str, Any]:
        """Without its defaults, so that a daemon which predates an option serves all who leave it out."""
        options = {
            field.name: value
            for field in dataclasses.fields(self)
            if (value := getattr(self, field.name)) != field.default
        }
        if self.transform:
            options["transform"] = wire.to_wire(self.transform, send)
        if self.sampler:
            options["sampler"] = selection.sampler_to_wire(self.sampler)
        if named := self.named_views:
            options["views"] = {name: [wire.to_wire(ops, send) for ops in named[name]] for name in named}
        return options

    @classmethod
    def from_wire(cls, given: Mapping[str, Any], load: wire.LoadCode | None = None) -> Self:
        """From untrusted input. Raises only UsageError."""
        if unknown := given.keys() - cls.__dataclass_fields__:
            raise UsageError(f"this daemon does not know the option {reprlib.repr(min(unknown))}; upgrade it")
        options = dict(given)
        if given.get("transform") is not None:
            options["transform"] = wire.from_wire(given["transform"], load)
        if given.get("sampler") is not None:
            options["sampler"] = selection.sampler_from_wire(given["sampler"])
        if isinstance(named := given.get("views"), Mapping):
            named_views.check_form(named)
            options["views"] = {
                name: [wire.from_wire(items, load) for items in named[name]] for name in named
            }
        return cls(batch_size=options.pop("batch_size", None), **options)


def _optional(name: str, value: int | None, high: int) -> int | None:
    return None if value is None else integer(name, value, 1, high)


def _names(fields: Any) -> tuple[str, ...]:
    names = fields if isinstance(fields, list | tuple | dict) else [fields]
    integer("the number of fields", len(names), 0, _MAX_FIELDS)
    return tuple(dict.fromkeys(text("each of fields", name) for name in names))
