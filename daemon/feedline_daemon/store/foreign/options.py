"""What a user can say about a database that does not say it itself."""

from typing import Annotated, Literal, get_args

import msgspec

LayoutName = Literal["caffe", "dragon", "ocr", "images", "stylegan2", "pickle", "msgpack"]
PixelOrder = Literal["chw-bgr", "chw-rgb", "hwc-bgr", "hwc-rgb"]
LAYOUTS, PIXEL_ORDERS = get_args(LayoutName), get_args(PixelOrder)


class Reading(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """None leaves it to be recognised."""

    layout: LayoutName | None = None
    pixel_order: PixelOrder | None = None
    resolution: Annotated[int, msgspec.Meta(ge=1)] | None = None


def how_to_set(option: str, value: object) -> str:
    flag = option.replace("_", "-")
    return f"--{flag} {value} on the command line, or {option} = {value!r} in the config or in local()"
