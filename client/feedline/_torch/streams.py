"""A loader's dataset in the process's daemon, and the stream that it keeps between loops."""

import contextlib
import operator
import weakref
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from .._shared_daemon import Hold, ImageList
from .._stream.dataset import choice_of
from .._stream.stream import Stream
from ..protocol.choice import Choice
from ..protocol.spec import Spec
from .datasets import PathDataset

# Those of training and validation keep their memory, and have their next batches made. Others close.
_IDLE_STREAMS = 2
_last_used: "deque[weakref.ref[Streams]]" = deque()


class Opened(NamedTuple):
    stream: Stream
    hold: Hold
    chosen: Choice


class Streams:
    """A loop has its stream to itself, so loops may nest. A copy of this object begins empty."""

    def __init__(self) -> None:
        self._hold: Hold | None = None
        self._workers = 0
        self._images: ImageList | None = None
        self._idle: list[Opened] = []
        # An ImageFolder's, and whether its labels are the integers that the daemon can serve.
        self.samples: list[tuple[Any, ...]] = []
        self.serves_labels = True

    def __reduce__(self) -> Any:
        return Streams, ()

    def hold(self, whole: Any, workers: int) -> Hold:
        """The dataset as it is now."""
        if isinstance(whole, PathDataset):
            return whole.hold(workers)
        samples, images = list(map(tuple, whole.samples)), self._images
        # Much cheaper than listing them again.
        is_same = len(samples) == len(self.samples) and all(map(operator.is_, samples, self.samples))
        if not (images and is_same):
            self.serves_labels = {type(label) for _, label in samples} <= {int, np.int64}
            served = samples if self.serves_labels else [(path, 0) for path, _ in samples]
            # A subclass that lists its own samples often skips ImageFolder's __init__.
            images = ImageList(getattr(whole, "root", None) or ".", served, getattr(whole, "classes", None))
        if not (self._hold and self._hold.is_own and images == self._images and workers == self._workers):
            self._hold = Hold(images, workers=workers)
        self.samples, self._images, self._workers = samples, images, workers
        return self._hold

    def take(self, hold: Hold, places: np.ndarray, spec: Spec) -> Opened:
        """The idle stream, unless anything has changed since it was opened."""
        whole, spec = hold.feed.dataset(hold.name), hold.feed._fixed(spec)
        is_whole = len(places) == len(whole) and np.array_equal(places, np.arange(len(whole)))
        chosen = choice_of(whole if is_whole else whole.subset(places))
        with contextlib.suppress(IndexError):
            idle = self._idle.pop()
            if idle.hold is hold and idle.chosen == chosen and idle.stream._spec.to_wire() == spec.to_wire():
                return idle
            idle.stream.close()
        return Opened(hold.feed._open(chosen, spec), hold, chosen)

    def give_back(self, opened: Opened) -> None:
        self._close_idle()
        self._idle.append(opened)
        with contextlib.suppress(ValueError):
            _last_used.remove(weakref.ref(self))
        _last_used.append(weakref.ref(self))
        while len(_last_used) > _IDLE_STREAMS:
            if oldest := _last_used.popleft()():
                oldest._close_idle()

    def _close_idle(self) -> None:
        with contextlib.suppress(IndexError):  # its loader may take it in another thread
            self._idle.pop().stream.close()
