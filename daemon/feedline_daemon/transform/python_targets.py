"""A sample's annotations as the `target` of torchvision's v2 transforms, and back."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline.ops.python_steps import is_grouped

from .python_images import size_of

# torchvision's KeyPoints have no third column.
_VISIBILITY = "_visibility"


class WrongResult(Exception):
    """A step has done what the annotations cannot follow."""


class Target:
    """`value` is what a step gets and returns: a dict, or a lone mask or target image."""

    def __init__(self, fields: Mapping[str, Any], roles: Mapping[str, str], size: Any) -> None:
        """Target images come in the form that steps take. The rest is copied, since steps may change it."""
        self._before, self._roles = fields, roles
        self._is_dict = is_grouped([roles[name] for name in fields])
        values = {}
        for name, value in fields.items():
            if roles[name] == "keypoints":
                values[name + _VISIBILITY], value = _tensor(value[..., 2]), value[..., :2]
            values[name] = _typed(_tensor(value), roles[name], size)
        self._keys = set(values)
        self._store(values)

    def _store(self, values: dict[str, Any]) -> None:
        self.value = values if self._is_dict else next(iter(values.values()))

    def _by_name(self) -> dict[str, Any]:
        if not self._is_dict:
            return dict.fromkeys(self._before, self.value)
        if not isinstance(self.value, Mapping) or self.value.keys() != self._keys:
            found = list(self.value) if isinstance(self.value, Mapping) else f"a {type(self.value).__name__}"
            raise WrongResult(
                f"the target must stay a dict of {sorted(self._keys)}, not {found}; ops.Custom can add fields"
            )
        return dict(self.value)

    @property
    def images(self) -> dict[str, Any]:
        return {name: self._by_name()[name] for name in self._named("target")}

    def change_images(self, change: Callable[[Any], Any]) -> None:
        self._store(self._by_name() | {name: change(each) for name, each in self.images.items()})

    def mark_types(self, image: Any) -> Any:
        """v2 passes plain tensors by, and arithmetic in an earlier step makes plain ones. Gives the image."""
        import torch
        from torchvision import tv_tensors

        def as_image(each: Any) -> Any:
            return tv_tensors.Image(each) if type(each) is torch.Tensor else each

        self._store(
            {
                name: _typed(each, self._roles.get(name), size_of(image))
                if type(each) is torch.Tensor
                else each
                for name, each in self._by_name().items()
            }
        )
        if not self.images:
            return image
        self.change_images(as_image)
        return as_image(image)

    def _named(self, role: str) -> list[str]:
        return [name for name in self._before if self._roles[name] == role]

    def sanitize(self, step: Any) -> bool:
        """As the op does. v2's own class would leave the objects in all fields but masks and labels."""
        from torchvision.transforms.v2 import functional

        if not (boxes := self._named("boxes")):
            return False
        values = self._by_name()
        _, kept = functional.sanitize_bounding_boxes(
            values[boxes[0]], min_size=step.min_size, min_area=step.min_area
        )
        others = set(self._named("target"))
        others |= {name for name in self._named("mask") if self._before[name].ndim == 2}
        self._store({name: each if name in others else _rows(each, kept) for name, each in values.items()})
        return True

    def hide_points_outside(self) -> None:
        """As the ops do. v2 knows no visibility."""
        for name in self._named("keypoints"):
            values = self._by_name()
            points, visibility = values[name], values[name + _VISIBILITY]
            if (size := getattr(points, "canvas_size", None)) and visibility.shape == points.shape[:-1]:
                visibility[((points < 0) | (points >= points.new_tensor(size[::-1]))).any(-1)] = 0

    @property
    def has_other_boxes(self) -> bool:
        """Whether they are no longer corners, from which alone the ops can go on."""
        formats = (getattr(each, "format", None) for each in self._by_name().values())
        return any(getattr(each, "name", "XYXY") != "XYXY" for each in formats)

    def annotations(self, size: tuple[int, ...] | None) -> dict[str, Any]:
        """All but the target images, in the types that they had, for an image of `size`."""
        given = self._by_name()
        fields: dict[str, Any] = {}
        for name, old in self._before.items():
            if (role := self._roles[name]) == "target":
                continue
            if not isinstance(old, np.ndarray):  # a list with a value for each object
                fields[name] = list(given[name])
                continue
            value = _array(given[name])
            if role == "keypoints" and value.shape[-1:] == (2,):
                if (visibility := _array(given[name + _VISIBILITY])).shape != value.shape[:-1]:
                    raise WrongResult(f"{name + _VISIBILITY!r} must lose the objects that {name!r} loses")
                value = np.concatenate([value, visibility[..., None]], axis=-1)
            elif role == "mask" and old.ndim == 2 and value.shape[:-2] == (1,):
                value = value[0]
            elif role != "mask" and value.shape == (0,):
                value = value.reshape(0, *old.shape[1:])
            if value.ndim != old.ndim or (role != "mask" and value.shape[1:] != old.shape[1:]):
                raise WrongResult(f"{name!r} had the shape {old.shape}, so it cannot have {value.shape}")
            if role == "mask" and size and value.shape[-2:] != size:
                raise WrongResult(f"{name!r} is {value.shape[-2:]} pixels, and its image {size}")
            fields[name] = _in_type(name, value, old.dtype)
        return fields


def _tensor(value: Any) -> Any:
    """Integers are int64, as labels are in torch, but for the usual masks."""
    import torch

    if not isinstance(value, np.ndarray):
        return list(value) if isinstance(value, list) else value
    is_wide = value.dtype.kind in "iu" and not (value.dtype == np.uint8 and value.ndim > 1)
    return torch.from_numpy(value.astype(np.int64 if is_wide else value.dtype))


def _typed(value: Any, role: str | None, size: Any) -> Any:
    from torchvision import tv_tensors

    if role == "boxes":
        return tv_tensors.BoundingBoxes(value.reshape(len(value), 4), format="XYXY", canvas_size=size)
    if role == "keypoints":
        return tv_tensors.KeyPoints(value, canvas_size=size)
    return tv_tensors.Mask(value) if role == "mask" else value


def _rows(value: Any, kept: Any) -> Any:
    from torchvision import tv_tensors

    if isinstance(value, list):
        return list(itertools.compress(value, kept.tolist()))
    return tv_tensors.wrap(value[kept], like=value) if isinstance(value, tv_tensors.TVTensor) else value[kept]


def _array(value: Any) -> np.ndarray:
    return np.asarray(value.detach() if hasattr(value, "detach") else value)


def _in_type(name: str, value: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if value.dtype.kind not in "biuf":
        raise WrongResult(f"{name!r} must hold numbers, not {value.dtype}")
    with np.errstate(invalid="ignore"):
        cast = value.astype(dtype)
    if dtype.kind != "f" and value.dtype != dtype and not np.array_equal(cast, value):
        raise WrongResult(f"{name!r} holds {dtype}, which has no {value[cast != value][0]}")
    return cast
