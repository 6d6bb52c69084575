"""Copies of nested tensors to pinned memory and to a device.

A GPU never reads a slot. The host first copies into pinned memory, which frees the slot at once, and
torch's allocator uses a pinned block again only after the copies from it have ended.
"""

import functools
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch

from .nests import map_leaves

# Freed memory is not used again until the GPU has caught up, so the host's lead must be bounded.
_MAX_LEAD = 2


def gpu_index(device: Any) -> int | None:
    """None for any device but CUDA's, whose copies are then made in the plain way."""
    if device is None or (device := torch.device(device)).type != "cuda":
        return None
    return torch.cuda.current_device() if device.index is None else device.index


def _can_pin(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor) and leaf.device.type == "cpu" and leaf.layout == torch.strided


def _pin(leaf: Any) -> Any:
    if _can_pin(leaf):
        # Pinning keeps the strides, and cannot write into those of an expanded tensor.
        return (leaf.contiguous() if 0 in leaf.stride() else leaf).pin_memory()
    return leaf.pin_memory() if hasattr(leaf, "pin_memory") and not torch.is_tensor(leaf) else leaf


def pinned(nest: Any) -> Any:
    """As it is where there is no GPU."""
    return map_leaves(_pin, nest) if torch.cuda.is_available() else nest


def moved(nest: Any, device: Any) -> Any:
    """By plain copies, which are complete on return."""
    if device is None:
        return nest
    return map_leaves(lambda leaf: leaf.to(device) if hasattr(leaf, "to") else leaf, nest)


@dataclass
class Copy:
    """Under way: nobody may read `nest` before `Copier.hand_over`."""

    nest: Any
    targets: list[torch.Tensor]
    ended: Any


class Copier:
    """Copies to one GPU on a stream of its own, so that they overlap with kernels."""

    def __init__(self, index: int) -> None:
        self._device = torch.device("cuda", index)
        self._stream = torch.cuda.Stream(self._device)
        self._handed_over: deque[Any] = deque(maxlen=_MAX_LEAD + 1)

    def start(self, nest: Any) -> Copy:
        """From any thread. On return, nothing reads the source any longer, unless that was pinned."""
        targets = []

        def send(leaf: Any) -> Any:
            if not _can_pin(leaf) or leaf.requires_grad:
                return leaf
            targets.append(_pin(leaf).to(self._device, non_blocking=True))
            return targets[-1]

        with torch.cuda.stream(self._stream):
            nest = map_leaves(send, nest)
        return Copy(nest, targets, self._stream.record_event())

    def hand_over(self, copy: Copy) -> Any:
        """The copied nest, safe for all that the caller goes on to do on its current stream."""
        consumer = torch.cuda.current_stream(self._device)
        consumer.wait_event(copy.ended)
        for target in copy.targets:
            target.record_stream(consumer)  # or the next copy could get its memory while kernels read it
        self._handed_over.append(consumer.record_event())
        if len(self._handed_over) > _MAX_LEAD:
            self._handed_over[0].synchronize()
        # What `start` left, such as a tensor on another GPU, may depend on the caller's own streams.
        return moved(copy.nest, self._device)


@functools.cache
def copier(index: int) -> Copier:
    """One for each GPU, since torch keeps freed memory apart for each stream."""
    return Copier(index)
