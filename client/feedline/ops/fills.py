"""What padding and warps put where there is no image, for each role of a field."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from ..protocol import checks
from ..protocol.errors import UsageError
from . import arguments
from .base import Op

MAX_ID = 65535
_KEYS = ("image", "mask", "target", "others")

Color = int | Sequence[int] | None
# One colour, or a dict by role.
FillArgument = Color | Mapping[Any, Color]


class Fill(tuple[int, ...]):
    """The image's colour, along with the id for masks and the colour for targets."""

    mask: int
    target: tuple[int, ...]

    def __new__(cls, image: Iterable[int], mask: int = 0, target: Iterable[int] | None = None) -> Self:
        fill = super().__new__(cls, image)
        fill.mask, fill.target = mask, tuple(fill if target is None else target)
        return fill

    def __eq__(self, other: object) -> bool:
        return self._spelled() == (other._spelled() if isinstance(other, Fill) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(self._spelled())

    def _spelled(self) -> tuple[int, ...] | dict[str, Any]:
        roles: dict[str, Any] = {"mask": self.mask} if self.mask else {}
        if self.target != tuple(self):
            roles["target"] = self.target
        return {"image": tuple(self), **roles} if roles else tuple(self)

    def to_wire(self) -> object:
        """One number stands for every role. A daemon that predates roles reads it as the same gray."""
        return self.mask if self.mask and {*self, *self.target} == {self.mask} else self._spelled()


class Filling(Op):
    """An op that pads or warps. Its `fill` is stored as a Fill."""

    fill: FillArgument

    def wire_arguments(self) -> dict[str, Any]:
        needed = super().wire_arguments()
        return {**needed, "fill": needed["fill"].to_wire()} if "fill" in needed else needed

    @classmethod
    def of_wire_arguments(cls, arguments: dict[str, Any]) -> Self:
        if isinstance(fill := arguments.get("fill"), int):
            arguments = {**arguments, "fill": {"others": fill}}
        return cls(**arguments)


def checked(name: str, value: Any, default: int = 0) -> Fill:
    """A colour alone leaves masks with 0. A dict with no entry for the image gives it `default`."""
    if isinstance(value, Fill):
        return value
    if not isinstance(value, Mapping):
        return Fill(arguments.fill_color(name, value))
    roles = {_role(name, key): each for key, each in value.items()}
    others = roles.get("others")
    image = arguments.fill_color(f"{name} for the image", roles.get("image", roles.get("others", default)))
    mask = roles.get("mask", 0 if isinstance(others, Sequence) else others)
    return Fill(
        image,
        checks.integer(f"{name} for masks", 0 if mask is None else mask, 0, MAX_ID),
        arguments.fill_color(f"{name} for targets", roles.get("target", image)),
    )


def _role(name: str, key: object) -> str:
    """torchvision's types Image and Mask stand for the roles of their names."""
    role = key.__name__.lower() if isinstance(key, type) else key
    if not isinstance(role, str) or role not in _KEYS:
        raise UsageError(f"{name} has the key {reprlib.repr(key)}; its keys are roles: {', '.join(_KEYS)}")
    return role
