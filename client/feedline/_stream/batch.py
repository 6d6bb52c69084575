"""One step's samples."""

import copy
import functools
import opcode
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..protocol.errors import UsageError
from .loader_arguments import ArgumentError
from .nests import map_leaves

_UNPACKING = (opcode.opmap["UNPACK_SEQUENCE"], opcode.opmap["UNPACK_EX"])
_OF_ROWS = ("index", "valid")
_ORIGIN = (*_OF_ROWS, "epoch", "step")


def _from_origin(name: str) -> Any:
    def read(batch: "Batch") -> Any:
        # None would not do: `loss[None]` is no error.
        if name not in batch._origin:
            raise AttributeError(
                f"this batch has no {name}, since it was rebuilt from its fields, as some frameworks do; "
                f"before that, make it a field: batch[{name!r}] = batch.{name}"
            )
        return batch._origin[name]

    def write(batch: "Batch", value: Any) -> None:
        batch._origin[name] = value

    return property(read, write)


# Frameworks rebuild a mapping from its items alone, but a dataclass with all its attributes.
# It is no dict, which DistributedDataParallel would rebuild in that first way.
@dataclass(init=False, eq=False, repr=False)
class Batch(MutableMapping[str, Any]):
    """A mapping of field name to array; text and ragged fields are lists.

    `index` holds the record indices, and `valid` is false for filler rows. A batch never changes while
    you hold it, or any view of its arrays. You may write into it, and set and remove fields.
    """

    _fields: dict[str, Any]
    _origin: dict[str, Any]

    index = _from_origin("index")
    valid = _from_origin("valid")
    epoch = _from_origin("epoch")
    step = _from_origin("step")

    def __init__(
        self, _fields: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None, **named: Any
    ) -> None:
        """The arguments of `dict`. After a first one, `index`, `valid`, `epoch` and `step` are no fields."""
        self._origin = dict(named.pop("_origin", _fields._origin if isinstance(_fields, Batch) else ()))
        if _fields is not None:
            self._origin |= {name: named.pop(name) for name in _ORIGIN if name in named}
        self._fields = dict(() if _fields is None else _fields, **named)
        _offer_to_pytree()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """For `copy` too, whose result needs dicts of its own. Older pickles hold `index` by its name."""
        self._origin = {}
        for name, value in state.items():
            setattr(self, name, dict(value) if name in ("_fields", "_origin") else value)
        _offer_to_pytree()

    # Mapping's comparison cannot cope with arrays.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> Any:
        if isinstance(name, int):
            raise KeyError(f"{name}: {self._not_a_tuple()}")
        return self._fields[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(name, int):
            raise UsageError(self._not_a_tuple())
        self._fields[name] = value

    def __delitem__(self, name: str) -> None:
        del self._fields[name]

    def __iter__(self) -> Iterator[str]:
        # `x, y = batch` would give the fields' names. Only the caller's instruction tells it from a loop.
        caller = sys._getframe().f_back
        if caller and caller.f_code.co_code[caller.f_lasti] in _UNPACKING:
            raise UsageError(self._not_a_tuple())
        return iter(self._fields)

    def _not_a_tuple(self) -> str:
        fields = ", ".join(f"batch[{name!r}]" for name in self._fields)
        return f"a batch maps names to arrays, and is no tuple; write `for batch in stream`, and use {fields}"

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        place = f"epoch {self.epoch}, step {self.step}; " if {"epoch", "step"} <= self._origin.keys() else ""
        shown = (f"{name}: {_summary(value)}" for name, value in self._fields.items())
        return f"<Batch {place}{', '.join(shown)}>"

    def copy(self) -> "Batch":
        """Another batch of the same arrays."""
        return copy.copy(self)

    def _of_rows(self) -> dict[str, Any]:
        return {name: self._origin[name] for name in _OF_ROWS if name in self._origin}

    def _map_leaves(self, function: Callable[[Any], Any]) -> "Batch":
        batch = self.copy()
        batch._fields = map_leaves(function, self._fields)
        batch._origin |= map_leaves(function, self._of_rows())
        return batch

    def torch(self, device: Any = None) -> "Batch":
        """The same batch as tensors. On the CPU they share its memory; a copy to a device is complete."""
        return self.to(device)

    def to(self, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> "Batch":
        """`torch(device)`, with the arguments of `Module.to`: a dtype casts floating-point fields alone.

        With `non_blocking`, a copy to a GPU goes through pinned memory, and the current stream waits for it
        in place of the caller.
        """
        try:
            import torch
        except ImportError:
            raise UsageError("Batch.torch() needs PyTorch; run `pip install torch`") from None
        from . import devices

        if isinstance(device, torch.Tensor):
            device, dtype = device.device, device.dtype
        elif isinstance(device, torch.dtype | type):
            device, dtype = None, device
        if dtype is not None and not torch.empty(0, dtype=dtype).is_floating_point():
            raise ArgumentError(
                f"a batch takes only a floating-point dtype, not {dtype}; cast one field, as in "
                "batch.torch()[name].to(dtype)"
            )

        def cast(leaf: Any) -> Any:
            is_cast = dtype is not None and torch.is_tensor(leaf) and leaf.is_floating_point()
            return leaf.to(dtype=dtype) if is_cast else leaf

        batch = self._map_leaves(lambda leaf: torch.as_tensor(leaf) if _is_numeric(leaf) else leaf)
        if non_blocking and (gpu := devices.gpu_index(device)) is not None:
            copier = devices.copier(gpu)
            return copier.hand_over(copier.start(batch))._map_leaves(cast)
        return devices.moved(batch._map_leaves(cast), device)  # cast first: not every device has float64

    def pin_memory(self) -> "Batch":
        """The batch as tensors in pinned memory or, where there is no GPU, `torch()`."""
        tensors = self.torch()
        from . import devices

        return devices.pinned(tensors)


def _is_numeric(leaf: Any) -> bool:
    return leaf.dtype.kind in "biufc" if isinstance(leaf, np.ndarray | np.generic) else type(leaf) is float


def _summary(value: Any) -> str:
    if isinstance(value, list):
        return f"list[{len(value)}]"
    return f"{value.dtype}{list(value.shape)}" if hasattr(value, "shape") else repr(value)


def _offer_to_pytree() -> None:
    """As soon as torch is there, since feedline does not import it."""
    if hasattr(pytree := sys.modules.get("torch.utils._pytree"), "register_pytree_node"):
        _register(pytree)


@functools.cache
def _register(pytree: Any) -> None:
    # The epoch and the step stay out: as leaves they would be mapped, and in the structure they would make
    # each batch unlike the last.
    def flatten(batch: Batch) -> tuple[list[Any], None]:
        return [batch._fields, batch._of_rows()], None

    def flatten_with_keys(batch: Batch) -> tuple[list[Any], None]:
        keys = map(pytree.GetAttrKey, ("_fields", "_origin"))
        return list(zip(keys, flatten(batch)[0], strict=True)), None

    def unflatten(parts: Iterable[Any], _: None) -> Batch:
        fields, of_rows = parts
        return Batch(fields, **of_rows)

    keyed = {"flatten_with_keys_fn": flatten_with_keys} if hasattr(pytree, "GetAttrKey") else {}
    if Batch not in pytree.SUPPORTED_NODES:  # a program may have registered it in its own way
        pytree.register_pytree_node(Batch, flatten, unflatten, serialized_type_name="feedline.Batch", **keyed)
