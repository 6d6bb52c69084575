"""A loop whose batches are pinned, or copied to a device, while the step before them runs."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import torch

from ..protocol.errors import UsageError
from . import devices

_AHEAD = 1
_UNREAD = object()


@dataclass
class _Taken:
    batch: Any
    state: Any = _UNREAD
    work: Future[Any] | None = None


class Transfers:
    """Iterates over `batches`, each any nest of tensors. With a GPU, it takes them one ahead.

    The attribute `state` is what `state()` gave just after the batch last handed over was taken.
    `batches` and `state` are called in the caller's thread alone. An error comes in its turn, and the loop
    can go on after it if `batches` can.
    """

    def __init__(
        self,
        batches: Iterator[Any],
        *,
        device: Any = None,
        pin_memory: bool = False,
        state: Callable[[], Any] = lambda: None,
    ) -> None:
        self._batches: Iterator[Any] | None = batches
        self._device, self._read_state = device, state
        self.state = state()
        self._taken: deque[_Taken] = deque()
        self._error: Exception | None = None
        self._pid = os.getpid()
        gpu = devices.gpu_index(device)
        self._copier = None if gpu is None else devices.copier(gpu)
        if gpu is None and pin_memory and torch.cuda.is_available():
            gpu = torch.cuda.current_device()
        # The thread begins with the first batch, and ends when this object is closed or dropped.
        self._worker = None if gpu is None else ThreadPoolExecutor(1, "feedline-copy", _begin_thread, (gpu,))

    @property
    def is_ahead(self) -> bool:
        """Whether a batch has been taken and not handed over."""
        return bool(self._taken)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._batches is None or (self._worker and self._pid != os.getpid()):
            raise UsageError(
                "this iterator is out of date: a newer loop has begun, the loader was moved, or the process "
                "has forked; start a new loop"
            )
        self._take(self._batches)
        if not self._taken:
            raise self._pop_error()
        batch = self._finish(self._taken[0])
        self.state = self._taken.popleft().state
        return batch

    def close(self) -> None:
        """Drop the batch that was taken ahead. `state` stays."""
        self._batches = self._error = None
        self._taken.clear()
        if self._worker and self._pid == os.getpid():
            self._worker.shutdown(cancel_futures=True)

    def _take(self, batches: Iterator[Any]) -> None:
        self._note_state()
        while self._error is None and len(self._taken) <= (_AHEAD if self._worker else 0):
            try:
                self._taken.append(_Taken(next(batches)))
            except StopIteration:
                self._error = StopIteration()  # a new one, since a traceback would keep this object alive
            except Exception as error:
                self._error = error
            else:
                self._start(self._taken[-1])
                self._note_state()

    def _note_state(self) -> None:
        """Apart from the taking, so that a failure here loses no batch."""
        if self._taken and self._taken[-1].state is _UNREAD:
            self._taken[-1].state = self._read_state()

    def _pop_error(self) -> Exception:
        error, self._error = self._error, None
        assert error is not None
        return error

    def _start(self, taken: _Taken) -> Future[Any] | None:
        if self._worker and taken.work is None:
            taken.work = self._worker.submit(
                self._copier.start if self._copier else devices.pinned, taken.batch
            )
        return taken.work

    def _finish(self, taken: _Taken) -> Any:
        if (work := self._start(taken)) is None:
            return devices.moved(taken.batch, self._device)
        taken.work = None  # a copy that fails, as for lack of memory, is made anew by the next call
        if self._copier:
            return self._copier.hand_over(work.result())
        return devices.moved(work.result(), self._device)


def _begin_thread(gpu: int) -> None:
    torch.set_num_threads(1)  # for this thread; a copy would otherwise take the decoders' cores
    torch.cuda.set_device(gpu)  # or pinning would take memory on GPU 0
