"""What a user can say about a source that does not say it itself."""

import os
import shlex
from collections.abc import Callable
from typing import Annotated, Literal, Self, get_args

import msgspec

from feedline.protocol.urls import local_path

LayoutName = Literal["caffe", "dragon", "ocr", "images", "stylegan2", "pickle", "msgpack"]
PixelOrder = Literal["chw-bgr", "chw-rgb", "hwc-bgr", "hwc-rgb"]
Unpaired = Literal["raise", "skip"]
LAYOUTS, PIXEL_ORDERS, UNPAIRED = get_args(LayoutName), get_args(PixelOrder), get_args(Unpaired)
# Each is the role of its field, and its name too.
PartnerRole = Literal["mask", "target"]
_Path = Annotated[str, msgspec.Meta(min_length=1)]


class SourceOptions(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    """None leaves it to be recognised."""

    layout: LayoutName | None = None
    pixel_order: PixelOrder | None = None
    resolution: Annotated[int, msgspec.Meta(ge=1)] | None = None
    # Where each image's partners lie. `pairing` explains the other two.
    masks: _Path | None = None
    targets: _Path | None = None
    match: str | None = None
    unpaired: Unpaired | None = None

    @property
    def partners(self) -> dict[PartnerRole, str]:
        paths: dict[PartnerRole, str | None] = {"mask": self.masks, "target": self.targets}
        return {role: path for role, path in paths.items() if path is not None}

    @property
    def describes_database(self) -> bool:
        return any((self.layout, self.pixel_order, self.resolution))

    def with_paths(self, change: Callable[[str], str]) -> Self:
        paths = {
            f"{role}s": change(os.path.expanduser(local_path(path, f"{role}s")))
            for role, path in self.partners.items()
        }
        return msgspec.structs.replace(self, **paths)


def how_to_set(option: str, value: object) -> str:
    flag, quoted = option.replace("_", "-"), shlex.quote(str(value))
    return f"--{flag} {quoted} on the command line, or {option} = {value!r} in the config or in local()"
