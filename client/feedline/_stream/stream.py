"""One rank's view of one spec: epochs, iteration and resuming."""

import copy
import logging
import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, Self

import numpy as np

from .._transport.deliveries import Delivery
from ..protocol.address import Address
from ..protocol.checks import integer
from ..protocol.errors import BadRecordError, UsageError
from ..protocol.spec import Spec
from . import lightning, ranks, wrapping
from .batch import Batch
from .collect import collect
from .explanation import Costs, explain
from .rank_batches import RankBatches
from .state import save_state

_log = logging.getLogger("feedline")


class Stream:
    """Batches in a fixed order; each `for` loop over it is one epoch. Made by `Feed.stream`.

    Use a stream from one thread at a time.
    """

    batch_sampler = None  # Lightning reads this from any loader that has a `sampler`

    def __init__(
        self,
        batches: RankBatches,
        detect: Callable[[], ranks.Ranks] | None,
        *,
        skip_bad: bool,
        max_errors: int,
    ) -> None:
        """`detect` gives the ranks as they are at the moment. It is None where the caller chose them."""
        self._batches = batches
        self._detect = detect
        self._skip_bad, self._max_errors = skip_bad, max_errors
        self._next_loop = Address(0)  # where the next loop starts
        self._position = Address(0)  # just after the last batch handed over
        self._position_shape = batches.shape  # under which its steps count
        self._loaded: Mapping[str, Any] | None = None  # a state, until a loop begins from it
        self._costs = Costs(batches.name)
        self._loops_made = 0
        self._newest_begun = 0
        self._running: weakref.ref[_Loop] | None = None
        if short := self.counts.get("short_sequences"):
            _log.warning("%d sequence(s) of %r are shorter than a window, and give none", short, batches.name)
        filters = {
            getattr(op, "interpolation", "") for op in batches.spec.every_op if hasattr(op, "antialias")
        }
        if not batches.opened.revision and (wrong := filters & {"bicubic", "lanczos", "box"}):
            _log.warning(
                "this daemon resizes with %r unlike Pillow, and without antialiasing; upgrade it", min(wrong)
            )
        if detect and (origin := ranks.origin(batches.ranks)):
            _log.warning("the stream of %r is %s", batches.name, origin)

    @property
    def epoch(self) -> int:
        """The epoch that the next loop runs."""
        return self._next_loop.epoch

    @property
    def _spec(self) -> Spec:
        return self._batches.spec

    @property
    def counts(self) -> dict[str, int]:
        """The `records` selected and, where they apply, `samples`, `sequences` and `short_sequences`."""
        return dict(self._batches.opened.counts)

    @property
    def sampler(self) -> Self:
        """The stream itself, for code that calls `loader.sampler.set_epoch(n)`.

        Lightning does, and restores a loader's epoch in no other way from a checkpoint at an epoch's end.
        """
        return self

    @property
    def dataset(self) -> NoReturn:
        """What accelerate asks first of a loader that it rebuilds, as in `skip_first_batches`."""
        raise AttributeError(f"a stream has no dataset. For accelerate or Trainer, {wrapping.WAY_OUT}")

    def __len__(self) -> int:
        """The steps of a whole epoch."""
        self._follow_ranks()
        return self._batches.opened.steps

    def __iter__(self) -> Iterator[Batch]:
        self._loops_made += 1
        return _Loop(self, self._loops_made)

    def __repr__(self) -> str:
        batches, steps = self._batches, self._batches.opened.steps
        return f"<Stream {batches.name!r}, {batches.ranks}, {steps} steps, next epoch {self.epoch}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise UsageError(
            "a stream cannot be pickled; open one in each process (under Lightning's ddp_spawn, in "
            "train_dataloader()), and save its state_dict()"
        )

    def close(self) -> None:
        """Free what the daemon keeps for this stream. Batches that you hold stay intact."""
        self._batches.close()

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch; a position just loaded in that very epoch is kept."""
        epoch = integer("epoch", epoch, 0, 2**60)
        if epoch == self.epoch and self._loaded is not None:
            return
        self._move(Address(epoch))

    def peek(self) -> Batch:
        """A copy of the batch that comes next. Nothing is consumed."""
        address = self._upcoming()
        return self._fetch(address, consume=False).batch(address, consume=False)

    def explain(self) -> str:
        """In words: which steps are native and which are Python, and why records miss the fast path.

        It counts the batches taken so far or, before the first, looks at that one.
        """
        costs, batches = self._costs, self._batches
        if not costs.samples:
            costs, address = Costs(batches.name), self._upcoming()
            costs.add(self._batches.take(address, consume=False).header)  # a bad record is no obstacle
        return explain(
            batches.name,
            batches.spec,
            batches.opened.roles,
            costs,
            knows_misses=bool(batches.opened.revision),
        )

    def preview(self, path: str | os.PathLike[str]) -> None:
        """Draw the next batch as the model gets it, un-normalized and with class names. Nothing is consumed.

        It needs Pillow. Of a large batch, it draws at most 64 rows.
        """
        from .preview import write_preview  # which imports Pillow

        address = self._upcoming()
        batches, delivery = self._batches, self._fetch(address, consume=False)
        dataset, roles = batches.describe_dataset(), batches.opened.roles
        write_preview(path, batches.choice, batches.spec, dataset, roles, address, delivery)

    def _upcoming(self) -> Address:
        self._follow_ranks()
        return self._position if self._is_in_loop() else self._next_loop

    def collect(self, function: Callable[[Batch], Any], *, progress: bool = True) -> tuple[Any, np.ndarray]:
        """Run a function over one epoch. It returns an array, or a dict of them, with a row for each sample.

        Returns those outputs without filler rows, joined in record order, and this rank's record indices.
        Joined datasets come one after another.
        """
        self._follow_ranks(new_loop=True)
        return collect(self, len(self), function, progress, is_joined=bool(self._batches.choice.members))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed over, as plain JSON. One rank's serves all ranks."""
        if self._position == self._next_loop:  # else it counts steps that were taken under their own ranks
            self._follow_ranks()
        return save_state(self._position, self._position_shape, self._batches.opened)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position. Nothing is replayed."""
        self._update_ranks()
        self._load(state)

    def _load(self, state: Mapping[str, Any]) -> None:
        self._move(self._batches.position_of(state))
        self._loaded = copy.deepcopy(state)

    def _move(self, position: Address) -> None:
        self._next_loop = self._position = position
        self._position_shape = self._batches.shape
        self._running = self._loaded = None

    def _is_in_loop(self) -> bool:
        loop = self._running() if self._running else None
        return loop is not None and not loop.finished

    def _update_ranks(self) -> None:
        """Open the stream anew if detected ranks are no longer true, as after `init_process_group`."""
        old = self._batches
        if self._detect and old.is_open and (found := self._detect()) != old.ranks:
            self._running = None
            self._batches = old.for_ranks(found)
            old.close()
            now = ranks.origin(found) or found
            _log.warning("the stream of %r was %s, and is now %s", old.name, old.ranks, now)
            if self._position.step == 0 and self._loaded is None:
                self._position_shape = self._batches.shape

    def _follow_ranks(self, *, new_loop: bool = False) -> None:
        # A loop under way goes on as it began, unless a process group contradicts it.
        if new_loop or not self._is_in_loop() or ranks.process_group() not in (None, self._batches.ranks[:2]):
            self._update_ranks()
        if self._loaded is not None and self._position_shape != self._batches.shape:
            self._load(self._loaded)

    def _fetch(self, address: Address, *, consume: bool) -> Delivery:
        delivery = self._batches.take(address, consume=consume)
        if not self._skip_bad and (faults := delivery.faults()):
            raise BadRecordError(f'{faults[0]}. Repair it, or pass on_error="skip"')
        return delivery

    def _follow_framework(self) -> None:
        wrapping.check_wrapping(self._batches.name, self._batches.ranks, warn=not self._newest_begun)
        lightning.follow(self, is_shuffle_fixed=True)

    def _seek(self, epoch: int, step: int) -> bool:
        """Go to a step that a framework has counted. With step 0, this is `set_epoch`.

        Returns False, and stays, at a position that was saved on another shape, where steps count otherwise.
        """
        self.set_epoch(epoch)
        self._follow_ranks(new_loop=True)
        if self._position.history:
            return False
        if step not in (0, self._position.step):
            self._move(Address(epoch, (), step) if step < len(self) else Address(epoch + 1))
        return True

    def _advance(self, loop: "_Loop") -> Batch:
        self._follow_ranks(new_loop=self._running is None or self._running() is not loop)
        running = self._running is not None and self._running() is loop
        if not running and loop.number <= self._newest_begun:
            raise UsageError(
                "this iterator is out of date: a newer loop over the stream has begun, the stream was moved, "
                "or its ranks have changed; start a new loop, and for nested loops open a second stream"
            )
        if not running:
            self._follow_framework()
        doubt_of = ranks.doubt_of_detected if self._detect else ranks.doubt_of_given
        if not running and (doubt := doubt_of(self._batches.ranks)):
            _log.warning("the stream of %r is %s: %s", self._batches.name, self._batches.ranks, doubt)
        address = self._position if running else self._next_loop
        delivery = self._fetch(address, consume=True)
        faults = delivery.faults()
        if loop.skipped + len(faults) > self._max_errors:
            raise BadRecordError(
                f"more than max_errors={self._max_errors} bad records in epoch {address.epoch}; the last is "
                f"{faults[-1]}. Repair the data, or raise max_errors"
            )
        for fault in faults:
            _log.warning("skipped %s", fault)
        self._costs.add(delivery.header)
        batch = delivery.batch(address, consume=True)
        if not running:
            self._running, self._newest_begun = weakref.ref(loop), loop.number
            self._next_loop = Address(address.epoch + 1)
            self._position_shape, self._loaded = self._batches.shape, None
        self._position = self._batches.after(address)
        loop.skipped += len(faults)
        loop.finished = self._position.epoch != address.epoch
        return batch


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
