"""One rank's view of one spec: epochs, iteration and resuming."""

import logging
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from . import _state
from ._answers import Address, Answer, History, Shape
from ._batch import Batch
from ._checks import integer
from ._collect import collect
from ._errors import BadRecordError, StateError, UsageError
from ._fetcher import Fetcher
from ._sockets import Route
from ._wire import Message

_log = logging.getLogger("feedline")


class Stream:
    """Batches in a fixed order; each `for` loop over it is one epoch. Made by `Feed.stream`.

    Use a stream from one thread at a time.
    """

    batch_sampler = None  # Lightning reads this from any loader that has a `sampler`

    def __init__(self, route: Route, name: str, spec: Message, *, on_error: str, max_errors: int) -> None:
        self._route = route
        self._name = name
        self._spec = spec
        self._shape = Shape(*(spec[key] for key in Shape._fields))
        self._skip_bad, self._max_errors = on_error == "skip", max_errors
        self._fetcher = Fetcher(route, name, spec)
        self._finalizer = weakref.finalize(self, self._fetcher.close)
        self._epoch_ends: dict[History, int] = {(): self._fetcher.opened["steps"]}
        self._next_loop = Address(0)  # where the next loop starts
        self._position = Address(0)  # just after the last batch handed over
        self._loops_made = 0
        self._newest_begun = 0
        self._running: weakref.ref[_Loop] | None = None
        if short := self.counts.get("short_sequences"):
            _log.warning("%d sequence(s) of %r are shorter than a window, and give none", short, name)

    @property
    def epoch(self) -> int:
        """The epoch that the next loop runs."""
        return self._next_loop.epoch

    @property
    def counts(self) -> dict[str, int]:
        """The `records` selected and, where they apply, `samples`, `sequences` and `short_sequences`."""
        return dict(self._fetcher.opened["counts"])

    @property
    def sampler(self) -> Self:
        """The stream itself, for code that calls `loader.sampler.set_epoch(n)`.

        Lightning does, and restores a loader's epoch in no other way from a checkpoint at an epoch's end.
        """
        return self

    def __len__(self) -> int:
        """The steps of a whole epoch."""
        return self._epoch_ends[()]

    def __iter__(self) -> Iterator[Batch]:
        self._loops_made += 1
        return _Loop(self, self._loops_made)

    def __repr__(self) -> str:
        rank = f"rank {self._spec['rank']} of {self._shape.world_size}"
        return f"<Stream {self._name!r}, {rank}, {len(self)} steps, next epoch {self.epoch}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise UsageError("a stream cannot be pickled; open one in each process, and save its state_dict()")

    def close(self) -> None:
        """Free what the daemon keeps for this stream. Batches that you hold stay intact."""
        self._finalizer()

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch; a position just loaded in that very epoch is kept."""
        epoch = integer("epoch", epoch, 0, 2**60)
        self._move(self._next_loop if epoch == self.epoch else Address(epoch))

    def peek(self) -> Batch:
        """A copy of the batch that comes next. Nothing is consumed."""
        loop = self._running() if self._running else None
        address = self._position if loop and not loop.finished else self._next_loop
        return self._fetch(address, consume=False).batch(address, consume=False)

    def collect(self, function: Callable[[Batch], Any], *, progress: bool = True) -> tuple[Any, np.ndarray]:
        """Run a function over one epoch. It returns an array, or a dict of them, with a row for each sample.

        Returns those outputs without filler rows, joined in record order, and this rank's record indices.
        """
        return collect(self, len(self), function, progress)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed over, as plain JSON. One rank's serves all ranks."""
        return _state.save(self._position, self._shape, self._fetcher.opened)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position. Nothing is replayed."""
        position = _state.load(state, self._shape, self._fetcher.opened)
        if position.history not in self._epoch_ends:
            answer = self._route.ask("measure", dataset=self._name, spec=self._spec, history=position.history)
            self._epoch_ends[position.history] = answer["steps"]
        end = self._epoch_ends[position.history]
        if position.step > end:
            raise StateError(f"the state is at step {position.step}, past the {end} steps of its epoch")
        self._move(position if position.step < end else Address(position.epoch + 1))

    def _move(self, position: Address) -> None:
        self._next_loop = self._position = position
        self._running = None

    def _after(self, address: Address) -> Address:
        epoch, history, step = address
        return (
            Address(epoch, history, step + 1) if step + 1 < self._epoch_ends[history] else Address(epoch + 1)
        )

    def _onwards(self, address: Address) -> Iterator[Address]:
        while True:
            yield address
            address = self._after(address)

    def _fetch(self, address: Address, *, consume: bool) -> Answer:
        if not self._finalizer.alive:
            raise UsageError(f"the stream of {self._name!r} is closed; open another with feed.stream()")
        answer = self._fetcher.take(self._onwards(address), consume=consume)
        if not self._skip_bad and (faults := _faults(answer)):
            raise BadRecordError(f'{faults[0]}. Repair it, or pass on_error="skip"')
        return answer

    def _advance(self, loop: "_Loop") -> Batch:
        running = self._running is not None and self._running() is loop
        if not running and loop.number <= self._newest_begun:
            raise UsageError(
                "this iterator is out of date: a newer loop over the stream has begun, or the stream was "
                "moved; for nested loops, open a second stream"
            )
        address = self._position if running else self._next_loop
        answer = self._fetch(address, consume=True)
        faults = _faults(answer)
        if loop.skipped + len(faults) > self._max_errors:
            raise BadRecordError(
                f"more than max_errors={self._max_errors} bad records in epoch {address.epoch}; the last is "
                f"{faults[-1]}. Repair the data, or raise max_errors"
            )
        for fault in faults:
            _log.warning("skipped %s", fault)
        batch = answer.batch(address, consume=True)
        if not running:
            self._running, self._newest_begun = weakref.ref(loop), loop.number
            self._next_loop = Address(address.epoch + 1)
        self._position = self._after(address)
        loop.skipped += len(faults)
        loop.finished = self._position.epoch != address.epoch
        return batch


def _faults(answer: Answer) -> list[str]:
    """A bad record in a row that was a filler anyway is reported where it is valid, and not here."""
    return [bad["message"] for bad in answer.header["bad"] if answer.header["valid"][bad["row"]]]


class _Loop:
    """Not a generator, so that it can go on after an error such as a timeout."""

    def __init__(self, stream: Stream, number: int) -> None:
        self._stream = stream
        self.number = number
        self.skipped = 0
        self.finished = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        if self.finished:
            raise StopIteration
        return self._stream._advance(self)
