"""One step's samples."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ._errors import UsageError


# Frameworks rebuild a mapping from its items alone, but a dataclass with all its attributes.
@dataclass(eq=False, repr=False)
class Batch(Mapping[str, Any]):
    """A mapping of field name to array; text and ragged fields are lists.

    `index` holds the record indices, and `valid` is false for filler rows. A batch never changes while
    you hold it, or any view of its arrays, and you may write into it.
    """

    _fields: Mapping[str, Any]
    _: KW_ONLY
    index: Any
    valid: Any
    epoch: int
    step: int

    def __post_init__(self) -> None:
        self._fields = dict(self._fields)

    # Mapping's comparison cannot cope with arrays.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        shown = (f"{name}: {_summary(value)}" for name, value in self._fields.items())
        return f"<Batch epoch {self.epoch}, step {self.step}; {', '.join(shown)}>"

    def torch(self, device: Any = None) -> "Batch":
        """The same batch as tensors. On the CPU they share its memory; a copy to a device is complete."""
        try:
            import torch
        except ImportError:
            raise UsageError("Batch.torch() needs PyTorch; run `pip install torch`") from None

        def convert(array: np.ndarray) -> Any:
            tensor = torch.as_tensor(array)
            return tensor if device is None else tensor.to(device)

        return Batch(
            {name: _map_arrays(convert, value) for name, value in self._fields.items()},
            index=convert(self.index),
            valid=convert(self.valid),
            epoch=self.epoch,
            step=self.step,
        )

    def to(self, device: Any) -> "Batch":
        """`torch(device)`, under the name by which Lightning moves a batch."""
        return self.torch(device)


def _summary(value: Any) -> str:
    if isinstance(value, list):
        return f"list[{len(value)}]"
    return f"{value.dtype}{list(value.shape)}" if hasattr(value, "shape") else repr(value)


def _map_arrays(convert: Callable[[np.ndarray], Any], value: Any) -> Any:
    if isinstance(value, list):
        return [_map_arrays(convert, item) for item in value]
    return value if isinstance(value, str | int) else convert(value)
